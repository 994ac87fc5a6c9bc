"""A model of how far the values in a network reach, for tails that no sample would visit.

A Gaussian polynomial whose parts of degree d have norms s_d is taken to be as large as
m(r) = sum_d s_d max_(|x| <= r) |H_d(x)|, where r is the modulus of one Gaussian. That is exact for a
linear form, and otherwise the worst case: all parts point the same way.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..chaos.hermite import hermite_table
from ..core.arrays import Array

_STEP, _FAR = 0.125, 36.0

UNRELATED, SAME_MODE = 0, 1
"""Rows of `Tails.gains`. Row k >= 2 is for the step to total degree k in a long recurrence."""


@dataclass(frozen=True, eq=False)
class Tails:
    """On a grid of r: its probability, max |H_d| for each d, and the growth of squared errors.

    An error that is multiplied by an unrelated input keeps its mean square. If the input is one
    that the error depends on, the two are large together, and the square gains r^2.
    """

    r: Array
    mass: Array
    envelopes: Array
    gains: Array

    @classmethod
    def covering(cls, energy: Array, shift: float, width: float) -> Tails:
        """Return the model for r = |shift + width * Gaussian|.

        The grid ends where terms with sum of squares energy[d] in degree d have 1 of it left.
        """
        r = np.arange(_STEP / 2, _FAR, _STEP)
        mass = sum(np.exp(-0.5 * ((r + side * shift) / width) ** 2) for side in (-1, 1))
        mass = mass / np.sum(mass)
        table = hermite_table(len(energy) - 1, r)
        envelopes = np.maximum.accumulate(abs(table), axis=1)
        left = (energy * np.arange(len(energy))) @ (mass * envelopes**2)
        grid = slice(max(np.count_nonzero(left[::-1].cumsum() > 1) + 1, int(4 / _STEP)))
        christoffel = (table**2).cumsum(axis=0)
        gains = np.vstack([r**0, r**2, christoffel[2:] / christoffel[1:-1]])
        return cls(r[grid], mass[grid], envelopes[:, grid], gains[:, grid])

    def magnitude(self, energy: Array) -> Array:
        """Return m(r) for each row of squared norms s_d^2."""
        return np.sqrt(energy) @ self.envelopes

    def largest(self, energy: Array) -> Array:
        """Return m at the end of the grid."""
        return np.sqrt(energy) @ self.envelopes[:, -1]

    def balance(self, energy: Array) -> Array:
        """Return the L4 norm of each polynomial over that of an input."""
        return (self.magnitude(energy) ** 4 @ self.mass / (self.r**4 @ self.mass)) ** 0.25
