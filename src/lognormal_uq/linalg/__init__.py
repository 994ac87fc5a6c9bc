"""Many sparse positive definite systems with one pattern, solved with one sample in each lane."""

from .cholesky import Cholesky
from .lanes import LANES, TILE, empty_lanes, from_lanes, to_lanes
from .laplacian import Laplacian, Solver
from .method import Method

__all__ = [
    "LANES",
    "TILE",
    "Cholesky",
    "Laplacian",
    "Method",
    "Solver",
    "empty_lanes",
    "from_lanes",
    "to_lanes",
]
