"""The least-squares matrix A of basis values and gradients, applied without being formed."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array
from ...core.threads import spans, thread_map
from .. import kernels
from ..kernels import W
from ..terms import Terms
from ..tree import build_tree, factors_of

_PIECE_WORK = 2**20
_PIECES = 16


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

    def damped(self, squares: Array) -> Points:
        """Return the points with less weight where the squared residuals (blocks, 1, W) are large.

        A few samples in the tails would otherwise bring most of the noise in every coefficient.
        """
        weights = self.weights * (0.5 + self.weights * squares) ** -0.6
        return Points(self.y, weights * self.n / weights.sum(), self.n)

    def basis(self, terms: Terms) -> Array:
        """Return sqrt(weight_i) H_nu(y_i) as (n_terms, blocks * W)."""
        out, root = np.empty((len(terms), self.weights.size)), np.sqrt(self.weights).ravel()
        kernels.basis(*factors_of(terms), self.y.ravel(), self.dim, root, out)
        return out


class Design:
    """A has one column a term and `rows` equations a point: the value, then any gradient.

    The columns are the given terms in the sequence `order`. The points are cut into pieces by the
    size of the problem alone, so that the number of threads cannot change a sum.
    """

    def __init__(self, terms: Terms, points: Points, rows: int) -> None:
        self._tree, self.order = build_tree(terms)
        self._points, self._rows, blocks = points, rows, len(points.y)
        pieces = np.clip(len(terms) * points.n // _PIECE_WORK, 1, min(_PIECES, -(-blocks // 4)))
        self._pieces = spans(blocks, -(-blocks // (1 << int(pieces).bit_length() - 1)))

    def apply(self, c: Array, squared: bool = False) -> Array:
        """Return A c as (blocks, rows, W); `squared` squares the entries of A."""
        y, dim = self._points.y, self._points.dim
        out = np.zeros((len(y), self._rows, W))

        def piece(span: slice) -> None:
            kernels.forward(
                *self._tree, c, y[span].ravel(), dim, self._rows, squared, out[span].ravel()
            )

        thread_map(piece, self._pieces)
        return out

    def norms(self) -> Array:
        """Return each term's weighted mean square at the points, whose expectation is 1."""
        weights = np.zeros((len(self._points.y), self._rows, W))
        weights[:, :1] = self._points.weights / self._points.n
        return self.transpose(weights, squared=True)

    def transpose(self, v: Array, squared: bool = False) -> Array:
        """Return A^T v."""
        y, dim = self._points.y, self._points.dim

        def piece(span: slice) -> Array:
            out = np.zeros(len(self.order))
            kernels.transpose(
                *self._tree, v[span].ravel(), y[span].ravel(), dim, self._rows, squared, out
            )
            return out

        first, *others = thread_map(piece, self._pieces)
        return sum(others, first)
