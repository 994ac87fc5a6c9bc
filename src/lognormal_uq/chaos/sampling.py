"""Importance sampling of the Gaussian tails, where an expansion's error sits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np
from scipy.special import logsumexp

from ..core.arrays import Array, State

_GOLDEN = (np.sqrt(5) - 1) / 2


@dataclass(frozen=True, eq=False)
class TailMixture:
    """q = sum_m shares_m N(shifts_m, diag(widths_m^2)); shifts and widths are (parts, dim).

    With the standard Gaussian p among the parts, the weights p / q are at most 1 / its share.
    """

    shares: Array
    shifts: Array
    widths: Array

    @classmethod
    def standard(cls, dim: int) -> TailMixture:
        """Return the standard Gaussian itself."""
        return cls(np.ones(1), np.zeros((1, dim)), np.ones((1, dim)))

    @classmethod
    def pooled(cls, mixtures: Sequence[TailMixture], counts: Sequence[float]) -> TailMixture:
        """Return the density of the union of so many samples from each mixture."""
        shares = np.concatenate([n * q.shares for q, n in zip(mixtures, counts, strict=True)])
        shifts, widths = [q.shifts for q in mixtures], [q.widths for q in mixtures]
        return cls(shares / shares.sum(), np.concatenate(shifts), np.concatenate(widths))

    def place(self, gaussians: Array) -> Array:
        """Turn rows of standard Gaussians into samples, with the parts spread evenly."""
        position = (0.5 + _GOLDEN * np.arange(len(gaussians))) % 1
        part = np.searchsorted(self.shares.cumsum()[:-1], position)
        return self.shifts[part] + self.widths[part] * gaussians

    def weights(self, y: Array) -> Array:
        """Return p(y) / q(y) for each row."""
        precision = self.widths**-2.0
        constant = (np.log(self.widths) + 0.5 * precision * self.shifts**2).sum(axis=1)
        exponent = y**2 @ (0.5 - 0.5 * precision).T + y @ (precision * self.shifts).T
        return np.exp(-logsumexp(exponent + np.log(self.shares) - constant, axis=1))

    def state(self) -> State:
        """Return the mixture as plain data, which are also its constructor's arguments."""
        return asdict(self)
