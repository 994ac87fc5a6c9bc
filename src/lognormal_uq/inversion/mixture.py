"""A Gaussian mixture that covers a posterior of few modes: its ridges, shoulders and peaks.

The centres are MAP points under priors whose means are drawn from the prior, so they lie along the
posterior wherever it goes, whether or not a chain has been there. At each, the Jacobian gives the
width across the ridge. Importance sampling then chooses the weights, and so the length along it.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logsumexp, softmax

from ..core.arrays import Array
from .density import LogPosterior
from .gaussian import LowRankGaussian
from .optimum import FEW_MODES, climb

_CENTRES, _DRAWS, _KEPT = 192, 1024, 384
_LENGTHS = (0.7, 0.2, 0.05)  # of the components along a ridge, in prior standard deviations
_WIDER = 1.2
_LARGEST_JACOBIAN = 2**16  # one is held for every centre
_PRIOR_SHARE = 0.02  # keeps posterior / mixture bounded
_NEARLY_GAUSSIAN = 0.15  # the spread of log(posterior / Laplace) below which no mixture is needed
_USEFUL = 0.1  # the share of proposals that is accepted


@dataclass(frozen=True, eq=False)
class Mixture:
    """sum_k weights[k] N(means[k], A_k A_k^T), where A_k = axes[k] diag(scales[k])."""

    weights: Array
    means: Array
    axes: Array
    scales: Array

    def draw(self, n: int, rng: np.random.Generator) -> Array:
        """Return n rows."""
        k = rng.choice(len(self.weights), n, p=self.weights)
        z = self.scales[k] * rng.standard_normal((n, self.means.shape[1]))
        return self.means[k] + np.einsum("nij,nj->ni", self.axes[k], z)

    @cached_property
    def _whitener(self) -> tuple[Array, Array, Array]:
        matrices = self.axes / self.scales[:, None]
        shifts = np.einsum("ki,kij->jk", self.means, matrices)
        levels = np.log(self.weights) - np.log(self.scales).sum(axis=1)
        return matrices.transpose(1, 2, 0).reshape(len(shifts), -1), shifts, levels

    def log_terms(self, y: Array) -> Array:
        """Return the log of each term at the rows y, as (n, n_components), up to a constant."""
        matrix, shifts, levels = self._whitener
        z = (y @ matrix).reshape(len(y), *shifts.shape) - shifts
        return levels - 0.5 * np.einsum("njk,njk->nk", z, z)

    def propose(self, y: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Propose independent draws: see `Jumps`."""
        end = self.draw(len(y), rng)
        before, after = np.split(logsumexp(self.log_terms(np.vstack([y, end])), axis=1), 2)
        return end, before - after

    def reweighted(self, shares: Array, n: int) -> Mixture:
        """Return at most n + 1 components, with weights near `shares`; the last is the prior."""
        wanted = 0.9 * shares[:-1] + 0.1 * self.weights[:-1]
        edges = np.floor(n * np.cumsum(wanted) / wanted.sum() + 0.5)
        weights = np.append(np.diff(edges, prepend=0) / n * (1 - _PRIOR_SHARE), _PRIOR_SHARE)
        return Mixture(*(a[weights > 0] for a in (weights, self.means, self.axes, self.scales)))


def _along_the_ridges(density: LogPosterior, peaks: Array, rng: np.random.Generator) -> Mixture:
    """For a linear model with singular values s, a centre has the variance 1 / (1 + s^2)^2, and
    the posterior s^2 / (1 + s^2)^2 more. The components add that, and their length."""
    n = density.n_modes
    priors = _WIDER * rng.standard_normal((_CENTRES, n))
    centres, height, slopes = climb(
        density, np.vstack([peaks, priors]), np.vstack([0 * peaks, priors]), iterations=25
    )
    solved = np.isfinite(height)
    squares, axes = np.linalg.eigh(slopes[solved] @ slopes[solved].transpose(0, 2, 1))
    squares = np.maximum(squares, 0)
    scales = [_WIDER * np.sqrt(squares + length**2) / (1 + squares) for length in _LENGTHS]
    count = len(_LENGTHS) * len(axes) + 1
    return Mixture(
        np.full(count, 1 / count),
        np.vstack([*[centres[solved]] * len(_LENGTHS), np.zeros(n)]),
        np.vstack([*[axes] * len(_LENGTHS), np.eye(n)[None]]),
        np.vstack([*scales, np.ones(n)]),
    )


def acceptance(log_weights: Array) -> float:
    """Predict how often independent proposals pass: E min(w, w') / E w, w = target / proposal."""
    if not np.isfinite(log_weights.max()):
        return 0.0
    weights = np.sort(softmax(log_weights))[::-1]
    return float(weights @ (2 * np.arange(len(weights)) + 1) / len(weights))


def covering_mixture(
    density: LogPosterior, peaks: list[LowRankGaussian], rng: np.random.Generator
) -> tuple[Mixture, float] | None:
    """Return the mixture and its acceptance rate, or None where it is needless or of no use."""
    jacobian_size = density.n_modes * len(density.observations.values)
    if density.n_modes > FEW_MODES or jacobian_size > _LARGEST_JACOBIAN:
        return None
    z = rng.standard_normal((64, density.n_modes))
    excess = density(peaks[0].colour(z)) + 0.5 * np.vecdot(z, z)
    if len(peaks) == 1 and np.isfinite(excess).all() and excess.std() < _NEARLY_GAUSSIAN:
        return None
    mixture = _along_the_ridges(density, np.array([peak.mean for peak in peaks]), rng)
    for kept in (16 * _KEPT, 16 * _KEPT, _KEPT):
        y = mixture.draw(_DRAWS, rng)
        terms = mixture.log_terms(y)
        log_weights = density(y) - logsumexp(terms, axis=1)
        if (rate := acceptance(log_weights)) == 0:
            return None
        mixture = mixture.reweighted(softmax(log_weights) @ softmax(terms, axis=1), kept)
    return (mixture, rate) if rate > _USEFUL else None
