"""The batched Cholesky solver, and the schedule that it follows for every sample.

Every address is worked out once. Small subtrees form chunks that are cleared, assembled and
eliminated inside the first-level cache. Only the chunks that the wanted unknowns depend on are
kept; the others share a stack, so that reading a few values needs little memory.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from ..core.arrays import Array, IntArray
from ..core.jit import kernel
from ..core.memory import TooLargeError, require_memory
from .elimination import factorize
from .lanes import LANES
from .laplacian import Laplacian, Solve
from .substitution import substitute
from .symbolic import Supernodes

_REMEDY = 'use method="multigrid" or a coarser mesh'

_CHUNK = 4096 // LANES
_SPARE = 2  # vectors at the start of the storage, for the product of the ground and the load


class Cholesky:
    """A `Solver` that finds at least the unknowns `wanted`.

    Further loads must be zero outside the unknowns `loaded`. None means all of them.
    """

    def __init__(
        self,
        laplacian: Laplacian,
        tree: Supernodes,
        wanted: IntArray | None = None,
        loaded: IntArray | None = None,
    ) -> None:
        self._n, self._rows = laplacian.n, tree.rows
        k, m, owner = np.diff(tree.first), np.diff(tree.start), tree.owner
        marks = np.zeros((len(k) + 1, 4), dtype=int)
        marks[:-1, 0] = k * m
        for mark, nodes in ((1, wanted), (2, loaded)):
            marks[slice(None) if nodes is None else owner[tree.position[nodes]], mark] = 1
        _sum_subtrees(tree.parent, marks)
        subtree, is_wanted, is_loaded, height = marks[:-1].T

        is_top = (subtree > _CHUNK) | (np.r_[subtree, _CHUNK + 1][tree.parent] > _CHUNK)
        chunk = np.cumsum(is_top) - is_top
        # Like fronts follow each other, which the processor predicts and overlaps.
        sequence = np.lexsort((m, k, height, chunk))
        bounds = np.r_[0, np.flatnonzero(is_top) + 1]
        filled = np.r_[0, np.cumsum((k * m)[sequence])]
        sizes = np.diff(filled[bounds])
        chunk_parent = np.r_[chunk, len(sizes)][tree.parent[is_top]]
        base, opened = _allocate(chunk_parent, sizes, is_wanted[is_top] > 0)
        # One sample alone needs a lane's share of this, and scratch for its tallest update.
        scratch = ((k + 4) * (m + 3 * LANES)).max(initial=0) // (LANES - 1) + 1
        self.size = int(max((base + sizes).max(initial=_SPARE), scratch))
        offset = np.empty_like(k)
        offset[sequence] = filled[:-1] + (base - filled[bounds[:-1]])[chunk]

        fronts = np.column_stack([offset, k, m, tree.start[:-1]]).astype(np.uint32)[sequence]
        self._fronts = fronts
        self._wanted = fronts[is_wanted[sequence] > 0]
        self._loaded = fronts[is_loaded[sequence] > 0]
        n_targets = int((m - k) @ (m - k - 1)) // 2
        needed = 4 * n_targets + 8 * LANES * self.size
        require_memory(needed, f"Factorising {self._n:,} unknowns", _REMEDY)
        if LANES * self.size >= 2**32:
            raise TooLargeError(f"A factor has {self.size:,} entries, more than fit; {_REMEDY}.")
        self._targets = np.empty(n_targets, dtype=np.uint32)
        places = np.empty(m.max(initial=0), dtype=int)
        arrays = tree.first, tree.start, tree.rows, owner, offset
        _find_targets(sequence, *arrays, places, self._targets)

        ends = tree.position[laplacian.node], tree.position[laplacian.other]
        row, column = np.maximum(*ends), np.minimum(*ends)
        s = owner[column]
        keys = np.repeat(np.arange(len(k)), m) * (self._n + 2) + tree.rows
        local = np.searchsorted(keys, s * (self._n + 2) + row) - tree.start[s]
        slot = offset[s] + local * k[s] + column - tree.first[s]
        terms = np.lexsort((laplacian.parameter, chunk[s]))
        pairs = np.column_stack([slot, laplacian.parameter])[terms]
        self._places, self._weights = (LANES * pairs).astype(np.uint32), laplacian.weight[terms]
        term_bounds = np.searchsorted(chunk[s][terms], np.arange(len(sizes) + 1))

        steps = np.zeros((2, len(sizes), 6), dtype=np.uint32)
        steps[0, :, :4] = np.column_stack([base, base + sizes, term_bounds[:-1], term_bounds[1:]])
        steps[1, :, 4:] = np.column_stack([bounds[:-1], bounds[1:]])
        times = np.r_[opened, np.arange(len(sizes))]
        self._steps = steps.reshape(-1, 6)[np.argsort(times, kind="stable")]

    def factorize(self, parameters: Array, workspace: Array, x: Array, samples: int) -> Solve:
        factors = workspace if samples > 1 else workspace.reshape(-1)
        plan = self._steps, self._places, self._weights, self._fronts, self._targets
        factorize(*plan, parameters, factors)
        x[:, : self._n] = 0.0
        substitute(self._loaded[:0], self._wanted, self._rows, self._n, 1, factors, x)
        return partial(substitute, self._loaded, self._wanted, self._rows, self._n, 0, factors)


def _allocate(parent: IntArray, sizes: IntArray, kept: np.ndarray) -> tuple[IntArray, IntArray]:
    """Return where each chunk is stored, and before which chunk's elimination it is opened."""
    parents, first = parent.tolist(), list(range(len(parent) + 1))
    for chunk, above in enumerate(parents):
        first[above] = min(first[above], first[chunk])
    stacked = [*np.where(kept, 0, sizes).tolist(), 0]
    for chunk in reversed(range(len(parents))):
        stacked[chunk] += stacked[parents[chunk]]
    ends = np.where(kept, max(stacked) + np.cumsum(sizes * kept), stacked[:-1])
    return _SPARE + ends - sizes, np.array(first[:-1], dtype=int)


@kernel
def _sum_subtrees(parent: IntArray, marks: IntArray) -> None:
    """Sum the first three columns of `marks` over each subtree; put its height in the fourth."""
    for s in range(len(parent)):
        for column in range(3):
            marks[parent[s], column] += marks[s, column]
        if marks[parent[s], 3] <= marks[s, 3]:
            marks[parent[s], 3] = marks[s, 3] + 1


@kernel
def _find_targets(
    sequence: IntArray,
    first: IntArray,
    start: IntArray,
    rows: IntArray,
    owner: IntArray,
    offset: IntArray,
    places: IntArray,
    targets: IntArray,
) -> None:
    """List, in doubles, where the product of each pair of rows i > j of each front is added."""
    used = 0
    for s in sequence:
        below = start[s] + first[s + 1] - first[s]
        u = start[s + 1] - below
        t = -1
        for j in range(u - 1):
            column = rows[below + j]
            if owner[column] == len(offset):
                targets[used + u * (u - 1) // 2 - 1] = 0
                break
            if owner[column] != t:
                t, local = owner[column], 0
                for i in range(j + 1, u):
                    while rows[start[t] + local] != rows[below + i]:
                        local += 1
                    places[i] = offset[t] + local * (first[t + 1] - first[t]) - first[t]
            for i in range(j + 1, u):
                targets[used + i * (i - 1) // 2 + j] = LANES * (places[i] + column)
        used += u * (u - 1) // 2
