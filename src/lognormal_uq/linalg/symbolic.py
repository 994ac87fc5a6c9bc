"""Symbolic analysis: the elimination order, the supernodes and their rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pymetis
from scipy import sparse

from ..core.arrays import IntArray
from ..core.jit import inline, kernel
from .laplacian import Laplacian

MAX_COLUMNS = 66
"""Wider supernodes are split, so that a few of their rows fit in the first-level cache."""


@dataclass(frozen=True)
class Supernodes:
    """Runs of columns with one pattern, children before parents.

    Supernode s has the columns first[s]:first[s + 1] and the rows rows[start[s]:start[s + 1]]: its
    own, then later ones, then the ground if it is connected to it, then the load. The parent of a
    root is the number of supernodes.
    """

    position: IntArray
    """Where each unknown, the ground and the load come in the elimination."""
    first: IntArray
    parent: IntArray
    start: IntArray
    rows: IntArray

    @property
    def owner(self) -> IntArray:
        """The supernode of each position."""
        return _owners(self.first)


@dataclass(frozen=True)
class Ordering:
    """A fill-reducing order, with its elimination tree and the entries below each pivot."""

    position: IntArray
    parent: IntArray
    counts: IntArray

    @property
    def multiplications(self) -> float:
        """The multiply-adds of a Cholesky factorisation in this order."""
        below = self.counts[: len(self.parent)] - 1.0
        return float(below @ (below + 1)) / 2


def order(laplacian: Laplacian, graph: sparse.csr_array) -> Ordering:
    """Order the unknowns by nested dissection."""
    return _dissect(laplacian, graph, nseps=1, ufactor=400, seed=0)


def improve(laplacian: Laplacian, graph: sparse.csr_array, ordering: Ordering) -> Ordering:
    """Try other seeds, which save a tenth of the work, where a thousand samples repay that."""
    tries = 3 * (ordering.multiplications > 2000 * laplacian.n and laplacian.n < 100_000)
    others = (
        _dissect(laplacian, graph, nseps=4, ufactor=400 - 100 * i, seed=i) for i in range(tries)
    )
    return min([ordering, *others], key=lambda other: other.multiplications)


def _dissect(laplacian: Laplacian, graph: sparse.csr_array, **options: int) -> Ordering:
    n = laplacian.n
    position = np.arange(n + 2)
    if graph.nnz:
        adjacency = pymetis.CSRAdjacency(graph.indptr.astype(int), graph.indices.astype(int))
        position[:n] = pymetis.nested_dissection(adjacency, options=pymetis.Options(**options))[1]
    parent, counts = np.full(n, -1), np.zeros(n, dtype=int)
    lower = _lower_triangle(laplacian, position)
    _trace_rows(*lower, _owners(np.arange(n + 1)), parent, counts, np.empty(0, dtype=np.int32))
    return Ordering(position, parent, counts)


def find_supernodes(laplacian: Laplacian, ordering: Ordering) -> Supernodes:
    """Merge columns into supernodes, number them in postorder and find their rows."""
    n, parent, counts = laplacian.n, ordering.parent, ordering.counts
    top, rank = np.arange(n + 1), np.zeros(n + 1, dtype=int)
    _merge_and_rank(parent, counts, np.lexsort((-counts, parent)), top, rank)
    # Ordering a separator by its earliest neighbours keeps each descendant's targets together.
    earliest = np.arange(n)
    ends = ordering.position[laplacian.node], ordering.position[laplacian.other]
    later = np.maximum(*ends)
    np.minimum.at(earliest, later[later < n], np.minimum(*ends)[later < n])
    sequence = np.lexsort((rank[earliest], rank[top[:n]]))
    renumber = np.r_[np.argsort(sequence), n, n + 1]
    position = renumber[ordering.position]

    tops, first, width = np.unique(rank[top[sequence]], return_index=True, return_counts=True)
    pieces = -(-width // MAX_COLUMNS)
    whole, first_piece = np.repeat(np.arange(len(tops)), pieces), np.r_[0, np.cumsum(pieces)]
    piece = np.arange(len(whole)) - first_piece[whole]
    above = np.searchsorted(tops, rank[top[parent[top[sequence[first]]]]])
    first = np.r_[first[whole] + piece * width[whole] // pieces[whole], n]
    parent = np.arange(1, len(whole) + 1)
    parent[first_piece[1:] - 1] = first_piece[above]

    lower, owner = _lower_triangle(laplacian, position), _owners(first)
    heights = np.diff(first)
    _trace_rows(*lower, owner, parent, heights, np.empty(0, dtype=np.int32))
    start = np.r_[0, np.cumsum(heights)]
    rows = np.empty(start[-1], dtype=np.int32)
    rows[np.arange(n) + (start - first)[owner[:n]]] = np.arange(n)
    _trace_rows(*lower, owner, parent, start[:-1] + np.diff(first), rows)
    return Supernodes(position, first, parent, start, rows)


def _owners(first: IntArray) -> IntArray:
    return np.repeat(np.arange(len(first)), np.r_[np.diff(first), 2])


def _lower_triangle(laplacian: Laplacian, position: IntArray) -> tuple[IntArray, IntArray]:
    """Return the pattern by rows, with a full last row for the load."""
    n, ends = laplacian.n, (position[laplacian.node], position[laplacian.other])
    rows = np.r_[np.maximum(*ends), np.full(n, n + 1)]
    columns = np.r_[np.minimum(*ends), np.arange(n)]
    pattern = sparse.csr_array((np.ones(len(rows), dtype=bool), (rows, columns)), (n + 2, n))
    return pattern.indptr.astype(int), pattern.indices.astype(int)


@kernel
def _trace_rows(
    indptr: IntArray,
    indices: IntArray,
    owner: IntArray,
    parent: IntArray,
    cursor: IntArray,
    rows: IntArray,
) -> None:
    """Find the supernodes in which each row of L has entries, by climbing the elimination tree.

    Advances their `cursor`, writes the row there unless `rows` is empty, and sets parents of -1.
    """
    seen = np.empty_like(parent)
    for s in range(len(seen)):
        seen[s] = -1
    for i in range(len(indptr) - 1):
        for entry in range(indptr[i], indptr[i + 1]):
            s = owner[indices[entry]]
            while s != owner[i] and seen[s] != i:
                seen[s] = i
                if len(rows):
                    rows[cursor[s]] = i
                cursor[s] += 1
                if parent[s] < 0:
                    parent[s] = owner[i]
                s = parent[s]


@inline
def _cycles(k: int, u: int) -> float:
    """Estimate the time to eliminate k columns with u rows below them."""
    multiplications = k * u * u / 2 + k * k * u / 2 + k * k * k / 6
    return 10 + 0.5 * multiplications + 0.6 * u * u + 4.5 * k * (k + u)


@kernel
def _merge_and_rank(
    parent: IntArray, counts: IntArray, by_parent: IntArray, top: IntArray, rank: IntArray
) -> None:
    """Find each column's `top`, the last column of its supernode, and its `rank` in postorder.

    A supernode joins its parent's where the zeros that this adds cost less than the updates saved.
    """
    n = len(parent)
    width, size = np.empty_like(top), np.empty_like(top)
    for j in range(n + 1):
        width[j] = size[j] = 1
    for j in by_parent:
        p = parent[j]
        size[p] += size[j]
        if p < n:
            apart = _cycles(width[j], counts[j]) + _cycles(width[p], counts[p])
            if _cycles(width[j] + width[p], counts[p]) < apart:
                width[p] += width[j]
                top[j] = p
    free = width
    rank[n] = free[n] = n
    for j in range(n - 1, -1, -1):
        top[j] = top[top[j]]
        rank[j] = free[j] = free[parent[j]] - 1
        free[parent[j]] -= size[j]
