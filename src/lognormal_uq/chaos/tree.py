"""An expansion in Horner form: each term is a node of a tree times one more factor."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..core.arrays import IntArray
from ..core.jit import kernel
from .terms import Terms, degrees_of, modes_of, unit_key


class Factors(NamedTuple):
    """The rows of a table of H_k(y_j): row 0 is 1, then k = 1..degree for each mode in use."""

    modes: IntArray
    """(mode, highest degree) for each mode in use."""
    rows: IntArray
    """The row of each factor of each term."""


def factors_of(terms: Terms) -> Factors:
    """Number the univariate factors that the terms need."""
    modes, degrees = modes_of(terms), degrees_of(terms)
    highest = np.zeros(modes.max(initial=0) + 1, np.int32)
    np.maximum.at(highest, modes.ravel(), degrees.ravel())
    before = (highest.cumsum() - highest).astype(np.int32)
    used = np.flatnonzero(highest)
    rows = np.ascontiguousarray(before.take(modes) + degrees)
    return Factors(np.column_stack([used, highest[used]]).astype(np.int32), rows)


class Tree(NamedTuple):
    """One tree for each output, in the arrays that the kernels read."""

    modes: IntArray
    """As in `Factors`."""
    nodes: IntArray
    """(depth, factor, first entry) in depth-first order, then an end mark. A root's factor is its
    output."""
    entries: IntArray
    """The last factor of each term."""


def build_tree(terms: Terms, outputs: IntArray | None = None) -> tuple[Tree, IntArray]:
    """Return the tree of these (term, output) pairs, and the pair at each of its entries.

    Every output from 0 up must occur. Factors are taken by increasing mode, so the many minor modes
    become leaves, which cost one multiply-add each.
    """
    modes, rows = factors_of(terms)
    n = len(terms)
    owners = np.zeros(n, np.int32) if outputs is None else outputs.astype(np.int32)
    roots = int(owners.max()) + 1
    most = roots + np.count_nonzero(rows[:, 1:])
    links, nodes = np.zeros((most, 6), np.int32), np.zeros((most + 1, 3), np.int32)
    entries, order = np.empty(n, np.int32), np.empty(n, np.intp)
    slots = np.zeros(1 << int(most).bit_length() + 1, np.int32)
    n_nodes = _grow(rows, owners, roots, slots, links, nodes, entries, order)
    return Tree(modes, nodes[: n_nodes + 1], entries), order


_PARENT, _FACTOR, _CHILD, _SIBLING, _COUNT, _DEPTH = range(6)


@kernel
def _grow(
    rows: IntArray,
    owners: IntArray,
    roots: int,
    slots: IntArray,
    links: IntArray,
    nodes: IntArray,
    entries: IntArray,
    order: IntArray,
) -> int:
    """Insert the terms in a trie that is hashed by (parent, factor), then list it depth first."""
    mask, n_nodes = np.uint64(len(slots) - 1), roots
    for t in range(len(rows)):
        q, s = owners[t], 0
        while s + 1 < rows.shape[1] and rows[t, s + 1] > 0:
            f = rows[t, s]
            slot = unit_key((np.int64(q) << 32) + f) & mask
            while slots[slot] and (
                links[slots[slot], _PARENT] != q or links[slots[slot], _FACTOR] != f
            ):
                slot = (slot + np.uint64(1)) & mask
            if not slots[slot]:
                new, n_nodes = n_nodes, n_nodes + 1
                links[new, _PARENT], links[new, _FACTOR], links[new, _DEPTH] = q, f, s + 1
                links[new, _SIBLING], links[q, _CHILD], slots[slot] = links[q, _CHILD], new, new
            q, s = slots[slot], s + 1
        owners[t], rows[t, 0] = q, rows[t, s]
        links[q, _COUNT] += 1
    listed = start = 0
    for root in range(roots):
        q, links[root, _FACTOR] = root, root
        while True:
            nodes[listed, 0], nodes[listed, 1] = links[q, _DEPTH], links[q, _FACTOR]
            nodes[listed, 2], start, listed = start, start + links[q, _COUNT], listed + 1
            links[q, _COUNT] = nodes[listed - 1, 2]
            if links[q, _CHILD]:
                q = links[q, _CHILD]
                continue
            while q != root and not links[q, _SIBLING]:
                q = links[q, _PARENT]
            if q == root:
                break
            q = links[q, _SIBLING]
    nodes[listed, 2] = start
    for t in range(len(rows)):
        e = links[owners[t], _COUNT]
        entries[e], order[e], links[owners[t], _COUNT] = rows[t, 0], t, e + 1
    return listed
