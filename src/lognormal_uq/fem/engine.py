"""Running the kernels over a batch of samples, on all threads.

A thread takes a block of samples, for which it passes over psi once each way. In between it solves
them a few groups at a time, a batch, so that their factors stay in cache.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array, BoolArray
from ..core.memory import available_bytes, require_memory
from ..core.threads import spans, thread_count, thread_map, threads
from ..linalg import LANES, TILE, Solve, Solver, empty_lanes, from_lanes, to_lanes
from ..linalg.modes import contract, exponentials
from . import kernels
from .layout import Layout
from .readout import Readout

_VECTOR = 8 * LANES
_FEW_OUTPUTS = 4  # up to this many, a Jacobian is cheaper by points than by nodes
_CACHED_BYTES = 2**20
_KEPT_BYTES = 2**28  # workspaces up to this size are kept between calls, since new pages are slow


class Job(NamedTuple):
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
    """One thread's lane arrays, by name."""

    def __init__(self) -> None:
        self._buffers: dict[str, Array] = {}
        self._latest: dict[str, tuple[tuple[int, ...], Array]] = {}

    def __call__(self, name: str, *shape: int) -> Array:
        if (latest := self._latest.get(name)) is None or latest[0] != shape:
            size = math.prod(shape)
            if latest is None or len(self._buffers[name]) < size:
                self._buffers[name] = empty_lanes(size)
            latest = self._latest[name] = shape, self._buffers[name][:size].reshape(*shape, LANES)
        return latest[1]

    def zeros(self, name: str, *shape: int) -> Array:
        array = self(name, *shape)
        array.fill(0.0)
        return array


class _Plan(NamedTuple):
    """How a job is cut up."""

    solver: Solver
    point_loads: int
    rows: int
    """Samples in a block."""
    batch: int
    """Groups in a batch."""
    bytes: int
    """One thread's workspace."""


class _Batch(NamedTuple):
    """A few groups of samples, solved."""

    work: _Workspace
    a: Array
    v: Array
    solve: Solve


class Engine:
    """Computes one set of outputs, and their derivatives."""

    def __init__(self, layout: Layout, readout: Readout) -> None:
        self.layout, self.reading = layout, layout.reading(readout)
        self._n_outputs = len(readout.offset)
        self._by_modes = self._n_outputs > max(layout.n_modes, _FEW_OUTPUTS)
        self._solvers: dict[tuple[str, bool], Solver] = {}
        self._plans: dict[tuple[int, ...], _Plan] = {}
        self._idle: list[_Workspace] = []

    def _solver(self, job: Job) -> Solver:
        """Return a solver. For values alone it finds only the unknowns that the outputs read."""
        layout, read, solves = self.layout, self.reading.unknowns, 1 + (job.product is not None)
        if job.jacobian is not None:
            solves += layout.n_modes if self._by_modes else self._n_outputs
        is_partial = solves == 1 and job.solution is None and 2 * len(read) < layout.n_free
        if (key := (layout.method.name(solves), is_partial)) not in self._solvers:
            wanted, loaded = read if is_partial else None, None if self._by_modes else read
            self._solvers[key] = layout.method.solver(solves, wanted, loaded)
        return self._solvers[key]

    def run(self, job: Job) -> None:
        """Fill the job's arrays."""
        n, n_threads = len(job.y), thread_count() if len(job.y) > 1 else 1
        key = n, n_threads, job.solution is None, job.jacobian is None, job.product is None
        if (plan := self._plans.get(key)) is None:
            plan = self._plan(job, n_threads)
            self._plans = {key: plan} | (self._plans if len(self._plans) < 16 else {})
        if plan.bytes > _KEPT_BYTES:
            what = f"Solving for {self.layout.n_free:,} unknowns"
            require_memory(plan.bytes, what, "use a coarser mesh, or fewer modes or outputs")
            n_threads = max(1, min(n_threads, int(0.8 * available_bytes() / plan.bytes)))
        pool = self._idle if plan.bytes <= _KEPT_BYTES else []

        def run_block(rows: slice) -> None:
            try:
                work = pool.pop()
            except IndexError:
                work = _Workspace()
            with np.errstate(all="ignore"):  # a sample that fails is found by its results
                self._block(job, rows, plan, work)
            pool.append(work)

        if plan.rows >= n:
            return run_block(slice(0, n))
        with threads(n_threads):
            thread_map(run_block, spans(n, plan.rows))

    def _plan(self, job: Job, n_threads: int) -> _Plan:
        solver, n = self._solver(job), len(job.y)
        in_block, in_batch = self._bytes_a_group(job, solver)
        # Eight groups hide the time to read psi, unless their coefficients take too much room.
        block = max(min(8, 2**29 // in_block), _CACHED_BYTES // in_block, 1)
        n_blocks = -(-n // (block * LANES * n_threads)) * n_threads
        rows = -(-n // (n_blocks * solver.together)) * solver.together
        block = -(-rows // LANES)
        batch = min(max(1, _CACHED_BYTES // in_batch), block)
        return _Plan(
            solver, self._point_loads(job), rows, batch, block * in_block + batch * in_batch
        )

    def _bytes_a_group(self, job: Job, solver: Solver) -> tuple[int, int]:
        """Return the workspace for each group in a block, and for each in a batch."""
        layout, outputs = self.layout, self._n_outputs
        in_block = layout.n_points * (1 + self._point_loads(job)) + 2 * layout.n_modes + outputs
        in_batch = solver.size + 2 * layout.n_slots
        if job.jacobian is not None and outputs > _FEW_OUTPUTS:
            in_batch += (min(outputs, layout.n_modes) + TILE) * layout.n_slots
            in_batch += 2 * (outputs + kernels.NODE_RUN) * layout.psi.shape[1]
        return _VECTOR * in_block, _VECTOR * in_batch

    def _point_loads(self, job: Job) -> int:
        """Return how many of a sample's adjoint solutions are contracted by points."""
        if job.jacobian is not None:
            return self._n_outputs if self._n_outputs <= _FEW_OUTPUTS else 0
        return int(job.product is not None)

    def _block(self, job: Job, rows: slice, plan: _Plan, work: _Workspace) -> None:
        solver, loads, _, batch, _ = plan
        layout, groups = self.layout, -(-(rows.stop - rows.start) // LANES)
        y = to_lanes(job.y[rows], work("y", groups, layout.n_modes))
        a, bad = work("a", groups, layout.n_points), work.zeros("bad", groups)
        exponentials(layout.psi, layout.log_mean, y, a, bad)
        job.out_of_range[rows] = bad.ravel()[: rows.stop - rows.start]
        values = work("values", groups, self._n_outputs)
        by_point = work("by point", loads, groups, layout.n_points)
        vectors = work("v", min(batch, groups), layout.n_slots)
        vectors[:, layout.n_free + 2 :] = layout.system.values[:, None]
        factors = work("factors", len(vectors), solver.size)
        for part in spans(groups, batch):
            start, count = rows.start + part.start * LANES, part.stop - part.start
            own, v = slice(start, min(start + count * LANES, rows.stop)), vectors[:count]
            solve = solver.factorize(a[part], factors[:count], v, own.stop - start)
            kernels.observe(*self.reading.values, a[part], v, values[part])
            if job.solution is not None:
                from_lanes(np.take(v, layout.slot[:-1], axis=1), job.solution[own])
                job.solution[own] += layout.system.level
            if job.jacobian is not None or job.product is not None:
                solved = _Batch(work, a[part], v, solve)
                self._differentiate(job, own, solved, values[part], by_point[:, part])
        self._store_values(values, job.values[rows])
        if (
            derivatives := job.product if job.jacobian is None else job.jacobian
        ) is not None and loads:
            sums = work.zeros("sums", loads * groups, layout.n_modes)
            contract(layout.psi, by_point.reshape(-1, layout.n_points, LANES), sums)
            out = derivatives[rows].reshape(-1, loads, layout.n_modes)
            from_lanes(sums.reshape(loads, groups, -1, LANES).swapaxes(0, 1), out)
        for array in (job.values, job.solution, derivatives):
            if array is not None and not math.isfinite(array[rows].sum()):
                job.broken[rows] |= ~np.isfinite(array[rows]).all(axis=tuple(range(1, array.ndim)))

    def _store_values(self, values: Array, out: Array) -> Array:
        from_lanes(values, out)
        out += self.reading.offset
        return out

    def _differentiate(self, job: Job, rows: slice, s: _Batch, values: Array, out: Array) -> None:
        """Fill the Jacobian, or else `out` with the derivatives by log a at each point."""
        if job.weights is not None:
            weights = job.weights(rows, self._store_values(values, job.values[rows]))
            lanes = to_lanes(weights, s.work("weights", len(s.v), self._n_outputs))
            self._by_points(s, slice(0, self._n_outputs), lanes, out[0])
        elif job.jacobian is not None and not len(out):
            jacobian = self._tangents(s) if self._by_modes else self._by_nodes(s)
            from_lanes(jacobian[:, : self._n_outputs, : self.layout.n_modes], job.jacobian[rows])
        else:
            ones = s.work("weights", len(s.v), 1)
            ones.fill(1.0)
            for i in range(len(out)):
                self._by_points(s, slice(i, i + 1), ones, out[i])

    def _by_points(self, s: _Batch, outputs: slice, weights: Array, out: Array) -> None:
        """Set `out` to d(weights . G[outputs]) / d log a."""
        z = s.work("z", len(s.v), self.layout.n_slots)
        kernels.adjoint_loads(*self.reading.adjoint.rows(outputs), s.a, weights, z)
        s.solve(z)
        kernels.point_sensitivities(*self.layout.by_point, s.a, s.v, z, out)

    def _by_nodes(self, s: _Batch) -> Array:
        """Return the Jacobian, padded to whole tiles, from one adjoint solution an output."""
        layout, groups, modes = self.layout, len(s.v), self.layout.psi.shape[1]
        z = s.work("z", groups, -(-self._n_outputs // TILE), layout.n_slots, TILE)
        kernels.adjoint_loads(*self.reading.adjoint, s.a, s.a, z)
        s.solve(z)
        loads = s.work("loads", groups, modes // TILE, kernels.NODE_RUN, TILE)
        jacobian = s.work.zeros("jacobian", groups, z.shape[1] * TILE, modes)
        kernels.mode_loads(*layout.by_node, layout.psi, s.a, s.v, loads, z, jacobian)
        return jacobian

    def _tangents(self, s: _Batch) -> Array:
        """Return the Jacobian, padded to whole tiles, from one solution a mode."""
        layout, groups, modes = self.layout, len(s.v), self.layout.psi.shape[1]
        dv = s.work("z", groups, modes // TILE, layout.n_slots, TILE)
        jacobian, direct = s.work("jacobian", 2, groups, self._n_outputs, modes)
        no_adjoints = s.work("loads", groups, 0, 0, TILE)
        kernels.mode_loads(*layout.by_node, layout.psi, s.a, s.v, dv, no_adjoints, jacobian)
        kernels.observe(*self.reading.reactions, s.a, dv, direct)
        dv[:, :, layout.n_free :] = 0.0
        s.solve(dv)
        kernels.observe(*self.reading.values, s.a, dv, jacobian)
        jacobian += direct
        return jacobian
