"""The chaos as the compiler sees it: recentred and normalised."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaln

from ..chaos import HermiteChaos
from ..chaos.terms import Terms, degrees_of, distinct, from_indices, modes_of
from ..core.arrays import Array
from .graph import ragged

MOST_PRODUCT_DEGREE, MOST_DEGREE = 72, 128
"""Round-off in a ReLU product grows as 3^(degree / 2), and beyond the first limit it exceeds the
term itself. The second is for terms in one mode, which need no product."""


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

    `beyond` is the sum of squares of the terms whose degree is too high; they are not listed.
    """

    centre: Array
    mean: Array
    std: Array
    terms: Terms
    coefficients: Array
    beyond: Array

    @classmethod
    def about(cls, chaos: HermiteChaos, centre: Array) -> Polynomials:
        """Return the chaos, expanded about `centre`."""
        terms, c = recentred(from_indices(chaos.indices), chaos.coefficients, centre)
        degree, support = degrees_of(terms).sum(axis=1), np.count_nonzero(terms, axis=1)
        mean, std = c[degree == 0].sum(axis=0), np.hypot.reduce(c[degree > 0], axis=0, initial=0.0)
        c = c / np.where(std > 0, std, 1.0)
        high = degree > np.where(support > 1, MOST_PRODUCT_DEGREE, MOST_DEGREE)
        listed = ~high & (degree > 0) & c.any(axis=1)
        return cls(centre, mean, std, terms[listed], c[listed], (c[high] ** 2).sum(axis=0))

    @cached_property
    def energy(self) -> Array:
        """The sum of squares in each total degree, from 0 to at least 2, for each z_k."""
        degrees = degrees_of(self.terms).sum(axis=1)
        energy = np.zeros((degrees.max(initial=2) + 1, len(self.mean)))
        np.add.at(energy, degrees, self.coefficients**2)
        return energy.T
