"""Choosing between the Cholesky and multigrid solvers."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..core.arrays import Array, IntArray
from .cholesky import Cholesky
from .laplacian import Laplacian, Solver
from .multigrid import TOLERANCE, Multigrid
from .symbolic import find_supernodes, order

METHODS = ("auto", "cholesky", "multigrid")

_VISIT = 25  # multigrid visits a matrix entry in the time of this many multiply-adds, with a margin
_LEAST_VISITS = 120  # times that multigrid visits each entry in the best case
_MOST_ENTRIES = 2**28  # of a factor: 9 GB in four lanes


class Analysis:
    """What follows from a `Laplacian`'s pattern alone, and from the method asked for."""

    def __init__(self, laplacian: Laplacian, wish: str = "auto") -> None:
        graph = laplacian.graph()
        ordering = order(laplacian, graph)
        if wish == "auto" and ordering.counts.sum() > _MOST_ENTRIES:
            wish = "multigrid"
        least = _VISIT * _LEAST_VISITS * (graph.nnz + laplacian.n)
        if not graph.nnz or (wish == "auto" and ordering.multiplications < least):
            wish = "cholesky"
        if wish == "cholesky" or (wish == "auto" and ordering.multiplications < 4 * least):
            ordering = order(laplacian, graph, better_than=ordering)
        self.wish, self.multiplications = wish, ordering.multiplications
        self.tree = find_supernodes(laplacian, ordering)


class Method:
    """Makes the solvers for a `Laplacian`. `mean` and `sample` are typical parameters.

    The choice rests on counts of operations, never on timings or free memory, so every process
    makes the same one.
    """

    def __init__(
        self, laplacian: Laplacian, analysis: Analysis, mean: Array, sample: Array
    ) -> None:
        self._laplacian, self._tree, self._multigrid = laplacian, analysis.tree, None
        self.multiplications, self._visits = analysis.multiplications, (0.0, 0.0)
        if analysis.wish != "cholesky":
            self._multigrid = Multigrid(laplacian, self._tree.position, mean)
            if analysis.wish == "auto":
                self._visits = self._multigrid.work(sample)

    def name(self, solves: int = 1) -> str:
        """Return the method for this many solves with each matrix."""
        is_faster = _VISIT * (self._visits[0] + solves * self._visits[1]) <= self.multiplications
        return "multigrid" if self._multigrid is not None and is_faster else "cholesky"

    @property
    def accuracy(self) -> float:
        """A bound, in practice, on a solution's error relative to its size."""
        return 2.0**-47 if self.name() == "cholesky" else 100 * TOLERANCE

    def solver(
        self, solves: int = 1, wanted: IntArray | None = None, loaded: IntArray | None = None
    ) -> Solver:
        """Return a solver for the unknowns `wanted`, and for further loads on those `loaded`."""
        if self._multigrid is not None and self.name(solves) == "multigrid":
            return self._multigrid
        return Cholesky(self._laplacian, self._tree, wanted, loaded)

    def for_sizes(self, wanted: IntArray) -> Solver:
        """Return a solver whose solutions have the size that `accuracy` is relative to."""
        if self.name() == "multigrid":
            return self.solver()
        given = self._laplacian
        weight = np.where(given.other > given.n, np.abs(given.weight), given.weight)
        return Cholesky(replace(given, weight=weight), self._tree, wanted)
