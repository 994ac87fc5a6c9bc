"""Moves to far parts of a posterior, which trajectories reach slowly or never."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..core.arrays import Array, BoolArray
from .density import LogPosterior
from .gaussian import LowRankGaussian
from .hmc import Chains


class Jumps(Protocol):
    """A proposal for the Metropolis-Hastings test."""

    def propose(self, y: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return a point for each row, and what to add to the log of the ratio of densities."""


@dataclass(frozen=True)
class PeakJumps:
    """Proposes the point that has a chain's whitened coordinates at another peak.

    The source j is drawn with probability N_j(y) / q(y), q = sum_j N_j, and the target k evenly
    among the others. The map from j to k has the Jacobian N_j(y) / N_k(y'), so the Hastings ratio
    is q(y) / q(y'), and each peak gets its true share of the draws.
    """

    peaks: list[LowRankGaussian]

    def _log_densities(self, y: Array) -> Array:
        squares = np.array([np.sum(peak.whiten(y) ** 2, axis=1) for peak in self.peaks])
        return -0.5 * squares - [[np.log(peak.scales).sum()] for peak in self.peaks]

    def propose(self, y: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """See `Jumps`."""
        peaks, rows, before = self.peaks, np.arange(len(y)), self._log_densities(y)
        source = np.argmax(before + rng.gumbel(size=before.shape), axis=0)
        target = (source + rng.integers(1, len(peaks), len(y))) % len(peaks)
        z = np.array([peak.whiten(y) for peak in peaks])[source, rows]
        end = np.array([peak.colour(z) for peak in peaks])[target, rows]
        ratio = np.logaddexp.reduce(before) - np.logaddexp.reduce(self._log_densities(end))
        # With no chance to stay, a chain would alternate between two equal peaks.
        return end, np.where(rng.random(len(y)) < 1 / len(peaks), -np.inf, ratio)


def passes(log_ratio: Array, rng: np.random.Generator) -> BoolArray:
    """Return True with probability min(1, exp(log_ratio))."""
    return -rng.standard_exponential(len(log_ratio)) < log_ratio


def jump(
    density: LogPosterior, jumps: Jumps | None, chains: Chains, rng: np.random.Generator
) -> Chains:
    """Offer each chain one of the `jumps`, if there are any."""
    if jumps is None:
        return chains
    y, log_ratio = jumps.propose(chains.y, rng)
    end = Chains.at(density, y)
    return chains.replaced(passes(end.log_density - chains.log_density + log_ratio, rng), end)
