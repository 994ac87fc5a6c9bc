"""Running the kernels over a batch of samples, on all threads.

A thread takes a block of samples, for which it passes over psi once each way. In between it solves
them a few groups at a time, so that their factors stay in cache.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.arrays import Array, BoolArray
from ..core.memory import available_bytes, require_memory
from ..core.threads import spans, thread_count, thread_map, threads
from ..linalg import LANES, TILE, Solver, empty_lanes, from_lanes, to_lanes
from ..linalg.modes import contract, exponentials
from . import kernels
from .layout import Layout
from .readout import Readout

_VECTOR = 8 * LANES
_FEW_OUTPUTS = 4
_KEPT_BYTES = 2**28  # workspaces up to this size are kept, since fresh pages are slow


@dataclass(frozen=True)
class Job:
    """Samples, and the arrays to fill for them. `weights(rows, values)` gives a product's w."""

    y: Array
    out_of_range: BoolArray
    broken: BoolArray
    values: Array
    solution: Array | None = None
    jacobian: Array | None = None
    product: Array | None = None
    weights: Callable[[slice, Array], Array] | None = None


class _Workspace:
    """One thread's arrays, by name."""

    def __init__(self) -> None:
        self._buffers: dict[str, Array] = {}

    def __call__(self, name: str, *shape: int) -> Array:
        size = math.prod(shape)
        if name not in self._buffers or len(self._buffers[name]) < size:
            self._buffers[name] = empty_lanes(size)
        return self._buffers[name][:size].reshape(*shape, LANES)

    def zeros(self, name: str, *shape: int) -> Array:
        array = self(name, *shape)
        array.fill(0.0)
        return array


@dataclass(frozen=True)
class _Solved:
    """A few groups of samples, factorised and solved."""

    solver: Solver
    work: _Workspace
    samples: int
    a: Array
    factors: Array
    v: Array


class Engine:
    """Computes one set of outputs, and their derivatives."""

    def __init__(self, layout: Layout, readout: Readout) -> None:
        self.layout, self.reading = layout, layout.reading(readout)
        self._n_outputs = len(readout.offset)
        self._by_modes = self._n_outputs > max(layout.n_modes, _FEW_OUTPUTS)
        self._idle: list[_Workspace] = []

    @cached_property
    def _partial(self) -> Solver:
        """Finds only the unknowns that the outputs read."""
        if 2 * len(self.reading.unknowns) > self.layout.n_free:
            return self._complete
        return self.layout.method.solver(self.layout.laplacian, wanted=self.reading.unknowns)

    @cached_property
    def _complete(self) -> Solver:
        loaded = None if self._by_modes else self.reading.unknowns
        return self.layout.method.solver(self.layout.laplacian, loaded=loaded)

    def run(self, job: Job) -> None:
        """Fill the job's arrays."""
        values_only = job.solution is None and job.jacobian is None and job.product is None
        solver = self._partial if values_only else self._complete
        in_block, in_batch = self._vectors(job, solver)
        groups, n_threads = -(-len(job.y) // LANES), thread_count()
        batch = max(1, 2**20 // (_VECTOR * in_batch))
        block = min(max(8, 2**20 // (_VECTOR * in_block)), max(1, 2**29 // (_VECTOR * in_block)))
        rounds = -(-groups // (block * n_threads))
        block = -(-groups // (rounds * n_threads))
        block += block % 2 * (block > 1)
        needed = _VECTOR * (block * in_block + min(batch, block) * in_batch)
        if needed > _KEPT_BYTES:
            what = f"Solving for {self.layout.n_free:,} unknowns"
            require_memory(needed, what, "use a coarser mesh, or fewer modes or outputs")
            n_threads = max(1, min(n_threads, int(0.8 * available_bytes() / needed)))
        pool = self._idle if needed <= _KEPT_BYTES else []

        def run_block(rows: slice) -> None:
            try:
                work = pool.pop()
            except IndexError:
                work = _Workspace()
            with np.errstate(all="ignore"):  # a sample that fails is found by its results
                self._block(job, rows, solver, work, batch)
            pool.append(work)

        with threads(n_threads):
            thread_map(run_block, spans(len(job.y), block * LANES))

    def _vectors(self, job: Job, solver: Solver) -> tuple[int, int]:
        """Return the vectors of workspace for each group in a block, and in a batch."""
        layout, outputs = self.layout, self._n_outputs
        in_block = layout.n_points * (1 + self._point_loads(job)) + layout.n_modes + outputs
        in_batch = solver.size + 2 * layout.n_slots
        if job.jacobian is not None and outputs > _FEW_OUTPUTS:
            loads = min(outputs, layout.n_modes) + TILE
            in_batch += (
                loads * layout.n_slots + 2 * (outputs + kernels.NODE_RUN) * layout.psi.shape[1]
            )
        return in_block, in_batch

    def _point_loads(self, job: Job) -> int:
        """Return how many adjoint solutions a sample has that are contracted by points."""
        if job.jacobian is not None:
            return self._n_outputs if self._n_outputs <= _FEW_OUTPUTS else 0
        return int(job.product is not None)

    def _block(self, job: Job, rows: slice, solver: Solver, work: _Workspace, batch: int) -> None:
        layout, reading, y = self.layout, self.reading, to_lanes(job.y[rows])
        groups, loads = len(y), self._point_loads(job)
        a, bad = work("a", groups, layout.n_points), work.zeros("bad", groups)
        exponentials(layout.psi, layout.log_mean, y, a, bad)
        from_lanes(bad, job.out_of_range[rows])
        values = work("values", groups, self._n_outputs)
        by_point = work("by point", loads, groups, layout.n_points)
        vectors = work("v", min(batch, groups), layout.n_slots)
        vectors[:, layout.n_free + 2 :] = layout.system.values[:, None]
        factors = work("factors", len(vectors), solver.size)
        for part in spans(groups, batch):
            own = slice(
                rows.start + part.start * LANES, min(rows.start + part.stop * LANES, rows.stop)
            )
            count = part.stop - part.start
            s = _Solved(
                solver, work, own.stop - own.start, a[part], factors[:count], vectors[:count]
            )
            solver.factorize(s.a, s.factors, s.v, s.samples)
            kernels.observe(*reading.values, s.a, s.v, values[part])
            if job.solution is not None:
                from_lanes(np.take(s.v, layout.slot[:-1], axis=1), job.solution[own])
            if job.weights is not None:
                from_lanes(values[part], job.values[own])
                weights = to_lanes(job.weights(own, job.values[own] + reading.offset))
                self._by_points(s, slice(0, self._n_outputs), weights, by_point[0, part])
            elif job.jacobian is not None and not loads:
                jacobian = self._tangents(s) if self._by_modes else self._by_nodes(s)
                from_lanes(jacobian[:, : self._n_outputs, : layout.n_modes], job.jacobian[own])
            else:
                for i in range(loads):
                    self._by_points(s, slice(i, i + 1), self._ones(count), by_point[i, part])
        from_lanes(values, job.values[rows])
        job.values[rows] += reading.offset
        if loads:
            result = work.zeros("gradients", loads * groups, layout.n_modes)
            contract(layout.psi, by_point.reshape(-1, layout.n_points, LANES), result)
            out = job.product if job.jacobian is None else job.jacobian
            shaped = out[rows].reshape(-1, loads, layout.n_modes)  # type: ignore[index]
            from_lanes(result.reshape(loads, groups, -1, LANES).swapaxes(0, 1), shaped)
        if job.solution is not None:
            job.solution[rows] += layout.system.level
        for array in (job.values, job.solution, job.jacobian, job.product):
            if array is not None:
                job.broken[rows] |= ~np.isfinite(array[rows]).all(axis=tuple(range(1, array.ndim)))

    @staticmethod
    def _ones(groups: int) -> Array:
        return np.ones((groups, 1, LANES))

    def _by_points(self, s: _Solved, outputs: slice, weights: Array, out: Array) -> None:
        """Set `out` to d(weights . G[outputs]) / d log a."""
        z = s.work("z", len(s.v), self.layout.n_slots)
        kernels.adjoint_loads(*self.reading.adjoint.rows(outputs), s.a, weights, z)
        s.solver.solve(s.factors, z, s.samples)
        kernels.point_sensitivities(*self.layout.by_point, s.a, s.v, z, out)

    def _by_nodes(self, s: _Solved) -> Array:
        """Return the Jacobian, padded to whole tiles, from one adjoint solution an output."""
        layout, groups, modes = self.layout, len(s.v), self.layout.psi.shape[1]
        z = s.work("z", groups, -(-self._n_outputs // TILE), layout.n_slots, TILE)
        kernels.adjoint_loads(*self.reading.adjoint, s.a, s.a, z)
        s.solver.solve(s.factors, z, s.samples)
        loads = s.work("loads", groups, modes // TILE, kernels.NODE_RUN, TILE)
        jacobian = s.work.zeros("jacobian", groups, z.shape[1] * TILE, modes)
        kernels.mode_loads(*layout.by_node, layout.psi, s.a, s.v, loads, z, jacobian)
        return jacobian

    def _tangents(self, s: _Solved) -> Array:
        """Return the Jacobian, padded to whole tiles, from one solution a mode."""
        layout, groups, modes = self.layout, len(s.v), self.layout.psi.shape[1]
        dv = s.work("z", groups, modes // TILE, layout.n_slots, TILE)
        jacobian, direct = s.work("jacobian", 2, groups, self._n_outputs, modes)
        no_adjoints = s.work("loads", groups, 0, 0, TILE)
        kernels.mode_loads(*layout.by_node, layout.psi, s.a, s.v, dv, no_adjoints, jacobian)
        kernels.observe(*self.reading.reactions, s.a, dv, direct)
        dv[:, :, layout.n_free :] = 0.0
        s.solver.solve(s.factors, dv, s.samples)
        kernels.observe(*self.reading.values, s.a, dv, jacobian)
        jacobian += direct
        return jacobian
