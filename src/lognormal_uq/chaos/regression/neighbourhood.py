"""What the residuals say about the forward neighbours mu + e_j of a list of parents mu.

As d/dy_j H_(mu + e_j) = sqrt(mu_j + 1) H_mu, one product of the parents' basis values with the
gradient residuals estimates every neighbour's coefficient. Without gradients, the value's residual
times y_j serves. Each parent's row is then summed up by a level, in the model

    (mu_j + 1) c_(mu + e_j)^2 ~ level_mu share_j.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from ...core.arrays import Array, Singles
from ...core.threads import spans, thread_map
from .. import terms as sets
from ..terms import Terms
from .design import Points

TINY = 1e-200


class Neighbourhood(NamedTuple):
    """Arrays over the modes, over the parents, and over both."""

    share: Array
    variance: Array
    """The mean square of the residual that speaks for each mode."""
    leverage: Array
    """How much of a child's energy in each mode counts towards its parent's level."""
    parents: Terms
    noise: Array
    """Times `variance`, the variance of the estimate of a child."""
    measured: Array
    resolution: Array
    """The standard error of the `measured` level."""
    expected: Array
    """The level that was forecast before measuring."""
    scores: Singles
    """The squared estimate of each child over its variance, in float32."""

    @property
    def level(self) -> Array:
        """Each parent's level."""
        return blend(self.measured, self.resolution, self.expected)


@register_jitable
def blend(measured: Array, resolution: Array, expected: Array) -> Array:
    """Return the measured level where it is sharp or clearly above its noise, else the forecast."""
    doubt = (3 * expected + np.maximum(measured - 4 * resolution, 0.0)) ** 2 + TINY
    trust = doubt / (doubt + resolution**2)
    return trust * np.maximum(measured, 0.3 * resolution) + (1 - trust) * expected + TINY


def _correlate(points: Points, parents: Terms, residuals: Array) -> tuple[Singles, Array]:
    """Return `scores` and `noise`, for residuals whose mean square is 1."""
    weighted = (np.sqrt(points.weights) * residuals).astype(np.float32)
    columns = weighted.transpose(0, 2, 1).reshape(-1, points.dim)
    loudness = (columns**2).mean(axis=1) + np.float32(0.01)
    scores, noise = np.empty((len(parents), points.dim), np.float32), np.empty(len(parents))

    def fill(rows: slice) -> None:
        basis = points.basis(parents[rows]).astype(np.float32)
        np.matmul(basis, columns, out=scores[rows])
        basis *= basis
        variance = basis @ loudness + np.float32(1e-30)
        scores[rows] **= 2
        scores[rows] /= variance[:, None]
        noise[rows] = variance / (basis.sum(axis=1).astype(float) ** 2 + 1e-60)

    thread_map(fill, spans(len(parents), max(128, 2**18 // len(columns))))
    return scores, noise.clip(max=1e6)


def survey(
    points: Points,
    residuals: Array,
    share: Array,
    parents: Terms,
    expected: Array,
    fitted: Terms,
    energy: Array,
) -> tuple[Neighbourhood, int]:
    """Measure the parents' levels, from leave-one-out residuals and the `fitted` terms' energy.

    Also returns how many parents it takes to reach every fitted term.
    """
    slopes = residuals[:, 1:] if residuals.shape[1] > 1 else residuals * points.y
    variance = points.mean(slopes**2) + 1e-36
    scores, noise = _correlate(points, parents, slopes / np.sqrt(variance)[:, None])
    audible = share / variance
    leverage = np.minimum(audible, np.sort(audible)[3 * len(audible) // 4])
    leverage /= leverage @ share
    unit = leverage * variance
    measured = noise * (scores @ unit.astype(np.float32) - unit.sum())
    above = sets.backward(fitted, parents)
    explained = leverage[sets.modes_of(fitted)] * sets.degrees_of(fitted) * energy[:, None]
    measured += np.bincount(above.ravel() + 1, explained.ravel(), len(parents) + 1)[1:]
    resolution = noise * np.sqrt(2 * unit @ unit)
    productive = np.count_nonzero(np.bincount((above % (len(parents) + 1)).min(axis=1)))
    hood = Neighbourhood(
        share, variance, leverage, parents, noise, measured, resolution, expected, scores
    )
    return hood, int(productive)
