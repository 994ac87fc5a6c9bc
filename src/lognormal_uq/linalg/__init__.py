"""Many sparse positive definite systems with one pattern, solved with one sample in each lane."""

from .lanes import LANES, TILE, empty_lanes, from_lanes, to_lanes
from .laplacian import Laplacian, Solve, Solver
from .method import METHODS, Analysis, Method

__all__ = [
    "LANES",
    "METHODS",
    "TILE",
    "Analysis",
    "Laplacian",
    "Method",
    "Solve",
    "Solver",
    "empty_lanes",
    "from_lanes",
    "to_lanes",
]
