"""Where to sample: where the error is.

E y^2 H_k(y)^2 = 2k + 1, so an error whose mean degree in mode j is m_j sits where y_j has variance
1 + 2 m_j. An error in log G counts as G^2 does, which moves it by twice the slope of log G.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...chaos import MappedChaos, TailMixture
from ...core.arrays import Array, IntArray

_MAX_WIDTH = 4.0
_MAX_REACH = 8.0
_HIGH_DEGREE = 8
_MAX_TILTS = 32
_TILTED_SHARE = 0.7


class Degrees(NamedTuple):
    """For each mode, the mean degree of the error and the highest degree in the fit."""

    error: Array
    highest: Array


def _widened(degrees: Degrees, shares: dict[float, float]) -> TailMixture:
    """Mix Gaussians that suit these multiples of the error's degrees, in these shares.

    A polynomial of degree k can hide error out to |y| = 2 sqrt(k), where the samples so far may not
    have been. If that is beyond the widest part, one more part goes there.
    """
    widths = np.sqrt(1 + 2 * np.outer(list(shares), degrees.error)).clip(max=_MAX_WIDTH)
    q = TailMixture(np.array(list(shares.values())), 0 * widths, widths)
    reach = np.sqrt(1.5 * degrees.highest).clip(max=_MAX_REACH) * (degrees.highest >= _HIGH_DEGREE)
    if (reach <= widths[-1]).all():
        return q
    far = TailMixture(
        np.ones(1), q.shifts[:1], np.where(reach > widths[-1], reach, widths[1])[None]
    )
    return TailMixture.pooled([q, far], [0.75, 0.25])


def _moved(
    q: TailMixture, shifts: Array, share: float, stretches: Array | None = None
) -> TailMixture:
    """Return q with this share of it spread over copies that are shifted, and perhaps stretched."""
    if not len(shifts):
        return q
    widest = np.maximum(q.widths, _MAX_WIDTH)
    copies = [
        TailMixture(q.shares, q.shifts + shift, np.minimum(q.widths * stretch, widest))
        for shift, stretch in zip(
            shifts, 1 + 0 * shifts if stretches is None else stretches, strict=True
        )
    ]
    return TailMixture.pooled([q, *copies], [1 - share, *[share / len(copies)] * len(copies)])


def _some_logarithms(mapped: MappedChaos) -> IntArray:
    logs = np.flatnonzero(mapped.output_map.signs)
    return logs[:: len(logs) // _MAX_TILTS + 1]


def tilts(degrees: Degrees, mapped: MappedChaos) -> Array:
    """Return the shifts to where exponentials are large, if the error there is much larger too."""
    shifts = 2 * mapped.linear_slopes()[_some_logarithms(mapped)] * (degrees.error > 0.02)
    return shifts[shifts**2 @ degrees.error > 0.4]


def objective(shifts: Array) -> TailMixture:
    """Return the density under which the regression minimises the error."""
    return _moved(TailMixture.standard(shifts.shape[1]), shifts, _TILTED_SHARE)


def for_fitting(degrees: Degrees, shifts: Array) -> TailMixture:
    """Return a mixture of the Gaussian and ever wider ones, moved like the `objective`."""
    return _moved(
        _widened(degrees, {0: 0.15, 0.6: 0.4, 1.2: 0.3, 2.5: 0.15}), shifts, _TILTED_SHARE
    )


def for_pilot(b: Array) -> TailMixture:
    """Return the mixture to use while only the weights b are known."""
    degrees = Degrees(4 * b**1.5 / (b**1.5).sum(), 0 * b)
    return for_fitting(degrees, np.empty((0, len(b))))


def for_testing(degrees: Degrees, mapped: MappedChaos) -> TailMixture:
    """Return a similar mixture, most of it moved to where some exponential's square has its mass.

    exp(a y + c H_2(y))^2 moves the mean by about 2 a, and makes the variance 1 / (1 - sqrt(8) c).
    """
    linear, square = (mapped.single_mode_coefficients(k)[_some_logarithms(mapped)] for k in (1, 2))
    stretches = (1 - np.sqrt(8) * square).clip(0.25, 1) ** -0.5
    return _moved(_widened(degrees, {0: 0.2, 1: 0.5, 2.5: 0.3}), 2 * linear, 0.6, stretches)
