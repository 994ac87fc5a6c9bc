"""The error on held-out solves, with an interval."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from ...core.arrays import Array, BoolArray
from .samples import Sample
from .task import Outputs


@dataclass(frozen=True, eq=False)
class Assessment:
    """Errors and their 95 % intervals for each group of outputs, and for the worst of them."""

    errors: Array
    intervals: Array
    worst_interval: tuple[float, float]
    pooled: float


def assess(sample: Sample, predicted: Array, outputs: Outputs, constant: BoolArray) -> Assessment:
    """Estimate sqrt(E |predicted - G|^2 / E |G - E G|^2), leaving out the constant outputs."""
    n, n_groups = len(sample.y), outputs.groups.max() + 1
    if n < 2:
        return Assessment(np.full(n_groups, np.nan), np.tile([0, np.inf], (n_groups, 1)), (0.0, np.inf), np.nan)
    weights = sample.weights[:, None]
    misses = weights * outputs.pool(np.where(constant, 0.0, predicted - sample.values) ** 2)
    spreads = weights * outputs.pool(np.where(constant, 0.0, sample.centred(sample.values)) ** 2)
    miss, spread = misses.sum(axis=0), spreads.sum(axis=0)
    errors = np.sqrt(miss / np.where(spread > 0, spread, np.where(miss > 0, miss, 1)))
    shares = misses / np.where(miss > 0, miss, 1) - spreads / np.where(spread > 0, spread, 1)
    deviation = 0.5 * np.linalg.norm(shares, axis=0)
    def bounds(rivals):
        low = stdtrit(n - 1, 1 - 0.025 / rivals) * deviation + 0.1
        high = 1.3 * stdtrit(n - 1, 0.975) * deviation + 0.05 + 8 / n
        return errors * np.exp(-low), errors * np.exp(high)
    low, high = bounds(1)
    rivals = np.count_nonzero(high >= errors.max())
    worst = float(bounds(rivals)[0].max()), float(high.max())
    pooled = np.sqrt(miss.sum() / spread.sum()) if spread.sum() > 0 else errors.max()
    return Assessment(errors, np.column_stack([low, high]), worst, float(pooled))
