"""Choosing between the Cholesky and multigrid solvers."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..core.arrays import Array, IntArray
from .cholesky import Cholesky
from .cycles import TOLERANCE
from .laplacian import Laplacian, Solver
from .multigrid import Multigrid
from .symbolic import find_supernodes, improve, order

METHODS = ("auto", "cholesky", "multigrid")

# Work is counted in multiply-adds of the Cholesky factorisation.
_MARGIN = 1.25  # by which multigrid must win, since some samples take more iterations
_LEAST_WORK = 2**25  # below this, multigrid would not repay the time to set it up
_AFFORDABLE = 2**32  # a second or less, for a sample that multigrid cannot solve
_MOST_WORK = 2**35  # a factor and its addresses then take about 8 GB


def _multigrid_work(entries: float, iterations: float, solves: int) -> float:
    """An iteration visits each entry, more slowly once they outgrow the caches."""
    return _MARGIN * (14 if entries < 2**20 else 28) * entries * (4 + solves * iterations)


class Analysis:
    """What follows from a `Laplacian`'s pattern alone, and from the method asked for."""

    def __init__(self, laplacian: Laplacian, wish: str = "auto") -> None:
        graph = laplacian.graph()
        ordering = order(laplacian, graph)
        if wish == "auto" and ordering.multiplications > _MOST_WORK:
            wish = "multigrid"
        hoped = graph.nnz / 2 + 6 * laplacian.n, 1.2 * math.log2(laplacian.n + 1)
        at_best = max(_multigrid_work(*hoped, solves=1), _LEAST_WORK)
        if not graph.nnz or (wish == "auto" and ordering.multiplications < at_best):
            wish = "cholesky"
        if wish == "cholesky" or (wish == "auto" and ordering.multiplications < 2 * at_best):
            ordering = improve(laplacian, graph, ordering)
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
        self._laplacian, self._tree, self._wish = laplacian, analysis.tree, analysis.wish
        self.multiplications, self._multigrid = analysis.multiplications, None
        if self._wish != "cholesky":
            self._multigrid = Multigrid(laplacian, self._tree.position, mean, self._rescue)
        if self._multigrid is not None and self._wish == "auto":
            self._trial = self._multigrid.entries, self._multigrid.iterations(sample)
            if self.name() == "cholesky":
                self._wish, self._multigrid = "cholesky", None

    def name(self, solves: int = 1) -> str:
        """Return the method for this many solves with each matrix."""
        if self._wish != "auto":
            return self._wish
        is_faster = _multigrid_work(*self._trial, solves) < self.multiplications
        return "multigrid" if is_faster else "cholesky"

    @cached_property
    def _cholesky(self) -> Cholesky:
        return Cholesky(self._laplacian, self._tree)

    def _rescue(self, parameters: Array) -> Solver:
        if self._wish == "auto" and self.multiplications < _AFFORDABLE:
            return self._cholesky
        return Multigrid(self._laplacian, self._tree.position, parameters)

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
