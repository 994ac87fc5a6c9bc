"""Effective sample size and R-hat: the rank-normalised, split-chain forms that ArviZ reports."""

from __future__ import annotations

import numpy as np
import scipy.fft
from scipy.special import ndtri

from ..core.arrays import Array
from ..core.threads import thread_map


def spread_out(draws: Array, n: int) -> Array:
    """Return at most n rows, evenly spaced."""
    return draws[np.linspace(0, len(draws) - 1, min(n, len(draws))).astype(int)]


def _normal_scores(x: Array, quantiles: Array) -> Array:
    """Replace each value by the Gaussian quantile of its rank; ties share their mean rank."""
    _, inverse, counts = np.unique(x.ravel(), return_inverse=True, return_counts=True)
    return quantiles[2 * np.cumsum(counts) - counts - 1][inverse].reshape(x.shape)


def _variances(x: Array) -> tuple[float, float]:
    """Return the variance within chains, and the estimate that adds the variance between them."""
    n = x.shape[1]
    within = x.var(axis=1, ddof=1).mean()
    return within, within * (n - 1) / n + x.mean(axis=1).var(ddof=1)


def _rhat(x: Array) -> float:
    within, total = _variances(x)
    return float(np.sqrt(total / within)) if within > 0 else np.inf


def _ess(x: Array) -> float:
    """Sum the autocorrelations in pairs while these stay positive and fall (Geyer's rule)."""
    n = x.shape[1]
    within, total = _variances(x)
    if total == 0:
        return 1.0
    size = scipy.fft.next_fast_len(2 * n, real=True)
    power = np.abs(scipy.fft.rfft(x - x.mean(axis=1, keepdims=True), size)) ** 2
    correlation = 1 - (within - scipy.fft.irfft(power.mean(axis=0), size)[:n] / n) / total
    correlation[0] = 1.0
    pairs = correlation[: n - n % 2].reshape(-1, 2).sum(axis=1)
    time = 2 * np.maximum(np.minimum.accumulate(pairs), 0).sum() - 1
    return float(x.size / max(time, 1 / np.log10(x.size)))


def ess_and_rhat(samples: Array) -> tuple[Array, Array]:
    """Map (chains, draws, k) to the bulk effective sample size and R-hat of each of k quantities.

    R-hat is the larger of those of the values and of their distances from the median, so chains
    that agree in location but not in spread fail it too.
    """
    half = samples.shape[1] // 2
    size = 2 * half * len(samples)
    quantiles = ndtri((np.arange(2, 2 * size + 1) / 2 - 0.375) / (size + 0.25))  # by half ranks

    def one(j: int) -> tuple[float, float]:
        x = np.vstack([samples[:, :half, j], samples[:, -half:, j]])
        scores = _normal_scores(x, quantiles)
        folded = _normal_scores(np.abs(x - np.median(x)), quantiles)
        return _ess(scores), max(_rhat(scores), _rhat(folded))

    ess, rhat = np.array(thread_map(one, range(samples.shape[2]))).T
    return ess, rhat
