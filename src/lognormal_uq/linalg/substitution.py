"""Forward and back substitution with the panels that `elimination` leaves.

Vectors are (groups, n, LANES) for one load, or (groups, blocks, n, TILE, LANES) for many. Each
kernel is compiled for either form.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..core.jit import kernel
from .emit import Emitter, Indices, Lanes, Numbers, Value, Variable, routine
from .lanes import TILE


def load_blocks(e: Emitter, vectors: Lanes, group: Value) -> Iterator[tuple[Value, Lanes, int]]:
    """Loop over a group's blocks of loads, yielding the block's number, items and width."""
    if len(vectors.shape) == 2:
        yield e.integer(0), vectors.row(group), 1
    else:
        for block in e.range(0, vectors.shape[1]):
            yield block, vectors.row(group).row(block), TILE


def _forward(
    e: Emitter, corner: Numbers, k: Value, rows: Indices, m: Value, width: int, x: Lanes, loads: int
) -> None:
    """Eliminate `width` columns that start at `corner` and have the m rows `rows`."""
    own = x + rows[0] * loads
    z: list[list[Value]] = []
    for c in range(width):
        z.append([own[c * loads + r] for r in range(loads)])
        for r in range(loads):
            for j in range(c):
                z[c][r] = e.fma(corner[k * c + j], z[j][r], z[c][r])
            z[c][r] = own[c * loads + r] = z[c][r] * corner[k * c + c]
    for i in e.range(width, m):
        entries, target = [corner[i * k + c] for c in range(width)], x + rows[i] * loads
        for r in range(loads):
            total = target[r]
            for c in range(width):
                total = e.fma(entries[c], z[c][r], total)
            target[r] = total


def _backward(
    e: Emitter, corner: Numbers, k: Value, rows: Indices, m: Value, width: int, x: Lanes, loads: int
) -> None:
    """Solve for `width` columns that start at `corner` and have the m rows `rows`."""
    own = x + rows[0] * loads
    sums = [[Variable(own[c * loads + r]) for r in range(loads)] for c in range(width)]
    for i in e.range(m - 1, width - 1, -1):
        entries, known = [corner[i * k + c] for c in range(width)], x + rows[i] * loads
        for r in range(loads):
            value = known[r]
            for c in range(width):
                sums[c][r].add_product(entries[c], value)
    for c in reversed(range(width)):
        for r in range(loads):
            value = own[c * loads + r] = sums[c][r] * corner[k * c + c]
            for j in range(c):
                sums[j][r].add_product(corner[k * c + j], value)


@routine
def _substitute(
    e: Emitter,
    loaded: Indices,
    fronts: Indices,
    all_rows: Indices,
    n: Value,
    own_load: Value,
    factors: Lanes,
    vectors: Lanes,
) -> None:
    for group in e.range(0, vectors.shape[0]):
        storage = factors.row(group)
        for s in e.range(0, loaded.shape[0]):
            front = loaded + 4 * s
            panel, k, m, rows = storage + front[0], front[1], front[2], all_rows + front[3]
            for _, x, loads in load_blocks(e, vectors, group):
                for c in e.range(0, k, TILE):
                    for width in e.cases(e.min(k - c, TILE), range(1, TILE + 1)):
                        own = x + rows[c] * loads
                        with e.when(e.any_nonzero(own[i] for i in range(width * loads))):
                            _forward(e, panel + c * (k + 1), k, rows + c, m - c, width, x, loads)
        for _, x, loads in load_blocks(e, vectors, group):
            for r in range(loads):
                x[n * loads + r] = 0.0
                x[(n + 1) * loads + r] = e.select(own_load < 1, e.vector(0.0), 1.0)
        for s in e.range(fronts.shape[0] - 1, -1, -1):
            front = fronts + 4 * s
            panel, k, m, rows = storage + front[0], front[1], front[2], all_rows + front[3]
            last = (k - 1) // TILE * TILE
            for _, x, loads in load_blocks(e, vectors, group):
                for width in e.cases(k - last, range(1, TILE + 1)):
                    _backward(e, panel + last * (k + 1), k, rows + last, m - last, width, x, loads)
                for c in e.range(last - TILE, -1, -TILE):
                    _backward(e, panel + c * (k + 1), k, rows + c, m - c, TILE, x, loads)


@kernel
def substitute(*arguments: Any) -> None:
    """Substitute forwards through the fronts `loaded` and backwards through `fronts`, in place.

    With `own_load`, the load that was eliminated with the matrix is added to the given one.
    """
    _substitute(arguments)
