"""The least-squares matrix A of basis values and gradients, applied without being formed."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array
from .. import kernels
from ..kernels import W
from ..terms import Terms
from ..tree import build_tree, factors_of


def to_lanes(rows: Array) -> Array:
    """Rearrange (n, m) as (blocks, m, W), padding the last block with zeros."""
    padded = np.zeros((-(-len(rows) // W) * W, rows.shape[1]))
    padded[: len(rows)] = rows
    return np.ascontiguousarray(padded.reshape(-1, W, rows.shape[1]).transpose(0, 2, 1))


@dataclass(frozen=True, eq=False)
class Points:
    """Sample points y (blocks, dim, W) and their weights (blocks, 1, W), which sum to n."""

    y: Array
    weights: Array
    n: int

    @classmethod
    def of(cls, y: Array, weights: Array) -> Points:
        """Take points (n, dim) and positive weights (n,)."""
        return cls(to_lanes(y), to_lanes(weights[:, None] / weights.mean()), len(y))

    @property
    def dim(self) -> int:
        """The number of inputs."""
        return self.y.shape[1]

    def mean(self, values: Array) -> Array:
        """Return the weighted mean over the points of (blocks, m, W), as (m,)."""
        return np.einsum("bmw,bw->m", values, self.weights[:, 0]) / self.n

    def basis(self, terms: Terms, scale: Array) -> Array:
        """Return scale_i H_nu(y_i) as (n_terms, blocks * W)."""
        out = np.empty((len(terms), scale.size))
        kernels.basis(*factors_of(terms), self.y.ravel(), self.dim, scale.ravel(), out)
        return out


class Design:
    """A has one column a term and `rows` equations a point: the value, then any gradient.

    The columns are the given terms in the sequence `order`.
    """

    def __init__(self, terms: Terms, points: Points, rows: int) -> None:
        self._tree, self.order = build_tree(terms)
        self._layout = points.y.ravel(), points.dim, rows
        self._shape = len(points.y), rows, W

    def apply(self, c: Array, squared: bool = False) -> Array:
        """Return A c as (blocks, rows, W); `squared` squares the entries of A."""
        out = np.zeros(self._shape)
        kernels.forward(*self._tree, c, *self._layout, squared, out.ravel())
        return out

    def transpose(self, v: Array, squared: bool = False) -> Array:
        """Return A^T v."""
        out = np.zeros(len(self.order))
        kernels.transpose(*self._tree, v.ravel(), *self._layout, squared, out)
        return out
