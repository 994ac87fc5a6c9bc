"""The chaos as the compiler sees it: recentred, normalised and sorted by total degree."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from ..chaos import HermiteChaos
from ..chaos.terms import Terms, degrees_of, distinct, from_indices, modes_of
from ..core.arrays import Array
from .graph import ragged

MAX_DEGREE = 72
"""Round-off in a ReLU product grows as 3^(degree / 2); beyond this it exceeds the term itself."""


def merged(terms: Terms, coefficients: Array) -> tuple[Terms, Array]:
    """Add up the coefficients of equal terms."""
    first, inverse = distinct(terms)
    sums = np.zeros((len(first), coefficients.shape[1]))
    np.add.at(sums, inverse, coefficients)
    return terms[first], sums


def recentred(terms: Terms, coefficients: Array, centre: Array) -> tuple[Terms, Array]:
    """Expand the same polynomial in H_nu(y - centre).

    H_n(x + m) = sum_i sqrt(n! / (n - i)!) m^i / i! H_(n-i)(x), for i from 0 to n.
    """
    for j in np.flatnonzero(centre):
        holds = (modes_of(terms) == j) & (terms > 0)
        degree = (degrees_of(terms) * holds).sum(axis=1)
        rows, i = ragged(degree + 1)
        n = degree[rows]
        factor = np.exp((gammaln(n + 1) - gammaln(n - i + 1)) / 2 - gammaln(i + 1)) * centre[j] ** i
        lower = (terms[rows] - holds[rows] * i[:, None]).astype(np.int32)
        lower[degrees_of(lower) == 0] = 0
        lower = np.take_along_axis(lower, np.argsort(lower == 0, axis=1, kind="stable"), axis=1)
        terms, coefficients = merged(lower, coefficients[rows] * factor[:, None])
    return terms, coefficients


@dataclass(frozen=True, eq=False)
class Polynomials:
    """z = mean + std * sum_nu c_nu H_nu(y - centre), with a unit sum of squares for each z_k.

    `terms[d]` and `coefficients[d]` hold total degree d, from 1 on. `beyond` is the sum of squares
    of the terms above `MAX_DEGREE`.
    """

    centre: Array
    mean: Array
    std: Array
    terms: dict[int, Terms]
    coefficients: dict[int, Array]
    beyond: Array

    @classmethod
    def about(cls, chaos: HermiteChaos, centre: Array) -> Polynomials:
        """Return the chaos, expanded about `centre`."""
        terms, c = recentred(from_indices(chaos.indices), chaos.coefficients, centre)
        degree = degrees_of(terms).sum(axis=1)
        mean, std = c[degree == 0].sum(axis=0), np.hypot.reduce(c[degree > 0], axis=0, initial=0.0)
        c = c / np.where(std > 0, std, 1.0)
        top = degree[c.any(axis=1) & (degree <= MAX_DEGREE)].max(initial=2)
        rows = {d: np.flatnonzero(degree == d) for d in range(1, top + 1)}
        return cls(
            centre,
            mean,
            std,
            {d: terms[rows[d]] for d in rows},
            {d: c[rows[d]] for d in rows},
            (c[degree > MAX_DEGREE] ** 2).sum(axis=0),
        )

    @property
    def degree(self) -> int:
        """The highest total degree, and at least 2."""
        return len(self.terms)

    @property
    def energy(self) -> Array:
        """The sum of squares of each total degree, (n_latent, degree + 1)."""
        parts = [(c**2).sum(axis=0) for c in self.coefficients.values()]
        return np.column_stack([0 * self.mean, *parts])
