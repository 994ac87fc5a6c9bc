"""Conjugate gradients with algebraic multigrid, for patterns whose factors are too costly.

PyAMG's smoothed aggregation builds the prolongations once, for the mean parameters. Each sample
then needs only its coarse matrices. A sample too unlike the mean gets prolongations of its own.
"""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy import sparse

from ..core.arrays import Array, IntArray
from ..core.jit import kernel
from .lanes import LANES
from .laplacian import Laplacian, Solve

TOLERANCE = 1e-12
"""The relative error in the energy norm at which the iteration stops."""

_PATIENCE, _MOST_ITERATIONS = 150, 3000

Transfers = list[tuple[sparse.csr_array, sparse.csr_array]]


class Multigrid:
    """A `Solver` that takes one sample at a time."""

    size, together = 0, 1

    def __init__(self, laplacian: Laplacian, position: IntArray, mean: Array) -> None:
        n = laplacian.n
        self._position = position[:n]
        keys = laplacian.node.astype(int) * (n + 2) + laplacian.other
        keys, link = np.unique(keys, return_inverse=True)
        self._to_links = _matrix(laplacian.weight, link, laplacian.parameter, len(keys), len(mean))
        i, j = np.divmod(keys, n + 2)
        inner, leaks, loads = map(np.flatnonzero, (j < n, j <= n, j > n))
        self._to_load = _matrix(np.ones(len(loads)), i[loads], loads, n, len(keys))
        rows = np.r_[i[inner], j[inner], j[inner], i[leaks]]
        columns = np.r_[j[inner], i[inner], j[inner], i[leaks]]
        entries, entry = np.unique(rows * n + columns, return_inverse=True)
        signs, links = np.where(rows == columns, 1.0, -1.0), np.r_[inner, inner, inner, leaks]
        self._to_entries = _matrix(signs, entry, links, len(entries), len(keys))
        self._pattern = _matrix(np.ones(len(entries)), *np.divmod(entries, n), n, n)
        self._transfers = _aggregate(self._assemble(mean)[0])

    def _assemble(self, parameters: Array) -> tuple[sparse.csr_array, Array]:
        links = self._to_links @ parameters
        parts = self._to_entries @ links, self._pattern.indices, self._pattern.indptr
        return sparse.csr_array(parts, self._pattern.shape), self._to_load @ links

    def work(self, parameters: Array) -> tuple[float, float]:
        """Return the matrix entries that one sample visits to set up, and then to solve once."""
        cycle = _Cycle(self._assemble(parameters)[0], self._transfers)
        load = np.random.default_rng(0).random(len(self._position))
        iterations = _conjugate_gradients(cycle, load, _PATIENCE)[1]
        entries = sum(matrix.nnz for matrix, *_ in cycle.levels)
        return 30.0 * entries, 3.5 * entries * (iterations if iterations < _PATIENCE else 1000)

    def factorize(self, parameters: Array, workspace: Array, x: Array, samples: int) -> Solve:
        cycles = []
        for group, lane in (divmod(sample, LANES) for sample in range(samples)):
            matrix, load = self._assemble(parameters[group, :, lane])
            cycles.append(_Cycle(matrix, self._transfers))
            x[group, self._position, lane] = cycles[-1].solve(load)
        x[:, len(self._position)] = 0.0
        return partial(self._solve, cycles)

    def _solve(self, cycles: list[_Cycle], x: Array) -> None:
        blocks = x if x.ndim == 5 else x[:, None, :, None]
        for sample, cycle in enumerate(cycles):
            for block in blocks[sample // LANES, ..., sample % LANES]:
                for load in block.T:
                    load[self._position] = cycle.solve(load[self._position])
        blocks[:, :, len(self._position)] = 0.0


def _matrix(values: Array, rows: IntArray, columns: IntArray, *shape: int) -> sparse.csr_array:
    return sparse.csr_array((values, (rows.astype(np.int32), columns.astype(np.int32))), shape)


def _aggregate(matrix: sparse.csr_array) -> Transfers:
    """Return each level's restriction and prolongation."""
    import pyamg

    hierarchy = pyamg.smoothed_aggregation_solver(
        matrix.copy(),
        # Following only strong negative couplings copes with thin layers. Local weights, unlike
        # the default, draw no random numbers.
        strength=("classical", {"theta": 0.4, "norm": "min"}),
        smooth=("jacobi", {"filter_entries": True, "weighting": "local"}),
        improve_candidates=None,
        max_levels=30,
    )
    return [(sparse.csr_array(lv.R), sparse.csr_array(lv.P)) for lv in hierarchy.levels[:-1]]


class _Cycle:
    """One sample's matrices on every level, and the symmetric V-cycle over them."""

    def __init__(self, matrix: sparse.csr_array, transfers: Transfers) -> None:
        self._is_own = False
        self._coarsen(matrix, transfers)

    def _coarsen(self, matrix: sparse.csr_array, transfers: Transfers) -> None:
        self.matrix, self._transfers, self.levels = matrix, transfers, [_level(matrix)]
        for restriction, prolongation in transfers:
            matrix = restriction @ (matrix @ prolongation)
            self.levels.append(_level(matrix))

    def __call__(self, load: Array, depth: int = 0) -> Array:
        matrix, diagonal, inverse = self.levels[depth]
        arrays = matrix.indptr.view(np.uint32), matrix.indices.view(np.uint32), matrix.data
        x, residual = np.empty_like(load), np.empty_like(load)
        _sweep_forward(*arrays, diagonal, inverse, load, x, residual)
        if depth < len(self._transfers):
            restriction, prolongation = self._transfers[depth]
            x += prolongation @ self(restriction @ residual, depth + 1)
        _sweep_backward(*arrays, inverse, load, x)
        return x

    def solve(self, load: Array) -> Array:
        """Return the solution, or NaN if the iteration does not reach it."""
        x, iterations = _conjugate_gradients(
            self, load, _MOST_ITERATIONS if self._is_own else _PATIENCE
        )
        if iterations == _PATIENCE and np.isnan(x[0]) and not self._is_own:
            self._is_own = True
            self._coarsen(self.matrix, _aggregate(self.matrix))
            return self.solve(load)
        return x


def _level(matrix: sparse.csr_array) -> tuple[sparse.csr_array, Array, Array]:
    """Return the matrix with sorted rows, where its diagonal is stored, and 1 over that."""
    matrix.sort_indices()
    matrix.indices, matrix.indptr = sparse.safely_cast_index_arrays(matrix)
    n = matrix.shape[0]
    rows = np.repeat(np.arange(n, dtype=np.int32), np.diff(matrix.indptr))
    diagonal = matrix.indptr[:-1] + np.bincount(rows[matrix.indices < rows], minlength=n)
    entries = matrix.diagonal()
    return matrix, diagonal.astype(np.uint32), 1 / np.where(entries == 0, np.inf, entries)


def _conjugate_gradients(cycle: _Cycle, load: Array, limit: int) -> tuple[Array, int]:
    """Return the solution, or NaN, and the iterations taken."""
    dot = partial(np.einsum, "i,i")  # BLAS would start threads, and sum in an order of theirs
    x, scale = np.zeros_like(load), np.abs(load).max()
    if scale == 0:
        return x, 0
    residual = load / scale
    direction = cycle(residual)
    energy = first = dot(residual, direction)
    for iteration in range(limit):
        if not 0 <= energy < np.inf or first == 0:
            return x + np.nan, iteration
        if energy <= TOLERANCE**2 * first:
            return scale * x, iteration
        image = cycle.matrix @ direction
        step = energy / dot(direction, image)
        x += step * direction
        residual -= step * image
        correction = cycle(residual)
        previous, energy = energy, dot(residual, correction)
        direction *= energy / previous
        direction += correction
    return x + np.nan, limit


@kernel
def _sweep_forward(
    indptr: IntArray,
    indices: IntArray,
    data: Array,
    diagonal: IntArray,
    inverse: Array,
    load: Array,
    x: Array,
    residual: Array,
) -> None:
    """One Gauss-Seidel sweep from zero, and its residual, from the lower triangle alone."""
    for i in range(len(x)):
        total = load[i]
        for entry in range(indptr[i], diagonal[i]):
            total -= data[np.uint64(entry)] * x[indices[np.uint64(entry)]]
        x[i] = value = total * inverse[i]
        residual[i] = 0.0
        for entry in range(indptr[i], diagonal[i]):
            residual[indices[np.uint64(entry)]] -= data[np.uint64(entry)] * value


@kernel
def _sweep_backward(
    indptr: IntArray, indices: IntArray, data: Array, inverse: Array, load: Array, x: Array
) -> None:
    for i in range(len(x) - 1, -1, -1):
        total = load[i]
        for entry in range(indptr[i], indptr[i + 1]):
            total -= data[np.uint64(entry)] * x[indices[np.uint64(entry)]]
        x[i] += total * inverse[i]
