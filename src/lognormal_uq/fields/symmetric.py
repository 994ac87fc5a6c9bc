"""A symmetric matrix of which only one triangle is computed, stored and read."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..core.arrays import Array, IntArray
from ..core.jit import kernel
from ..core.simd import aligned_empty, load, splat, store
from ..core.threads import spans, thread_map

LANES = 4
"""Products take their vectors in groups of this many, one in each SIMD lane."""

_PANEL = 128
_PANELS_A_TASK = 8


class Symmetric:
    """scale_i C_ij scale_j, where `entries(rows, columns)` gives any block of a symmetric C.

    It is kept as panels of rows, each from the first column to the diagonal. A product with a few
    vectors uses each entry twice as it streams past, where BLAS would first copy the matrix.
    """

    def __init__(self, entries: Callable[[IntArray, IntArray], Array], scale: Array) -> None:
        self.size, self._scale = len(scale), scale
        # The last row is repeated until the rows come in fours; products give the copies no weight.
        index = np.minimum(np.arange(self.size + -self.size % 4), self.size - 1)

        def panel(span: slice) -> Array:
            return np.require(entries(index[span], index[: span.stop]), float, ["C", "W"])

        self._panels = thread_map(panel, spans(len(index), _PANEL)[::-1])

    def product(self, rows: Array) -> Array:
        """Return rows @ matrix, for a multiple of `LANES` rows."""
        x = self._zeros(len(rows))
        x[:, : self.size] = (rows * self._scale).reshape(len(x), LANES, -1).transpose(0, 2, 1)

        def task(span: slice) -> Array:
            y = self._zeros(len(rows))
            for panel in self._panels[span]:
                _add_product(panel, x, y)
            return y

        y, *others = thread_map(task, spans(len(self._panels), _PANELS_A_TASK))
        for other in others:
            y += other
        return y[:, : self.size].transpose(0, 2, 1).reshape(rows.shape) * self._scale

    def lower(self) -> Array:
        """Return an array whose lower triangle is the matrix's."""
        out = np.zeros((self.size, self.size))
        for panel in self._panels:
            start, stop = panel.shape[1] - len(panel), min(panel.shape[1], self.size)
            scale = np.outer(self._scale[start:stop], self._scale[:stop])
            out[start:stop, :stop] = panel[: stop - start, :stop] * scale
        return out

    def _zeros(self, n_vectors: int) -> Array:
        lanes = aligned_empty(n_vectors * self._panels[0].shape[1])
        lanes.fill(0)
        return lanes.reshape(n_vectors // LANES, -1, LANES)


@kernel
def _add_product(panel: Array, x: Array, y: Array) -> None:
    """Add the panel's part of matrix @ x to y, and its mirror image's; both are (groups, n, 4)."""
    start, stop = panel.shape[1] - len(panel), panel.shape[1]
    for i in range(0, len(panel), 4):
        for group in range(len(x)):
            origin = 4 * group * x.shape[1]
            here = origin + 4 * (start + i)
            y0 = y1 = y2 = y3 = splat(0.0, 4)
            # The block on the diagonal is its own image.
            for first, last, mirror in ((0, start, 1.0), (start, stop, 0.0)):
                x0, x1 = mirror * load(x, here, 4), mirror * load(x, here + 4, 4)
                x2, x3 = mirror * load(x, here + 8, 4), mirror * load(x, here + 12, 4)
                for j in range(max(first, 0), last):
                    a0, a1, a2, a3 = panel[i, j], panel[i + 1, j], panel[i + 2, j], panel[i + 3, j]
                    k = origin + 4 * j
                    xj = load(x, k, 4)
                    y0, y1, y2, y3 = y0 + a0 * xj, y1 + a1 * xj, y2 + a2 * xj, y3 + a3 * xj
                    store(y, k, load(y, k, 4) + a0 * x0 + a1 * x1 + a2 * x2 + a3 * x3)
            for row, total in enumerate((y0, y1, y2, y3)):
                store(y, here + 4 * row, load(y, here + 4 * row, 4) + total)
