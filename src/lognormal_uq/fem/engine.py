"""Running the kernels over a batch of samples, on all threads.

A thread takes a block of samples, for which it passes over psi once each way. In between it solves
them a few groups at a time, a batch, so that their factors stay in cache.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.memory import available_bytes, require_memory
from ..core.threads import spans, thread_count, thread_map, threads
from ..core.weights import Weights
from ..linalg import LANES, TILE, Solve, Solver, empty_lanes, to_lanes, to_rows
from ..linalg.modes import contract, exponentials
from . import kernels
from .layout import Layout
from .readout import Readout

_VECTOR = 8 * LANES
_FEW_OUTPUTS = 4  # up to this many, a Jacobian is cheaper by points than by nodes
_CACHED_BYTES = 2**22  # small problems fill this much at a time, so that Python's share is small
_KEPT_BYTES = 2**29  # workspaces up to this total are kept between calls, since new pages are slow
_THREAD_WORK = 2**19  # multiply-adds of whole groups that repay waking a thread
_NO_OFFSET = np.zeros(0)


class Job(NamedTuple):
    """Samples, and the arrays to fill for them."""

    y: Array
    flags: Array
    """(2, n rounded up to whole groups): NaN where a is out of range, and where a result is."""
    weights: Weights | None
    values: Array
    derivatives: Array | None
    """(n, r, n_modes): the Jacobian J, or W J if there are `weights`."""
    solution: Array | None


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
    """How many of a sample's adjoint solutions are contracted by points."""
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
    weights: Array


class Engine:
    """Computes one set of outputs, and their derivatives."""

    def __init__(self, layout: Layout, readout: Readout) -> None:
        self.layout, self.reading = layout, layout.reading(readout)
        self._n_outputs, self._fixed = len(readout.offset), layout.system.values[:, None]
        self._by_modes = self._n_outputs > max(layout.n_modes, _FEW_OUTPUTS)
        self._solvers: dict[tuple[str, bool], Solver] = {}
        self._plans: dict[tuple[int, ...], _Plan] = {}
        self._idle: list[_Workspace] = []

    def _solver(self, solves: int, is_whole: bool) -> Solver:
        """Return a solver. For values alone it finds only the unknowns that the outputs read."""
        layout, read = self.layout, self.reading.unknowns
        is_partial = solves == 1 and not is_whole and 2 * len(read) < layout.n_free
        if (key := (layout.method.name(solves), is_partial)) not in self._solvers:
            wanted, loaded = read if is_partial else None, None if self._by_modes else read
            self._solvers[key] = layout.method.solver(solves, wanted, loaded)
        return self._solvers[key]

    def run(self, job: Job) -> None:
        """Fill the job's arrays."""
        n, r = len(job.y), 0 if job.derivatives is None else job.derivatives.shape[1]
        n_threads = thread_count() if n > LANES else 1
        key = n, n_threads, r, job.solution is not None, job.weights is not None
        if (plan := self._plans.get(key)) is None:
            plan = self._plan(*key)
            self._plans = {key: plan} | (self._plans if len(self._plans) < 16 else {})
        is_kept = plan.bytes * min(n_threads, -(-n // plan.rows)) <= _KEPT_BYTES
        if not is_kept:
            what = f"Solving for {self.layout.n_free:,} unknowns"
            require_memory(plan.bytes, what, "use a coarser mesh, or fewer modes or outputs")
            n_threads = max(1, min(n_threads, int(0.8 * available_bytes() / plan.bytes)))
        pool = self._idle if is_kept else []

        def run_block(rows: slice) -> None:
            try:
                work = pool.pop()
            except IndexError:
                work = _Workspace()
            self._block(job, rows, plan, work)
            pool.append(work)

        if plan.rows >= n:
            return run_block(slice(0, n))
        with threads(n_threads):
            thread_map(run_block, spans(n, plan.rows))

    def _plan(self, n: int, n_threads: int, r: int, is_whole: bool, is_weighted: bool) -> _Plan:
        """Plan for n samples with r rows of derivatives each."""
        layout, point_loads = self.layout, r if r <= _FEW_OUTPUTS else 0
        loads = layout.n_modes if r and self._by_modes and not is_weighted else r
        solver = self._solver(1 + loads, is_whole)
        in_block = layout.n_points * (1 + point_loads) + 2 * layout.n_modes
        in_batch = solver.size + 2 * layout.n_slots + self._n_outputs * (1 + 2 * r * is_weighted)
        if r > point_loads:
            in_batch += (loads + TILE) * layout.n_slots
            in_batch += 2 * (r + kernels.NODE_RUN) * layout.psi.shape[1]
        in_block, in_batch = _VECTOR * in_block, _VECTOR * in_batch
        # Eight groups hide the time to read psi, unless their coefficients take too much room.
        block = max(min(8, 2**29 // in_block), _CACHED_BYTES // in_block, 1)
        work = layout.method.multiplications + layout.n_points * (layout.n_modes + 100)
        n_threads = min(n_threads, max(1, int(-(-n // LANES) * work / _THREAD_WORK)))
        n_blocks = -(-n // (block * LANES * n_threads)) * n_threads
        block = -(-n // (n_blocks * LANES))
        batch = min(max(1, _CACHED_BYTES // in_batch), block)
        return _Plan(solver, point_loads, block * LANES, batch, block * in_block + batch * in_batch)

    def _block(self, job: Job, rows: slice, plan: _Plan, work: _Workspace) -> None:
        solver, loads, _, batch, _ = plan
        layout, groups = self.layout, -(-(rows.stop - rows.start) // LANES)
        y, a = work("y", groups, layout.n_modes), work("a", groups, layout.n_points)
        to_lanes(job.y[rows], y)
        bad = job.flags[0, rows.start : rows.start + groups * LANES].reshape(groups, LANES)
        exponentials(layout.psi, layout.log_mean, y, a, bad)
        by_point = work("by point", loads, groups, layout.n_points)
        for first in range(0, groups, batch):
            part, start = slice(first, first + batch), rows.start + first * LANES
            own = slice(start, min(start + batch * LANES, rows.stop))
            solved = self._solve(job, own, solver, a[part], work)
            for i in range(loads):
                self._by_points(solved, i, by_point[i, part])
            if job.derivatives is not None and not loads:
                is_tangent = self._by_modes and job.weights is None
                r = job.derivatives.shape[1]
                found = self._tangents(solved) if is_tangent else self._by_nodes(solved, r)
                to_rows(found, _NO_OFFSET, 0, job.derivatives[own], job.flags[1, own])
        if job.derivatives is not None and loads:
            sums = work.zeros("sums", loads * groups, layout.n_modes)
            contract(layout.psi, by_point.reshape(-1, layout.n_points, LANES), sums)
            for i in range(loads):
                found = sums[i * groups : (i + 1) * groups, None]
                to_rows(found, _NO_OFFSET, i, job.derivatives[rows], job.flags[1, rows])

    def _solve(self, job: Job, rows: slice, solver: Solver, a: Array, work: _Workspace) -> _Batch:
        """Solve a batch, and fill its rows of the values and the solution."""
        layout, groups, flags = self.layout, len(a), job.flags[1, rows]
        v, values = work("v", groups, layout.n_slots), work("values", groups, self._n_outputs)
        v[:, layout.n_free + 2 :] = self._fixed
        solve = solver.factorize(a, work("factors", groups, solver.size), v, len(flags))
        kernels.observe(*self.reading.values, a, v, values)
        to_rows(values[:, None], self.reading.offset, 0, job.values[rows, None], flags)
        if job.solution is not None:
            u = np.take(v, layout.slot[:-1], axis=1)
            to_rows(u[:, None], layout.system.level, 0, job.solution[rows, None], flags)
        if job.weights is None:
            return _Batch(work, a, v, solve, work("no weights", groups, 0))
        weights = job.weights(rows, job.values[rows])
        to_lanes(weights, lanes := work("weights", groups, weights.shape[1]))
        return _Batch(work, a, v, solve, lanes)

    def _by_points(self, s: _Batch, row: int, out: Array) -> None:
        """Set `out` to one row of the derivatives by log a at each point."""
        z = s.work("z", len(s.v), self.layout.n_slots)
        kernels.adjoint_loads(*self.reading.adjoint, s.a, s.weights, row, z)
        s.solve(z)
        kernels.point_sensitivities(*self.layout.by_point, s.a, s.v, z, out)

    def _by_nodes(self, s: _Batch, r: int) -> Array:
        """Return r rows of derivatives, padded to whole tiles, from one adjoint solution each."""
        layout, groups, modes = self.layout, len(s.v), self.layout.psi.shape[1]
        z = s.work("z", groups, -(-r // TILE), layout.n_slots, TILE)
        kernels.adjoint_loads(*self.reading.adjoint, s.a, s.weights, 0, z)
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
        with np.errstate(all="ignore"):  # a sample that fails is found by its results
            jacobian += direct
        return jacobian
