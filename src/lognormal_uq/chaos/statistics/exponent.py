"""Integrals of one output G = exp(t), with the exponent's linear part taken out exactly.

With t = mean + a . y + R(y), E exp(k (t - mean)) = exp(k^2 |a|^2 / 2) E exp(k R(y + k a)). What is
left to integrate is nearly constant, however large the variance.
"""

from __future__ import annotations

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy import sparse

from ...core.arrays import Array, BoolArray
from .. import kernels
from ..expansion import HermiteChaos
from .qmc import Integral

_NODES, _WEIGHTS = hermegauss(14)
_WEIGHTS = _WEIGHTS / _WEIGHTS.sum()


class Exponent:
    """t - E t, from its coefficients, without terms that add up to `neglect` times its spread.

    `bounds` are the lower and upper caps on it, and the ceiling on R.
    """

    def __init__(self, indices: sparse.csr_array, c: Array, bounds: Array, neglect: float) -> None:
        c = np.where(np.diff(indices.indptr) > 0, c, 0.0)
        order = np.argsort(c**2)
        variance = float(c @ c)
        allowed = neglect**2 * min(variance, 1 / max(variance, 1e-300))
        kept = order[min(int((c[order] ** 2).cumsum().searchsorted(allowed)), len(c) - 1) :]
        self.chaos, self.bounds = HermiteChaos(indices[kept], c[kept]), bounds
        self.a = self.chaos.single_mode_coefficients(1)[0]

    def _limited(self, t: Array, linear: Array) -> Array:
        return np.minimum(t, linear + self.bounds[2]).clip(self.bounds[0], self.bounds[1])

    def _remainder(self, y: Array) -> Array:
        linear = y @ self.a
        return self._limited(self.chaos.sweep(y, kernels.VALUES)[0][:, 0], linear) - linear

    def moments(self) -> Integral:
        """Return the integral for log E exp(t - E t) and log(Var G / (E G)^2)."""

        def integrand(z: Array) -> Array:
            return np.array([np.expm1(k * self._remainder(z + k * self.a)).mean() for k in (1, 2)])

        def finish(means: Array) -> Array:
            first, second = np.log1p(means)
            ratio = np.expm1(self.a @ self.a + second - 2 * first)
            return np.array([first + self.a @ self.a / 2, np.log(max(ratio, 1e-300))])

        return Integral(integrand, finish, 2e-4, 2 * self.chaos.work)

    def _along_modes(self, y: Array) -> Array:
        """Return exp(t) with y_j at each quadrature node, over exp(a . y) without mode j, as
        (nodes, n, dim); the nodes are centred on a_j."""
        rest = (y @ self.a)[:, None] - y * self.a
        table = np.empty((len(_NODES), *y.shape))
        for row, node in zip(table, _NODES, strict=True):
            other = np.tile(node + self.a, (len(y), 1))
            t, changes = self.chaos.sweep(y, kernels.SWAPS, other)
            np.exp(self._limited(t + changes[:, 0], rest + other * self.a) - rest, out=row)
        return table

    def mode_shares(self, variance: float) -> Integral:
        """Return the integral for each mode's first and total index, given Var exp(t - E t).

        The mode itself is integrated by Gauss-Hermite quadrature, and the others are sampled.
        """
        weights = _WEIGHTS[:, None] * np.exp(-np.outer(_NODES, self.a) - self.a**2 / 2)
        weights /= weights.sum(axis=0)
        others = self.a @ self.a - self.a**2

        def spread(table: Array) -> Array:
            centred = table - (weights[:, None] * table).sum(axis=0)
            return (weights[:, None] * centred**2).sum(axis=0).mean(axis=0)

        def integrand(z: Array) -> Array:
            given_mode = self._along_modes(z + self.a).mean(axis=1)
            return np.vstack([given_mode, spread(self._along_modes(z + 2 * self.a))])

        def finish(means: Array) -> Array:
            first = spread(means[:-1, None]) * np.exp(others)
            return np.array([first, means[-1] * np.exp(2 * others)]) / variance

        work = 2 * len(_NODES) * (3 * self.chaos.work + 200 * len(self.a) + 200)
        return Integral(integrand, finish, 3e-4, work)

    def group_shares(self, variance: float, members: BoolArray) -> Integral:
        """Return the same for groups, whose modes are marked in `members` (n_groups, dim).

        The points have 2 dim columns, as the group's modes are drawn twice (Jansen's estimator).
        A group's first index is 1 less the total index of all other modes.
        """

        def integrand(z: Array) -> Array:
            y, fresh = z[:, : len(self.a)] + 2 * self.a, z[:, len(self.a) :]
            here = self._remainder(y)
            totals = []
            for inside in (*~members, *members):
                other = np.where(inside, fresh, y)
                linear = (other - y) @ self.a
                change = np.expm1(self._remainder(other) - here + linear)
                totals.append(np.mean(np.exp(2 * here) * change**2 / (1 + np.exp(2 * linear))))
            return np.reshape(totals, (2, -1))

        def finish(means: Array) -> Array:
            rest, total = means * np.exp(2 * self.a @ self.a) / variance
            return np.array([1 - rest, total])

        work = (2 * len(members) + 1) * (self.chaos.work + 40 * len(self.a) + 500)
        return Integral(integrand, finish, 4e-4, work)
