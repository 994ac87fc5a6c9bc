"""The numerical factorisation: right-looking, supernodal, one sample in each lane.

A supernode with k columns and m rows is stored as a row-major (m, k) panel. Its first k rows are
its own; the last is the load's. Entries are held as conductances, -A_ij, so elimination only adds.
The diagonal is never assembled or updated: each pivot is the sum of the conductances left in its
column, as in Grassmann, Taksar and Heyman's method. Nothing then cancels, however large the
contrast. The diagonal of a finished panel holds 1 / L_jj.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..core.jit import kernel
from .emit import Emitter, Indices, Lanes, Numbers, Value, Variable, routine
from .lanes import LANES, TILE

# Rows that are reused from the second-level cache while the others pass by.
_CACHED_ROWS = 384 // LANES // TILE * TILE

Tile = list[list[Any]]


def _products(
    e: Emitter, left: Sequence[Lanes], right: Sequence[Lanes], k: Value | int, lower: bool = False
) -> Tile:
    """Return the dot products of rows of length k; with `lower`, only those with j <= i."""
    tile = [e.sums(i + 1 if lower else len(right)) for i in range(len(left))]
    steps: Any = range(k) if isinstance(k, int) else e.range(0, k)
    for p in steps:
        b = [row[p] for row in right]
        for sums, row in zip(tile, left, strict=True):
            a = row[p]
            for total, b_j in zip(sums, b, strict=False):
                total.add_product(a, b_j)
    return tile


def _pivot_block(e: Emitter, block: Tile, below: Sequence[Value]) -> None:
    """Factorise a diagonal block in place, given the sums of the columns below it."""
    sums = list(below)
    for c in range(len(block)):
        pivot = sum((row[c] for row in block[c + 1 :]), sums[c])
        # Written so that a pivot of zero or infinity gives NaN, which reaches the solution.
        scale = block[c][c] = e.sqrt(pivot) * (e.vector(1.0) / pivot)
        for i in range(c + 1, len(block)):
            block[i][c] = block[i][c] * scale
            sums[i] = e.fma(sums[c] * scale, block[i][c], sums[i])
            for j in range(c + 1, i):
                block[i][j] = e.fma(block[i][c], block[j][c], block[i][j])


def _solve_row(e: Emitter, block: Tile, row: Lanes) -> list[Value]:
    """Finish the entries of one row below a factorised diagonal block, and return them."""
    done: list[Value] = []
    for c, factors in enumerate(block):
        entry = row[c]
        for earlier, factor in zip(done, factors, strict=False):
            entry = e.fma(earlier, factor, entry)
        done.append(entry * factors[c])
        row[c] = done[c]
    return done


def _finish_columns(
    e: Emitter, corner: Lanes, k: Value | int, rows: Value, block: Tile, sums: Sequence[Value]
) -> None:
    """Factorise the updated columns that start at `corner` and have `rows` rows from there."""
    _pivot_block(e, block, sums)
    for i, entries in enumerate(block):
        for j, entry in enumerate(entries):
            corner[k * i + j] = entry
    for row in e.range(len(block), rows):
        _solve_row(e, block, corner + row * k)


def _first_columns(e: Emitter, panel: Lanes, k: Value | int, m: Value, width: int) -> None:
    sums = e.sums(width)
    for row in e.range(width, m - 1):
        for c, total in enumerate(sums):
            total.set(total + panel[row * k + c])
    block = [[panel[k * i + j] for j in range(i + 1)] for i in range(width)]
    _finish_columns(e, panel, k, m, block, sums)


def _later_columns(e: Emitter, panel: Lanes, k: Value, m: Value, first: Value) -> None:
    """Update TILE columns with those to their left, and factorise them."""
    own = [panel + (first + c) * k for c in range(TILE)]
    for i, products in enumerate(_products(e, own[1:], own[:-1], first, lower=True), start=1):
        for j, product in enumerate(products):
            own[i][first + j] = own[i][first + j] + product
    sums = e.sums(TILE)
    for top in e.range(first + TILE, m, TILE):
        rows = [panel + e.min(top + i, m - 1) * k for i in range(TILE)]
        for i, products in enumerate(_products(e, rows, own, first)):
            with e.when(top + i < m):
                entries = [rows[i][first + c] + product for c, product in enumerate(products)]
                for c, entry in enumerate(entries):
                    rows[i][first + c] = entry
                with e.when(top + i < m - 1):
                    for total, entry in zip(sums, entries, strict=True):
                        total.set(total + entry)
    block = [[own[i][first + j] for j in range(i + 1)] for i in range(TILE)]
    _finish_columns(e, own[0] + first, k, m - first, block, sums)


def _update(
    e: Emitter, storage: Lanes, below: Lanes, k: Value | int, n: Value, targets: Indices
) -> None:
    """Add the product of rows i + 1 and j of `below` to its target, for all j <= i < n."""

    def add_tile(i: Value, height: int, j: Value, lower: bool) -> None:
        left = [below + (i + r + 1) * k for r in range(height)]
        right = [below + (j + c) * k for c in range(height if lower else TILE)]
        for r, products in enumerate(_products(e, left, right, k, lower)):
            places = targets + ((i + r) * (i + r + 1) // 2 + j)
            for c, product in enumerate(products):
                target = storage.at_double(places[c])
                target[0] = target[0] + product

    whole = n // TILE * TILE
    for start in e.range(0, whole, _CACHED_ROWS):
        for i in e.range(start, whole, TILE):
            for j in e.range(start, e.min(i, start + _CACHED_ROWS), TILE):
                add_tile(i, TILE, j, lower=False)
    for i in e.range(0, whole, TILE):
        add_tile(i, TILE, i, lower=True)
    for height in e.cases(n - whole, range(1, TILE)):
        for j in e.range(0, whole, TILE):
            add_tile(whole, height, j, lower=False)
        add_tile(whole, height, whole, lower=True)


def _eliminate(e: Emitter, storage: Lanes, front: Indices, targets: Indices) -> None:
    panel, k, m = storage + front[0], front[1], front[2]
    for width in e.cases(e.min(k, TILE + 1), range(1, TILE + 2)):
        if width <= TILE:
            _first_columns(e, panel, width, m, width)
            _update(e, storage, panel + width * width, width, m - width - 1, targets)
            continue
        odd = (k - 1) % TILE + 1
        for columns in e.cases(odd, range(1, TILE + 1)):
            _first_columns(e, panel, k, m, columns)
        for first in e.range(odd, k, TILE):
            _later_columns(e, panel, k, m, first)
        _update(e, storage, panel + k * k, k, m - k - 1, targets)


@routine
def _factorize(
    e: Emitter,
    steps: Indices,
    places: Indices,
    weights: Numbers,
    fronts: Indices,
    targets: Indices,
    parameters: Lanes,
    factors: Lanes,
) -> None:
    for group in e.range(0, parameters.shape[0]):
        values, storage = parameters.row(group), factors.row(group)
        used = Variable(e.integer(0))
        for index in e.range(0, steps.shape[0]):
            step = steps.row(index)
            for slot in e.range(step[0], step[1], 4):
                for i in range(4):
                    storage[slot + i] = 0.0
            for term in e.range(step[2], step[3]):
                entry = storage.at_double(places[2 * term])
                entry[0] = e.fma(weights[term], values.at_double(places[2 * term + 1])[0], entry[0])
            for s in e.range(step[4], step[5]):
                front = fronts + 4 * s
                n = front[2] - front[1]
                _eliminate(e, storage, front, targets + used)
                used.set(used + n * (n - 1) // 2)


@kernel
def factorize(*arguments: Any) -> None:
    """Run a `Schedule` on parameters (groups, n, LANES), into factors (groups, size, LANES)."""
    _factorize(arguments)
