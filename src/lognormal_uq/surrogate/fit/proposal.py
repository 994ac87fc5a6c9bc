"""Where to sample: where the error is.

E y^2 H_k(y)^2 = 2k + 1, so an error whose mean degree in mode j is m_j sits where y_j has variance
1 + 2 m_j. An error in log G counts in proportion to G^2, which moves it by twice the slope of log G.
"""

from __future__ import annotations

import numpy as np

from ...chaos import TailMixture
from ...chaos.regression.knobs import K
from ...core.arrays import Array

_MAX_WIDTH = 4.0


def _widths(degrees: Array, stretches: list[float]) -> Array:
    return np.sqrt(1 + 2 * np.outer(stretches, degrees)).clip(max=_MAX_WIDTH)


def for_fitting(degrees: Array) -> TailMixture:
    """Return a mixture of the Gaussian and ever wider ones."""
    widths = _widths(degrees * K.widen, [0, 1, 2, 4])
    return TailMixture(np.array(getattr(K, "mix", [0.15, 0.4, 0.3, 0.15])), 0 * widths, widths)


def for_testing(degrees: Array, tilts: Array) -> TailMixture:
    """Return a mixture that is also moved by each row of `tilts`, to where G^2 is large."""
    widths = _widths(degrees, [0, 1, 2.5])
    shares = np.array([0.2, 0.5, 0.3])
    parts = [TailMixture(shares, 0 * widths + tilt, widths) for tilt in [0 * degrees, *tilts]]
    return TailMixture.pooled(parts, [0.4] + [0.6 / max(len(tilts), 1)] * len(tilts))
