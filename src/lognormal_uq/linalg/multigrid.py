"""Conjugate gradients with algebraic multigrid, for patterns whose factors are too costly.

PyAMG's smoothed aggregation builds the prolongations once, for the mean parameters. Each sample
then needs only its coarse matrices, which have one pattern, so that samples share SIMD lanes.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from ..core.arrays import Array, IntArray
from ..core.memory import require_memory
from .cycles import coarsen, iterate, storage_size
from .lanes import LANES, empty_lanes
from .laplacian import Laplacian, Solve, Solver
from .transposes import as_lanes

_PATIENCE, _MOST_ITERATIONS = 150, 3000


class Multigrid:
    """A `Solver` whose coarse levels suit the parameters `mean`.

    A sample that is too unlike them is solved again by `rescue(its parameters)`, if there is one.
    """

    def __init__(
        self,
        laplacian: Laplacian,
        position: IntArray,
        mean: Array,
        rescue: Callable[[Array], Solver] | None = None,
    ) -> None:
        n = self._n = laplacian.n
        self._rescue, self._limit = rescue, _MOST_ITERATIONS if rescue is None else _PATIENCE
        require_memory(150 * len(laplacian.weight), f"Coarsening {n:,} unknowns", "use fewer cells")
        order = reverse_cuthill_mckee(laplacian.graph(), symmetric_mode=True)
        triangle, terms = _assembly(laplacian, order, len(mean))
        leaks, _, entries = np.split(terms @ mean, [n, 2 * n])
        links = sparse.csr_array((entries, triangle.indices, triangle.indptr))
        links = links + links.T
        prolongations = _aggregate(sparse.diags_array(leaks + links.sum(axis=1)).tocsr() - links)

        levels = np.cumsum([0, n, *(p.shape[1] for p in prolongations)])
        triangles, halves, fulls = [triangle], [], []
        for p in map(abs, prolongations):
            halves.append(p.T.tocsr() @ triangles[-1])
            fulls.append((halves[-1] @ p).astype(bool))
            triangles.append(sparse.tril(fulls[-1] + fulls[-1].T, format="csr"))
        matrix, full = _placed(triangles, levels, 0, 0), _placed(fulls, levels, 1, 1).tocoo()
        prolongation = _placed(prolongations, levels, 0, 1)
        pairs = np.column_stack([full.col, _entries(matrix, full.row, full.col)])
        terms.resize(2 * n + matrix.nnz, len(mean))

        self.entries = matrix.nnz + prolongation.nnz
        self.size = storage_size(n, int(levels[-1]), matrix.nnz)
        self._slots = position[order].astype(np.uint32)
        self._cycle = levels.astype(np.uint32), *_rows(matrix)[:2], *_rows(prolongation.T.tocsr())
        self._products = (
            *_rows(prolongation),
            *_rows(_placed(halves, levels, 1, 0))[:2],
            np.searchsorted(full.row, np.arange(levels[-1] + 1)).astype(np.uint32),
            pairs.astype(np.uint32),
            *_rows(terms),
        )

    def iterations(self, parameters: Array) -> float:
        """Return the iterations that these parameters take for a random load, or infinity."""
        lanes, storage = as_lanes(parameters[None]), np.empty(self.size)
        load = as_lanes(np.random.default_rng(0).random((1, self._n + 2)))
        coarsen(*self._cycle, *self._products, lanes, storage)
        iterate(*self._cycle, self._slots, self._limit, 0, storage, load[:, None, :, None])
        return float(np.nan_to_num(load[0, -1, 0], nan=np.inf))

    def factorize(self, parameters: Array, workspace: Array, x: Array, samples: int) -> Solve:
        storage = workspace if samples > 1 else workspace.reshape(-1)
        coarsen(*self._cycle, *self._products, parameters, storage)
        self._solve(parameters, storage, samples, 1, x)
        return partial(self._solve, parameters, storage, samples, 0)

    def _solve(
        self, parameters: Array, storage: Array, samples: int, own_load: int, x: Array
    ) -> None:
        n, blocks = self._n, x if x.ndim == 5 else x[:, None, :, None]
        iterate(*self._cycle, self._slots, self._limit, own_load, storage, blocks)
        failed = np.isnan(blocks[:, :, n + 1])
        blocks[:, :, n + 1] = 0.0
        for sample in np.flatnonzero(failed.any(axis=(1, 2)).ravel()[:samples]):
            group, lane = divmod(sample, LANES)
            own, again = parameters[group, :, lane], np.full((1, *x.shape[1:]), np.nan)
            if self._rescue is not None and ((own > 0) & (own < np.inf)).all():
                solver, solution = self._rescue(own), np.zeros((1, n + 2, LANES))
                solve = solver.factorize(
                    as_lanes(own[None]), empty_lanes(1, solver.size), solution, 1
                )
                if own_load:
                    again[:, : n + 2] = solution
                else:
                    again[...] = x[group, ..., lane, None]
                    solve(again)
            found = again.reshape(blocks.shape[1:])[:, :n, :, 0]
            np.copyto(blocks[group, :, :n, :, lane], found, where=failed[group, :, None, :, lane])


def _assembly(
    laplacian: Laplacian, order: IntArray, n_parameters: int
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Return the lower triangle's pattern, and the map from parameters to leaks, loads and entries.

    The entries are the conductances, and zero on the diagonal.
    """
    n, weight = laplacian.n, laplacian.weight
    number = np.r_[np.argsort(order), n, n + 1].astype(np.int32)
    i, j = number[laplacian.node], number[laplacian.other]
    inner, own = j < n, np.arange(n, dtype=np.int32)
    ends = np.r_[np.maximum(i, j)[inner], own], np.r_[np.minimum(i, j)[inner], own]
    triangle = sparse.csr_array((np.ones(len(ends[0]), dtype=bool), ends), (n, n))
    slot = i + (j - n) * n
    slot[inner] = 2 * n + _entries(triangle, i[inner], j[inner])
    shape = 2 * n + triangle.nnz, n_parameters
    return triangle, sparse.csr_array((weight, (slot, laplacian.parameter)), shape)


def _entries(triangle: sparse.csr_array, i: IntArray, j: IntArray) -> IntArray:
    """Return where a lower triangle stores each (i, j), or (j, i)."""
    numbered = sparse.csr_array((np.arange(triangle.nnz), triangle.indices, triangle.indptr))
    return numbered[np.maximum(i, j), np.minimum(i, j)] if len(i) else np.zeros(0, dtype=int)


def _aggregate(matrix: sparse.csr_array) -> list[sparse.csr_array]:
    """Return the prolongation to each level but the coarsest."""
    import pyamg

    matrix.indices, matrix.indptr = sparse.safely_cast_index_arrays(matrix)
    hierarchy = pyamg.smoothed_aggregation_solver(
        sparse.csr_matrix(matrix / matrix.diagonal().max()),
        # Following only strong negative couplings copes with thin layers. Local weights, unlike
        # the default, draw no random numbers.
        strength=("classical", {"theta": 0.4, "norm": "min"}),
        smooth=("jacobi", {"filter_entries": True, "weighting": "local"}),
        improve_candidates=None,
        max_levels=30,
        max_coarse=1,
    )
    prolongations = [sparse.csr_array(level.P) for level in hierarchy.levels[:-1]]
    for prolongation in prolongations:
        prolongation.eliminate_zeros()
    return [prolongation for prolongation in prolongations if prolongation.nnz]


def _placed(
    blocks: list[sparse.csr_array], levels: IntArray, down: int, right: int
) -> sparse.csr_array:
    """Return one matrix over all nodes, with block l at the levels (l + down, l + right)."""
    corner = sparse.csr_array((levels[down], levels[right]))
    matrix = sparse.block_diag([corner, *blocks], format="csr")
    matrix.resize(levels[-1], levels[-1])
    return matrix


def _rows(matrix: sparse.csr_array) -> tuple[IntArray, IntArray, Array]:
    return matrix.indptr.astype(np.uint32), matrix.indices.astype(np.uint32), matrix.data
