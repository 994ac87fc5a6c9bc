"""Choosing how to solve a pattern."""

from __future__ import annotations

from ..core.arrays import IntArray
from .cholesky import Cholesky
from .laplacian import Laplacian, Solver
from .symbolic import find_supernodes, order


class Method:
    """The analysis of a pattern, which every solver for that pattern shares."""

    def __init__(self, laplacian: Laplacian) -> None:
        ordering = order(laplacian)
        self.name = "cholesky"
        self.accuracy = 2.0**-47
        self.multiplications = ordering.multiplications
        self._tree = find_supernodes(laplacian, ordering)
        self.position = self._tree.position

    def solver(
        self, laplacian: Laplacian, wanted: IntArray | None = None, loaded: IntArray | None = None
    ) -> Solver:
        """Return a solver for the unknowns `wanted`, and for further loads on those `loaded`."""
        return Cholesky(laplacian, self._tree, wanted, loaded)
