"""Where to sample: where the error is.

E y^2 H_k(y)^2 = 2k + 1, so an error whose mean degree in mode j is m_j sits where y_j has variance
1 + 2 m_j. An error in log G counts in proportion to G^2, which moves it by twice the slope of log G.
"""

from __future__ import annotations

import numpy as np

from ...chaos import MappedChaos, TailMixture
from ...core.arrays import Array

_MAX_WIDTH = 4.0
_MAX_TILTS = 8


def _widened(degrees: Array, shares: dict[float, float], shift: Array | float = 0.0) -> TailMixture:
    """Mix Gaussians that suit these multiples of the degrees, in these shares."""
    widths = np.sqrt(1 + 2 * np.outer(list(shares), degrees)).clip(max=_MAX_WIDTH)
    return TailMixture(np.array(list(shares.values())), 0 * widths + shift, widths)


def for_fitting(degrees: Array) -> TailMixture:
    """Return a mixture of the Gaussian and ever wider ones."""
    return _widened(degrees, {0: 0.15, 1: 0.4, 2: 0.3, 4: 0.15})


def for_testing(degrees: Array, mapped: MappedChaos) -> TailMixture:
    """Return a mixture of which some parts are also moved to where an exponential is large."""
    logs = np.flatnonzero(mapped.output_map.signs)
    tilts = 2 * mapped.linear_slopes()[logs[:: len(logs) // _MAX_TILTS + 1]]
    parts = [_widened(degrees, {0: 0.2, 1: 0.5, 2.5: 0.3}, shift) for shift in [0.0, *tilts]]
    return TailMixture.pooled(parts, [0.4, *(0.6 / len(tilts) for _ in tilts)])
