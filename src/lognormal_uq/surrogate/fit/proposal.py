"""Where to sample: where the error is.

E y^2 H_k(y)^2 = 2k + 1, so an error whose mean degree in mode j is m_j sits where y_j has variance
1 + 2 m_j. An error in log G counts in proportion to G^2, which moves it by twice the slope of log G.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...chaos import MappedChaos, TailMixture
from ...core.arrays import Array
from ...chaos.regression.knobs import K

_MAX_WIDTH = 4.0
_MAX_REACH = 8.0
_MAX_TILTS = 8


class Degrees(NamedTuple):
    """For each mode, the mean degree of the error and the highest degree in the fit."""

    error: Array
    highest: Array


def _widened(degrees: Degrees, shares: dict[float, float], shift: Array | float = 0.0) -> TailMixture:
    """Mix Gaussians that suit these multiples of the error's degrees, in these shares.

    A polynomial of degree k can hide error out to |y| = 2 sqrt(k), where the samples so far may not
    have been. If that is beyond the widest part, one more part goes there.
    """
    widths = np.sqrt(1 + 2 * np.outer(list(shares), degrees.error)).clip(max=_MAX_WIDTH)
    q = TailMixture(np.array(list(shares.values())), 0 * widths + shift, widths)
    reach = np.sqrt(K.reach * degrees.highest).clip(max=_MAX_REACH) * (degrees.highest >= K.kmin)
    if (reach <= widths[-1]).all():
        return q
    far = TailMixture(np.ones(1), q.shifts[:1], np.where(reach > widths[-1], reach, widths[1])[None])
    return TailMixture.pooled([q, far], [1 - K.far, K.far])


def for_fitting(degrees: Degrees) -> TailMixture:
    """Return a mixture of the Gaussian and ever wider ones."""
    return _widened(degrees, {0: 0.15, 1: 0.4, 2: 0.3, 4: 0.15})


def for_testing(degrees: Degrees, mapped: MappedChaos) -> TailMixture:
    """Return a mixture of which some parts are also moved to where an exponential is large."""
    logs = np.flatnonzero(mapped.output_map.signs)
    tilts = 2 * mapped.linear_slopes()[logs[:: len(logs) // K.tilts + 1]]
    parts = [_widened(degrees, {0: 0.2, 1: 0.5, 2.5: 0.3}, shift) for shift in [0.0, *tilts]]
    return TailMixture.pooled(parts, [0.4, *(0.6 / len(tilts) for _ in tilts)])
