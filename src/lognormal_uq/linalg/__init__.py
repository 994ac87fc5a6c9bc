"""Many sparse positive definite systems with one pattern, solved with one sample in each lane."""

from .lanes import LANES, TILE, empty_lanes
from .laplacian import Laplacian, Solve, Solver
from .method import METHODS, Analysis, Method
from .transposes import as_lanes, to_lanes, to_rows

__all__ = [
    "LANES",
    "METHODS",
    "TILE",
    "Analysis",
    "Laplacian",
    "Method",
    "Solve",
    "Solver",
    "as_lanes",
    "empty_lanes",
    "to_lanes",
    "to_rows",
]
