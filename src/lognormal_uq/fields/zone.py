"""The covariance operator of one zone, given its boreholes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg

from ..core.arrays import Array, IntArray
from ..core.memory import require_memory
from ..core.threads import spans, thread_map
from .boreholes import Boreholes, warn_of_outliers, warn_of_overshoot, whiten
from .kernels import kernel_on
from .symmetric import Symmetric

_TILE = 512


@dataclass(frozen=True)
class Data:
    """The boreholes in a zone: their rows, where they act, and the prior mean there."""

    boreholes: Boreholes
    rows: IntArray
    points: Array
    prior_mean: Array


class Zone:
    """C(x, z) - C(x, B) (C(B, B) + noise)^-1 C(B, z) for boreholes B, on weighted points.

    `variance` is its diagonal, and `shift` the boreholes' change to the mean, at each point.
    """

    def __init__(self, covariance: Any, points: Array, weights: Array, data: Data | None) -> None:
        n = len(points)
        kernel = kernel_on(covariance, points if data is None else np.vstack([points, data.points]))
        self.points, self.weights, self._between = kernel.points[:n], weights, kernel.between
        self.prior_trace = float(weights @ kernel.variance[:n])
        self.variance, self.shift = kernel.variance[:n], np.zeros(n)
        self.holes, self._factor = kernel.points[:0], np.empty((0, 0))
        if data is None:
            return
        what = f"Conditioning on {len(data.rows):,} boreholes"
        require_memory(40 * len(data.rows) ** 2, what, "average those that lie close together")
        holes = kernel.points[n:]
        prior = kernel.between(holes, holes)
        kept, self._factor, z = whiten(data.boreholes, data.rows, prior, data.prior_mean)
        self.holes = holes[kept]
        warn_of_outliers(data.boreholes, data.rows, data.prior_mean, prior.diagonal())

        def kriged(x: Array) -> Array:
            gain = self._gain(x)
            return np.column_stack([z @ gain, np.einsum("bi,bi->i", gain, gain)])

        self.shift, explained = by_tiles(kriged, self.points, 2).T
        self.variance = np.maximum(self.variance - explained, 0)
        warn_of_overshoot(
            self.shift, data.boreholes.log_values[data.rows] - data.prior_mean, kernel.variance
        )

    def _gain(self, x: Array) -> Array:
        """Return L^-1 C(B, x), as (n_boreholes, n)."""
        if len(self.holes) == 0:
            return np.zeros((0, len(x)))
        cross = self._between(x, self.holes).T
        return linalg.solve_triangular(self._factor, cross, lower=True, check_finite=False)

    def matrix(self, z: Array, scale: Array) -> Symmetric:
        """Return scale_i C(z_i, z_j) scale_j."""
        gain = self._gain(z).T

        def entries(rows: IntArray, columns: IntArray) -> Array:
            prior = self._between(z[rows], z[columns])
            return prior - gain[rows] @ gain[columns].T if gain.size else prior

        return Symmetric(entries, scale)

    def apply(self, x: Array, z: Array, values: Array) -> Array:
        """Return C(x, z) @ values for values (len(z), k), holding one tile of C at a time."""
        k = values.shape[1]

        def prior_times(x: Array, z: Array, values: Array) -> Array:
            total = np.zeros((len(x), k))
            for span in spans(len(z), _TILE):
                total += self._between(x, z[span]) @ values[span]
            return total

        if len(self.holes) == 0:
            return by_tiles(lambda x: prior_times(x, z, values), x, k)
        at_holes = by_tiles(lambda holes: prior_times(holes, z, values), self.holes, k)
        weights = linalg.cho_solve((self._factor, True), at_holes, check_finite=False)
        return by_tiles(
            lambda x: prior_times(x, z, values) - prior_times(x, self.holes, weights), x, k
        )


def by_tiles(function: Callable[[Array], Array], rows: Array, width: int) -> Array:
    """Return function(rows) as (n, width), in tiles that do not depend on the thread count."""
    out = np.empty((len(rows), width))

    def fill(span: slice) -> None:
        out[span] = function(rows[span])

    thread_map(fill, spans(len(rows), _TILE // 2))
    return out
