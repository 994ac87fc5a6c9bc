"""The linear systems that this package solves: many networks of conductances, one pattern."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import sparse

from ..core.arrays import Array, IntArray

Solve = Callable[[Array], None]
"""Replaces vectors of loads by their solutions."""


@dataclass(frozen=True)
class Laplacian:
    """sum_j k_ij (x_i - x_j) + g_i x_i = f_i for n unknowns, with k, g and f linear in p.

    Term t adds weight[t] p[parameter[t]] to k_ij = k_ji, where i = node[t] and j = other[t]. The
    other end n, the ground, stands for g_i, and n + 1 for the load f_i. Single terms may be
    negative, but the matrix must be positive definite.
    """

    n: int
    node: IntArray
    other: IntArray
    parameter: IntArray
    weight: Array

    def graph(self) -> sparse.csr_array:
        """Return the symmetric pattern of k."""
        inner = self.other < self.n
        ends = self.node[inner], self.other[inner]
        half = sparse.csr_array((np.ones(len(ends[0]), dtype=bool), ends), shape=(self.n, self.n))
        return half + half.T


class Solver(Protocol):
    """Solves a `Laplacian` for lane arrays of parameters.

    Vectors have at least n + 2 items, in the order `position` of the method that made the solver.
    Items n and n + 1 are scratch, item n is left at zero, and later ones are not touched.
    """

    size: int
    """The vectors of workspace that one group of samples needs."""

    def factorize(self, parameters: Array, workspace: Array, x: Array, samples: int) -> Solve:
        """Write the solution to x, for the first `samples` lanes at least; NaN marks a failure.

        Returns a function for further loads, which is valid until the workspace is used again.
        """
