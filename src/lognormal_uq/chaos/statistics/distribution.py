"""Quantiles, exceedance probabilities and correlations, from one weighted sample of all outputs."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from ...core.arrays import Array, finite
from ...core.blas import serial_blas
from ...core.threads import spans, thread_map
from .. import kernels
from ..mapped import MappedChaos
from .qmc import BLOCK, REPLICATES, gaussian_blocks, standard_error

_DIRECTIONS = 6


class Distribution:
    """A sample that is spread wider along the directions in which the outputs grow.

    Those directions take the most even coordinates, and the tails along them are well covered.
    """

    def __init__(self, mapped: MappedChaos) -> None:
        self._map, chaos = mapped.output_map, mapped.latent_chaos
        spread = np.sqrt(mapped.linear_moments()[1])
        slopes = mapped.linear_slopes() / np.where(spread > 0, spread, 1)[:, None]
        _, sizes, axes = np.linalg.svd(slopes, full_matrices=False)
        axes, k = axes[:_DIRECTIONS], min(len(axes), _DIRECTIONS)
        widths = np.sqrt(1 + 4 * sizes[:k] ** 2 / max(np.count_nonzero(spread), 1))
        order = np.concatenate([np.arange(k), k + mapped.ranking()])
        work = chaos.work + 300 * chaos.dim + 1000 * mapped.n_outputs
        blocks = 2 ** int(np.log2(np.clip(2e10 / (work * BLOCK * REPLICATES), 2, 256)))

        def sample(replicate: int) -> tuple[Array, Array]:
            latent, weights = [], []
            for _, z in zip(range(blocks), gaussian_blocks(order, replicate), strict=False):
                along, y = z[:, :k] * widths, z[:, k:]
                y = y + (along - y @ axes.T) @ axes
                latent.append(chaos.sweep(y, kernels.VALUES)[0])
                weights.append(np.exp((z[:, :k] ** 2 - along**2).sum(axis=1) / 2))
            return np.concatenate(latent), np.concatenate(weights) / np.sum(weights)

        with serial_blas():
            self._latent, self._weights = map(
                np.array, zip(*thread_map(sample, range(REPLICATES)), strict=True)
            )

    def _outputs(self) -> Iterator[tuple[slice, Array]]:
        """Yield a few outputs at a time, as (outputs, REPLICATES, n)."""
        latent = self._latent.reshape(-1, self._map.n_latent)
        for span in spans(self._map.n_outputs, 2**22 // len(latent) + 1):
            values = self._map.restricted(span).apply(latent)
            yield span, np.ascontiguousarray(values.T).reshape(-1, *self._weights.shape)

    def quantile(self, q: ArrayLike) -> tuple[Array, Array]:
        """Return the quantiles, of shape q.shape + (n_outputs,), and their standard errors."""
        levels = finite(q, "q")
        if ((levels <= 0) | (levels >= 1)).any():
            raise ValueError(f"q={q!r:.60} must lie strictly between 0 and 1.")

        def of(values: Array, weights: Array) -> Array:
            order = np.argsort(values)
            below = weights[order].cumsum() - weights[order] / 2
            return np.interp(levels, below / weights.sum(), values[order])

        def with_error(values: Array) -> tuple[Array, Array]:
            each = np.array([*map(of, values, self._weights)])
            return of(values.ravel(), self._weights.ravel()), standard_error(each)

        results = [
            pair for _, values in self._outputs() for pair in thread_map(with_error, list(values))
        ]
        value, error = np.moveaxis(np.array(results), 0, -1)
        return value, error

    def exceedance(self, level: ArrayLike) -> tuple[Array, Array]:
        """Return P(G > level) and its standard error; the last axis goes with the outputs."""
        levels, n = finite(level, "level"), self._map.n_outputs
        if n > 1 and levels.shape[-1:] not in ((), (1,), (n,)):
            raise ValueError(
                f"level has shape {levels.shape}, but there are {n} outputs; pass a number, one "
                f"level for each output, or a column (k, 1) of levels for them all."
            )
        if n == 1 and levels.shape[-1:] not in ((), (1,)):
            levels = levels[..., None]
        levels = levels + np.zeros(n)
        each = np.empty((REPLICATES, levels.size // n, n))
        for span, values in self._outputs():
            for row, bars in enumerate(levels.reshape(-1, n)):
                above = values > bars[span, None, None]
                each[:, row, span] = np.einsum("krn,rn->rk", above, self._weights)
        each = each.reshape(REPLICATES, *levels.shape).clip(0, 1)
        return each.mean(axis=0), standard_error(each)

    def correlations(self) -> Array:
        """Return the correlation matrix of each replicate; a constant output's entries are 0."""
        matrices = []
        for latent, weights in zip(self._latent, self._weights, strict=True):
            values = self._map.apply(latent.copy())
            values -= values[0].copy()
            values = np.sqrt(weights)[:, None] * (values - weights @ values)
            values /= np.linalg.norm(values, axis=0) + 1e-300
            matrices.append(values.T @ values)
        return np.array(matrices)
