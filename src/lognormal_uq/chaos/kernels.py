"""Sweeps over a `Tree`, with one sample in each of W lanes.

The tables h, dh and bar hold W numbers for each factor f = (j, k): H_k(y_j), its derivative, and
the expansion's derivative with respect to h[f]. A sweep costs O(terms) and forms no basis matrix.
"""

from __future__ import annotations

import numpy as np

from ..core.arrays import Array, IntArray
from ..core.jit import inline, kernel
from ..core.simd import lane_sum, load, splat, store
from .terms import MAX_DEGREE

W = 16
VALUES, JACOBIAN, VJP, SWAPS = range(4)

_ROOT = np.sqrt(np.arange(MAX_DEGREE + 1.0))
_INVERSE_ROOT = 1 / np.maximum(_ROOT, 1)


@inline
def _workspace(modes: IntArray) -> tuple[Array, Array, Array, Array, Array]:
    """Allocate h, dh, bar, and for each depth of the tree two vectors and the open factor."""
    size = W
    for m in range(len(modes)):
        size += modes[m, 1] * W
    depth = len(modes) + 1
    h, dh, bar = np.empty(size), np.empty(size), np.empty(size)
    store(h, 0, splat(1.0, W))
    store(dh, 0, splat(0.0, W))
    return h, dh, bar, np.empty(2 * W * depth), np.empty(depth)


@kernel
def _tabulate(modes: IntArray, y: Array, at: int, h: Array) -> None:
    """Fill h from the lanes of y_j at y[at + j W]."""
    f = W
    for m in range(len(modes)):
        x = load(y, at + modes[m, 0] * W, W)
        before, now = splat(1.0, W), x
        store(h, f, x)
        for k in range(2, modes[m, 1] + 1):
            before, now = now, (x * now - before * _ROOT[k - 1]) * _INVERSE_ROOT[k]
            store(h, f + (k - 1) * W, now)
        f += modes[m, 1] * W


@kernel
def _differentiate(modes: IntArray, h: Array, dh: Array, squared: bool) -> None:
    """Fill dh by H_k' = sqrt(k) H_(k-1); then square both tables if asked."""
    f = W
    for m in range(len(modes)):
        before = splat(1.0, W)
        for k in range(1, modes[m, 1] + 1):
            slope, before = before * _ROOT[k], load(h, f, W)
            if squared:
                slope = slope * slope
                store(h, f, before * before)
            store(dh, f, slope)
            f += W


@inline
def _clear(bar: Array) -> None:
    for f in range(0, len(bar), W):
        store(bar, f, splat(0.0, W))


@kernel
def _sweep(
    nodes: IntArray,
    entries: IntArray,
    c: Array,
    q: int,
    h: Array,
    bar: Array,
    stack: Array,
    path: Array,
    reverse: bool,
) -> int:
    """Sum the tree whose root is node q into stack[W:2W], and return the next root.

    With `reverse`, add stack[:W] times the sum's derivative to bar. Each depth of the stack holds
    the product of the factors down to its node, and the sum of the terms below that node.
    """
    top = -1
    while True:
        depth = nodes[q, 0]
        while top >= depth and top > 0:
            f, at = int(path[top]), 2 * W * top
            below = load(stack, at + W, W)
            store(stack, at - W, load(stack, at - W, W) + load(h, f, W) * below)
            if reverse:
                store(bar, f, load(bar, f, W) + load(stack, at - 2 * W, W) * below)
            top -= 1
        if depth == 0 and top == 0:
            return q
        top, at = depth, 2 * W * depth
        path[depth] = nodes[q, 1] * W
        total = splat(0.0, W)
        first, end = np.uint64(nodes[q, 2]), np.uint64(nodes[q + 1, 2])
        if reverse:
            if depth > 0:
                store(stack, at, load(stack, at - 2 * W, W) * load(h, nodes[q, 1] * W, W))
            above = load(stack, at, W)
            for e in range(first, end):
                f, weight = entries[e] * W, splat(c[e], W)
                total += load(h, f, W) * weight
                store(bar, f, load(bar, f, W) + above * weight)
        else:
            for e in range(first, end):
                total += load(h, entries[e] * W, W) * c[e]
        store(stack, at + W, total)
        q += 1


@kernel
def _contract(modes: IntArray, bar: Array, dh: Array, out: Array, at: int) -> None:
    """Write sum_k bar[j, k] dh[j, k] to out[at + j W] for each mode j in use."""
    f = W
    for m in range(len(modes)):
        total = splat(0.0, W)
        for _ in range(modes[m, 1]):
            total += load(bar, f, W) * load(dh, f, W)
            f += W
        store(out, at + modes[m, 0] * W, total)


@kernel
def _gather(y: Array, start: int, dim: int, lanes: int, block: Array) -> bool:
    """Transpose `lanes` rows of the flat array y into the block; return whether all are finite."""
    for lane in range(W):
        row = (start + min(lane, lanes - 1)) * dim
        for j in range(dim if lane < lanes else 0):
            block[np.uint64(j * W + lane)] = y[np.uint64(row + j)]
    check = splat(0.0, W)
    for j in range(dim):
        check += load(block, j * W, W) * 0.0
    return lane_sum(check) == 0


@kernel
def evaluate(
    modes: IntArray,
    nodes: IntArray,
    entries: IntArray,
    c: Array,
    y: Array,
    other: Array,
    task: int,
    values: Array,
    slopes: Array,
) -> bool:
    """Fill values (n, r) from the flattened y (n, dim); return False if y is not finite.

    slopes (n, r or 1, dim) must be zero. It receives the Jacobian; or its product with the weights
    `other` (n, r); or, for SWAPS, the change when y_j alone is replaced by `other` (n, dim).
    """
    n, r = values.shape
    dim = slopes.shape[2]
    h, dh, bar, stack, path = _workspace(modes)
    block, out = np.empty(dim * W), np.empty(dim * W)
    _clear(block)
    for start in range(0, n, W):
        lanes = min(W, n - start)
        if not _gather(y, start, dim, lanes, block):
            return False
        _tabulate(modes, block, np.int64(0), h)
        if task == SWAPS:  # the expansion is linear in the factors of any one mode
            _gather(other, start, dim, lanes, block)
            _tabulate(modes, block, np.int64(0), dh)
            for f in range(W, len(h), W):
                store(dh, f, load(dh, f, W) - load(h, f, W))
        elif task != VALUES:
            _differentiate(modes, h, dh, task < 0)
        q = np.int64(0)
        for k in range(r):
            store(stack, 0, splat(1.0, W))
            if task == VJP:
                for lane in range(lanes):
                    stack[lane] = other[(start + lane) * r + k]
            if task != VALUES and (task != VJP or k == 0):
                _clear(bar)
            q = _sweep(nodes, entries, c, q, h, bar, stack, path, task != VALUES)
            for lane in range(lanes):
                values[start + lane, k] = stack[W + lane]
            if task != VALUES and (task != VJP or k == r - 1):
                _contract(modes, bar, dh, out, np.int64(0))
                row = np.uint64(0 if task == VJP else k)
                for lane in range(lanes):
                    for m in range(len(modes)):
                        j = np.uint64(modes[m, 0])
                        slopes[np.uint64(start + lane), row, j] = out[
                            j * np.uint64(W) + np.uint64(lane)
                        ]
    return True


@kernel
def forward(
    modes: IntArray,
    nodes: IntArray,
    entries: IntArray,
    c: Array,
    y: Array,
    dim: int,
    rows: int,
    squared: bool,
    out: Array,
) -> None:
    """Write A c to out, where A holds the basis values and, if rows > 1, their gradients.

    y is a flattened (blocks, dim, W) and out a flattened (blocks, rows, W) of zeros. With `squared`
    every entry of A is squared.
    """
    h, dh, bar, stack, path = _workspace(modes)
    store(stack, 0, splat(1.0, W))
    for block in range(len(y) // (dim * W)):
        _tabulate(modes, y, block * dim * W, h)
        _differentiate(modes, h, dh, squared)
        _clear(bar)
        _sweep(nodes, entries, c, np.int64(0), h, bar, stack, path, rows > 1)
        store(out, block * rows * W, load(stack, W, W))
        if rows > 1:
            _contract(modes, bar, dh, out, (block * rows + 1) * W)


@kernel
def transpose(
    modes: IntArray,
    nodes: IntArray,
    entries: IntArray,
    v: Array,
    y: Array,
    dim: int,
    rows: int,
    squared: bool,
    out: Array,
) -> None:
    """Add A^T v to out, with the layouts of `forward`.

    Each depth of the stack holds a node's product B and v_0 B + sum_j v_j dB/dy_j.
    """
    h, dh, _, stack, _ = _workspace(modes)
    store(stack, 0, splat(1.0, W))
    for block in range(len(y) // (dim * W)):
        _tabulate(modes, y, block * dim * W, h)
        _differentiate(modes, h, dh, squared)
        f = W
        for m in range(len(modes)):
            along = splat(0.0, W)
            if rows > 1:
                along = load(v, (block * rows + 1 + modes[m, 0]) * W, W)
            for _k in range(modes[m, 1]):
                store(dh, f, load(dh, f, W) * along)
                f += W
        store(stack, W, load(v, block * rows * W, W))
        for q in range(len(nodes) - 1):
            at, f = 2 * W * nodes[q, 0], nodes[q, 1] * W
            if at > 0:
                above, factor = load(stack, at - 2 * W, W), load(h, f, W)
                store(stack, at, above * factor)
                store(stack, at + W, load(stack, at - W, W) * factor + above * load(dh, f, W))
            product, tangent = load(stack, at, W), load(stack, at + W, W)
            for e in range(np.uint64(nodes[q, 2]), np.uint64(nodes[q + 1, 2])):
                f = entries[e] * W
                out[e] += lane_sum(tangent * load(h, f, W) + product * load(dh, f, W))


@kernel
def basis(modes: IntArray, rows: IntArray, y: Array, dim: int, scale: Array, out: Array) -> None:
    """Write scale_i H_nu(y_i) to out (n_terms, n), for the terms whose `Factors` are given."""
    h, _, _, _, _ = _workspace(modes)
    n = out.shape[1]
    for block in range(n // W):
        _tabulate(modes, y, block * dim * W, h)
        for t in range(len(rows)):
            product = load(scale, block * W, W)
            for s in range(rows.shape[1]):
                product *= load(h, rows[t, s] * W, W)
            store(out, t * n + block * W, product)
