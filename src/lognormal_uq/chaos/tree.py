"""An expansion in Horner form: each term is a node of a tree times one more factor."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..core.arrays import IntArray
from .terms import Terms, degrees_of, modes_of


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
    rows = np.ascontiguousarray(before[modes] + degrees)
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


def build_tree(terms: Terms, outputs: IntArray | int = 0) -> tuple[Tree, IntArray]:
    """Return the tree of these (term, output) pairs, and the pair at each of its entries.

    Factors are taken by increasing mode, so the many minor modes become leaves, which cost one
    multiply-add each.
    """
    modes, rows = factors_of(terms)
    n_terms, width = rows.shape
    last = np.arange(n_terms), np.maximum(np.count_nonzero(rows, axis=1) - 1, 0)
    entries = rows[last]
    rows[last] = 0
    path = np.empty((n_terms, width), np.int32)
    path[:, 0], path[:, 1:] = outputs, rows[:, :-1]
    # Big-endian bytes sort as the numbers do, and one sort of strings beats one for each column.
    words = np.column_stack([path, entries]).astype(">u4")
    order = np.argsort(words.view(f"S{4 * width + 4}").ravel(), kind="stable")
    path = path[order]
    opens = np.ones(path.shape, bool)
    opens[1:] = np.logical_or.accumulate(path[1:] != path[:-1], axis=1)
    opens[:, 1:] &= path[:, 1:] > 0
    first, depth = np.nonzero(opens)
    nodes = np.zeros((len(first) + 1, 3), np.int32)
    nodes[:-1, 0], nodes[:-1, 1], nodes[:-1, 2] = depth, path[first, depth], first
    nodes[-1, 2] = n_terms
    return Tree(modes, nodes, entries[order]), order
