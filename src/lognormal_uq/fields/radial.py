"""A function of distance as a table, so that every covariance is as cheap as the cheapest."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..core.arrays import Array, finite
from ..core.jit import kernel

_SHIFT = 44
"""Dropping 44 of a double's 52 fraction bits leaves 256 intervals for each power of two."""

_OCTAVES = 100
_NODES = np.array([0, 0.25, 0.75, 1])


class RadialTable:
    """Piecewise cubic in r^2, on intervals that the bits of r^2 select; good to about 1e-12."""

    def __init__(self, of_distance: Callable[[Array], Array], reach: float) -> None:
        last = int(np.float64(reach**2).view(np.int64) >> _SHIFT) + 1
        self.first = last - (_OCTAVES << 52 - _SHIFT)
        edges = (np.arange(self.first, last + 2) << _SHIFT).view(np.float64)
        r = np.sqrt(edges[:-1, None] + np.diff(edges)[:, None] * _NODES)
        r[0] = 0
        values = finite(of_distance(r.ravel()), "covariance").reshape(r.shape)
        powers = np.linalg.inv(np.vander(_NODES, increasing=True))
        self.coefficients = (values - values[:, :1]) @ powers.T
        self.coefficients[:, 0] = values[:, 0]

    def __call__(self, x: Array, z: Array) -> Array:
        """Return the values (n, m) between points (n, dim) and (m, dim), at most `reach` apart."""
        rows, columns = np.zeros((len(x), 3)), np.zeros((3, len(z)))
        rows[:, : x.shape[1]], columns[: z.shape[1]] = x, z.T
        out = np.empty((len(x), len(z)))
        _look_up(rows, columns, self.coefficients.ravel(), self.first, out, out.view(np.int64))
        return out


@kernel
def _look_up(x: Array, z: Array, table: Array, first: int, out: Array, bits: np.ndarray) -> None:
    last = len(table) // 4 - 1
    for i in range(len(x)):
        a, b, c = x[i, 0], x[i, 1], x[i, 2]
        for j in range(z.shape[1]):
            out[i, j] = (z[0, j] - a) ** 2 + (z[1, j] - b) ** 2 + (z[2, j] - c) ** 2
        for j in range(z.shape[1]):
            k = np.uint64(4 * min(max((bits[i, j] >> _SHIFT) - first, 0), last))
            t = (bits[i, j] & (1 << _SHIFT) - 1) * 2.0**-_SHIFT
            high = table[k + np.uint64(2)] + t * table[k + np.uint64(3)]
            out[i, j] = table[k] + t * (table[k + np.uint64(1)] + t * high)
