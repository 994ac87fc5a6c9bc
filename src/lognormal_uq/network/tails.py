"""A model of how far the values in a network reach, for tails that no sample would visit.

A Gaussian polynomial whose parts of degree d have norms s_d is taken to be as large as
m(r) = sum_d s_d max_(|x| <= r) |H_d(x)|, where r is the modulus of one Gaussian. That is exact for
a linear form, and the worst case otherwise: all parts point the same way.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, xlogy

from ..chaos.hermite import hermite_table
from ..chaos.terms import Terms, degrees_of
from ..core.arrays import Array

_STEP, _FAR = 0.125, 32.0
RADII = np.arange(_STEP / 2, _FAR, _STEP)


def concentration(terms: Terms) -> Array:
    """Return the squared ratio of max H_nu to H_|nu| on a large sphere: 1/2 for x y, 1 for H_k."""
    powers = degrees_of(terms)
    degree = powers.sum(axis=1)
    parts = (xlogy(powers, powers) - gammaln(powers + 1)).sum(axis=1)
    return np.exp(parts - xlogy(degree, degree) + gammaln(degree + 1))


@dataclass(frozen=True, eq=False)
class Tails:
    """On a grid of r: its probability, H_d, max |H_d|, and the growth of squared errors.

    In the recurrence, a squared error reaches H_k times `gains[2 k]` from H_(k-2), and times
    `gains[2 k + 1]` from H_2. Row 0 is 1, for an error whose cofactor is independent of it.
    """

    r: Array
    mass: Array
    hermite: Array
    envelopes: Array
    gains: Array

    @classmethod
    def covering(cls, energy: Array, shift: float, excess: Array) -> Tails:
        """Return the model for r = |shift + Gaussian|, or `excess` times |Gaussian| if heavier.

        The grid ends where terms with sum of squares energy[d] in degree d have 1 of it left.
        """
        r = RADII
        mass = np.exp(-0.5 * (r - shift) ** 2) + np.exp(-0.5 * (r + shift) ** 2)
        mass = np.maximum(mass, 2 * excess * np.exp(-0.5 * r**2))
        mass *= 1 + (r / 5) ** 6  # a large value can be reached in several directions
        mass /= mass.sum()
        table = hermite_table(len(energy) - 1, r)
        envelopes = np.maximum.accumulate(abs(table), axis=1)
        left = (energy * np.arange(len(energy))) @ (mass * envelopes**2)
        grid = slice(max(int((left[::-1].cumsum() > 1).sum()) + 1, int(4 / _STEP)))
        christoffel = (table**2).cumsum(axis=0)
        gains = np.ones((2 * len(table), len(r)))
        gains[4::2] = christoffel[2:] / christoffel[:-2]
        gains[5::2] = 2 * christoffel[:-2] / np.arange(1, len(table) - 1)[:, None]
        return cls(r[grid], mass[grid], table[:, grid], envelopes[:, grid], gains[:, grid])

    def magnitude(self, energy: Array) -> Array:
        """Return m(r) for each row of squared norms s_d^2."""
        return np.sqrt(energy) @ self.envelopes

    def fourth_norm(self, energy: Array) -> Array:
        """Return the L4 norm of m for each row."""
        return ((self.magnitude(energy) * self.mass**0.25) ** 4).sum(axis=1) ** 0.25
