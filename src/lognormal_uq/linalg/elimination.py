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

_UNROLLED_ROWS = 9  # a third of all fronts or more are single columns no taller than this

Tile = list[list[Any]]


def _products(
    e: Emitter,
    left: Sequence[Numbers],
    right: Sequence[Numbers],
    k: Value | int,
    lower: bool = False,
) -> Tile:
    """Return the dot products of rows of length k; with `lower`, only those with j <= i."""
    tile = [e.sums(i + 1 if lower else len(right), right[0]) for i in range(len(left))]
    for p in e.range(0, k):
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
        scale = block[c][c] = e.sqrt(pivot) * (1.0 / pivot)
        for i in range(c + 1, len(block)):
            block[i][c] = block[i][c] * scale
            sums[i] = e.fma(sums[c] * scale, block[i][c], sums[i])
            for j in range(c + 1, i):
                block[i][j] = e.fma(block[i][c], block[j][c], block[i][j])


def _solve_row(e: Emitter, block: Tile, row: Numbers) -> list[Value]:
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
    e: Emitter, corner: Numbers, k: Value | int, rows: Any, block: Tile, sums: Sequence[Value]
) -> None:
    """Factorise the updated columns that start at `corner` and have `rows` rows from there."""
    _pivot_block(e, block, sums)
    for i, entries in enumerate(block):
        for j, entry in enumerate(entries):
            corner[k * i + j] = entry
    for row in e.range(len(block), rows):
        _solve_row(e, block, corner + row * k)


def _first_columns(e: Emitter, panel: Numbers, k: Value | int, m: Any, width: int) -> None:
    sums = e.sums(width, panel)
    for row in e.range(width, m - 1):
        for c, total in enumerate(sums):
            total.set(total + panel[row * k + c])
    block = [[panel[k * i + j] for j in range(i + 1)] for i in range(width)]
    _finish_columns(e, panel, k, m, block, sums)


def _later_columns(e: Emitter, panel: Numbers, k: Value, m: Value, first: Value) -> None:
    """Update TILE columns with those to their left, and factorise them."""
    own = [panel + (first + c) * k for c in range(TILE)]
    for i, products in enumerate(_products(e, own[1:], own[:-1], first, lower=True), start=1):
        for j, product in enumerate(products):
            own[i][first + j] = own[i][first + j] + product
    sums = e.sums(TILE, panel)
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
    e: Emitter, storage: Numbers, below: Numbers, k: Value | int, n: Any, targets: Indices
) -> None:
    """Add the product of rows i + 1 and j of `below` to its target, for all j <= i < n."""

    def add_tile(i: Value, height: int, j: Value, lower: bool) -> None:
        left = [below + (i + r + 1) * k for r in range(height)]
        right = [below + (j + c) * k for c in range(height if lower else TILE)]
        for r, products in enumerate(_products(e, left, right, k, lower)):
            places = targets + ((i + r) * (i + r + 1) // 2 + j)
            for c, product in enumerate(products):
                target = storage.scaled(places[c])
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


def _update_alone(
    e: Emitter, storage: Numbers, below: Numbers, k: Value, n: Value, targets: Indices
) -> None:
    """`_update` for one sample, with a run of targets in the lanes and scratch at the end."""
    run, height = 3 * LANES, 4
    width = (n + run - 1) // run * run
    packed = storage + (storage.shape[0] - (k + height) * width)
    results = packed + k * width
    for j in e.range(0, width):
        row, column = below + e.min(j, n) * k, packed + (j // run * run * k + j % run)
        for p in e.range(0, k):
            column[p * run] = row[p]
    for i in e.range(0, n, height):
        rows = [below + e.min(i + r + 1, n) * k for r in range(height)]
        for j in e.range(0, e.min(i + height, n), run):
            tile, columns = [e.sums(3) for _ in rows], (packed + j * k).as_lanes()
            for p in e.range(0, k):
                b = [columns[3 * p + c] for c in range(3)]
                for sums, row in zip(tile, rows, strict=True):
                    a = row[p]
                    for total, b_c in zip(sums, b, strict=True):
                        total.add_product(a, b_c)
            for r, sums in enumerate(tile):
                for c, total in enumerate(sums):
                    (results + (r * width + j)).as_lanes()[c] = total
        for r in e.range(i, e.min(i + height, n)):
            places, products = targets + r * (r + 1) // 2, results + (r - i) * width
            for j in e.range(0, r + 1):
                target = storage.scaled(places[j])
                target[0] = target[0] + products[j]


def _eliminate(e: Emitter, storage: Numbers, front: Indices, targets: Indices) -> None:
    panel, k, m = storage + front[0], front[1], front[2]

    def narrow(width: int, rows: Any) -> None:
        _first_columns(e, panel, width, rows, width)
        _update(e, storage, panel + width * width, width, rows - width - 1, targets)

    for width in e.cases(e.min(k, TILE + 1), range(1, TILE + 2)):
        if width == 1:
            for rows in e.cases(e.min(m, _UNROLLED_ROWS + 1), range(2, _UNROLLED_ROWS + 2)):
                narrow(1, rows if rows <= _UNROLLED_ROWS else m)
        elif width <= TILE:
            narrow(width, m)
        else:
            odd, n = (k - 1) % TILE + 1, m - k - 1
            for columns in e.cases(odd, range(1, TILE + 1)):
                _first_columns(e, panel, k, m, columns)
            for first in e.range(odd, k, TILE):
                _later_columns(e, panel, k, m, first)
            large = 0 if isinstance(storage, Lanes) else e.min(k * n // 400, 1)
            for update in e.cases(large, (0, 1)):
                (_update, _update_alone)[update](e, storage, panel + k * k, k, n, targets)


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
        values, storage = parameters.row(group), factors
        if isinstance(factors, Lanes):
            storage = factors.row(group)
        used = Variable(e.integer(0))
        for index in e.range(0, steps.shape[0]):
            step = steps.row(index)
            for slot in e.range(step[0], step[1]):
                storage[slot] = 0.0
            for term in e.range(step[2], step[3]):
                entry = storage.scaled(places[2 * term])
                value = values.scaled(places[2 * term + 1])
                value = value if isinstance(storage, Lanes) else value.as_numbers()
                entry[0] = e.fma(weights[term], value[0], entry[0])
            for s in e.range(step[4], step[5]):
                front = fronts + 4 * s
                n = front[2] - front[1]
                _eliminate(e, storage, front, targets + used)
                used.set(used + n * (n - 1) // 2)


@kernel
def factorize(*arguments: Any) -> None:
    """Assemble and factorise for parameters (groups, n, LANES), into factors (groups, size, LANES).

    Each step clears a range of the storage, adds a range of terms and eliminates a range of fronts.
    A front is (offset, k, m, first row). Flat factors take the first sample alone, faster, and give
    the same bits.
    """
    _factorize(arguments)
