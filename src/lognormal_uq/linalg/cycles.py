"""The multigrid kernels: coarse matrices, the V-cycle and conjugate gradients, in lanes.

The nodes of all levels are numbered in one run, finest first. Only lower triangles are stored, as
conductances k_ij = -A_ij, and each row ends in its diagonal. A lane that has converged stands
still, so its result does not depend on the others.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..core.jit import kernel
from .emit import Emitter, Indices, Lanes, Numbers, Value, Variable, routine

TOLERANCE = 1e-13
"""The relative error at which the iteration stops, in the energy norm and at every node."""


class _Rows(NamedTuple):
    """The pattern of a sparse matrix by rows, with its values."""

    starts: Indices
    columns: Indices
    values: Numbers

    def of(self, e: Emitter, row: Value, but_last: int = 0) -> Iterator[tuple[Value, Value]]:
        """Loop over a row's columns and values."""
        for entry in e.range(self.starts[row], self.starts[row + 1] - but_last):
            yield self.columns[entry], self.values[entry]

    def links(self, e: Emitter, row: Value) -> Iterator[tuple[Value, Value]]:
        return self.of(e, row, but_last=1)

    def diagonal(self, row: Value) -> Numbers:
        return self.values + (self.starts[row + 1] - 1)


class _Storage:
    """One group's workspace: the matrices, and vectors over the finest level or over all."""

    def __init__(self, levels: Indices, starts: Indices, columns: Indices, start: Numbers) -> None:
        self.n, self.total = levels[1], levels[levels.shape[0] - 1]
        self.matrix = _Rows(starts, columns, start + 2 * self.n)
        self.leak, self.load = start, start + self.n
        self.x = self.matrix.values + starts[self.total]
        self.direction = self.x + self.n
        self.residual = self.direction + self.n
        self.correction = self.residual + self.total
        self.scratch = self.correction + self.total


def storage_size(n: int, n_nodes: int, n_entries: int) -> int:
    """Return the vectors of workspace for n unknowns, and these nodes and entries on all levels."""
    return 4 * n + 3 * n_nodes + n_entries


def _read(item: Lanes, like: Numbers) -> Value:
    """Return a vector, or its first lane for a sample alone."""
    return item[0] if isinstance(like, Lanes) else item.as_numbers()[0]


def _take(item: Numbers) -> Value:
    value, item[0] = item[0], 0.0
    return value


@routine
def _coarsen(
    e: Emitter,
    levels: Indices,
    starts: Indices,
    columns: Indices,
    r_starts: Indices,
    r_columns: Indices,
    r_values: Numbers,
    p_starts: Indices,
    p_columns: Indices,
    p_values: Numbers,
    half_starts: Indices,
    half_columns: Indices,
    full_starts: Indices,
    full_pairs: Indices,
    term_starts: Indices,
    term_columns: Indices,
    term_values: Numbers,
    parameters: Lanes,
    workspace: Lanes,
) -> None:
    restriction = _Rows(r_starts, r_columns, r_values)
    prolongation = _Rows(p_starts, p_columns, p_values)
    terms = _Rows(term_starts, term_columns, term_values)
    for group in e.range(0, parameters.shape[0]):
        start = workspace.row(group) if isinstance(workspace, Lanes) else workspace
        s = _Storage(levels, starts, columns, start)
        k, t = s.matrix, s.scratch
        for slot in e.range(0, term_starts.shape[0] - 1):
            (total,) = e.sums(1, start)
            for point, weight in terms.of(e, slot):
                total.add_product(weight, _read(parameters.row(group) + point, start))
            start[slot] = total
        # With half its diagonal, a triangle H has -A = H + H^T, and R H P folds into the next one.
        for i in e.range(0, s.n):
            total = Variable(s.leak[i])
            for j, k_ij in k.links(e, i):
                total.set(total + k_ij)
                k.diagonal(j)[0] = e.fma(k_ij, -0.5, k.diagonal(j)[0])
            k.diagonal(i)[0] = total * -0.5
        for i in e.range(0, s.total):
            t[i] = 0.0
        for i in e.range(s.n, s.total):
            for fine, r in restriction.of(e, i):
                for j, k_ij in k.of(e, fine):
                    t[j] = e.fma(r, k_ij, t[j])
            for entry in e.range(half_starts[i], half_starts[i + 1]):
                value = _take(t + half_columns[entry])
                for j, p in prolongation.of(e, half_columns[entry]):
                    t[j] = e.fma(p, value, t[j])
            for entry in e.range(full_starts[i], full_starts[i + 1]):
                target = k.values + full_pairs[2 * entry + 1]
                target[0] = target[0] + _take(t + full_pairs[2 * entry])
        for i in e.range(0, s.total):
            half, nothing = k.diagonal(i)[0], e.select(i < s.n, e.number(math.nan), 0.0)
            k.diagonal(i)[0] = e.select(half < 0.0, -0.5 / half, nothing)


@kernel
def coarsen(*arguments: Any) -> None:
    """Assemble the leaks, the load and the matrices; leave 1 / A_ii on their diagonals.

    Row i of `half` is the pattern of R H. Row i of `full` pairs the columns of R H P with the
    entries that they add to. A flat workspace takes the first sample alone.
    """
    _coarsen(arguments)


def _cycle(e: Emitter, s: _Storage, levels: Indices, restriction: _Rows) -> list[Variable]:
    """Set the correction by a symmetric V-cycle; return its energy and its largest size."""
    k, b, z, t, depth = s.matrix, s.residual, s.correction, s.scratch, levels.shape[0] - 1
    for level in e.range(0, depth):
        for i in e.range(levels[level], levels[level + 1]):
            total = Variable(b[i])
            for j, k_ij in k.links(e, i):
                total.add_product(k_ij, z[j])
            z[i] = value = total * k.diagonal(i)[0]
            t[i] = 0.0
            for j, k_ij in k.links(e, i):
                t[j] = e.fma(k_ij, value, t[j])
        for i in e.range(levels[level + 1], levels[e.min(level + 2, depth)]):
            (total,) = e.sums(1, b)
            for j, r in restriction.of(e, i):
                total.add_product(r, t[j])
            b[i] = total
    energy, size = e.sums(2, b)
    for level in e.range(depth - 1, -1, -1):
        for i in e.range(levels[level + 1], levels[e.min(level + 2, depth)]):
            value = z[i]
            for j, r in restriction.of(e, i):
                z[j] = e.fma(r, value, z[j])
        for i in e.range(levels[level], levels[level + 1]):
            t[i] = 0.0
        energy, size = e.sums(2, b)
        for i in e.range(levels[level + 1] - 1, levels[level] - 1, -1):
            total = Variable(b[i])
            for j, k_ij in k.links(e, i):
                total.add_product(k_ij, z[j])
            z[i] = value = (total + t[i]) * k.diagonal(i)[0]
            for j, k_ij in k.links(e, i):
                t[j] = e.fma(k_ij, value, t[j])
            energy.add_product(b[i], value)
            size.set(e.max(size, e.abs(value)))
    return [energy, size]


def _turn(e: Emitter, s: _Storage, beta: Value) -> Value:
    """Set the next direction p, and the scratch to A p; return p . A p.

    Flows come from differences of p, so a large common level costs no digits.
    """
    p, image, (curvature,) = s.direction, s.scratch, e.sums(1, s.x)
    for i in e.range(0, s.n):
        p[i] = own = e.fma(beta, p[i], s.correction[i])
        total = Variable(s.leak[i] * own)
        energy = Variable(total * own)
        for j, k_ij in s.matrix.links(e, i):
            flow = k_ij * (drop := own - p[j])
            image[j] = image[j] - flow
            total.set(total + flow)
            energy.add_product(flow, drop)
        image[i] = total
        curvature.set(curvature + energy)
    return curvature


def _conjugate_gradients(
    e: Emitter, s: _Storage, levels: Indices, restriction: _Rows, limit: Value
) -> Value:
    """Solve for the residual, from x = 0. Return the iterations, or NaN where that failed."""
    first, previous, largest, iterations, verdict = e.sums(5, s.x)
    previous.set(previous + math.inf)
    stop = Variable(e.integer(limit))
    for iteration in e.range(0, limit):
        with e.when(iteration < stop):
            energy, size = _cycle(e, s, levels, restriction)
            first.set(e.select(iteration < 1, energy, first))
            active = (first * TOLERANCE**2 < energy) | (largest * TOLERANCE < size)
            is_sound = (energy < math.inf) & (first * -(TOLERANCE**2) - 1e-300 < energy)
            verdict.set(e.select(active, math.nan, e.select(is_sound, iterations, math.nan)))
            stop.set(e.select(e.any(active := active & is_sound), stop, 0))
            with e.when(iteration < stop):
                beta = e.select(active, energy / previous, 0.0)
                step = e.select(active, energy / _turn(e, s, beta), 0.0)
                for i in e.range(0, s.n):
                    s.x[i] = value = e.fma(step, s.direction[i], s.x[i])
                    s.residual[i] = e.fma(step * -1.0, s.scratch[i], s.residual[i])
                    largest.set(e.max(largest, e.abs(value)))
                previous.set(energy)
                iterations.set(e.select(active, iterations + 1.0, iterations))
    return verdict


@routine
def _iterate(
    e: Emitter,
    levels: Indices,
    starts: Indices,
    columns: Indices,
    r_starts: Indices,
    r_columns: Indices,
    r_values: Numbers,
    slots: Indices,
    limit: Value,
    own_load: Value,
    workspace: Lanes,
    vectors: Lanes,
) -> None:
    restriction, width = _Rows(r_starts, r_columns, r_values), vectors.shape[3]
    for group in e.range(0, vectors.shape[0]):
        start = workspace.row(group) if isinstance(workspace, Lanes) else workspace
        s = _Storage(levels, starts, columns, start)
        for index in e.range(0, vectors.shape[1] * width):
            vector = vectors.row(group).row(index // width) + index % width
            scale, imbalance, leaks = e.sums(3, start)
            for i in e.range(0, s.n):
                given = _read(vector + slots[i] * width, start)
                s.residual[i] = load = e.select(own_load < 1, given, s.load[i])
                s.x[i] = s.direction[i] = 0.0
                scale.set(e.max(scale, e.abs(load)))
            scale.set(e.select(scale < 1e-300, 1e-300, scale))
            for i in e.range(0, s.n):
                s.residual[i] = s.residual[i] / scale
            verdict = _conjugate_gradients(e, s, levels, restriction, limit)
            # The best shift of the whole solution makes what leaks out equal the load.
            for i in e.range(0, s.n):
                imbalance.set(imbalance + s.residual[i])
                leaks.set(leaks + s.leak[i])
            shift = imbalance / leaks
            for i in e.range(0, s.n):
                item = vector + slots[i] * width
                item[0] = e.select(verdict < math.inf, (s.x[i] + shift) * scale, _read(item, start))
            vector[s.n * width], vector[(s.n + 1) * width] = 0.0, verdict


@kernel
def iterate(*arguments: Any) -> None:
    """Replace loads (groups, blocks, slots, width, LANES), or the own load, by their solutions.

    Item n + 1 of each gets the iterations taken. Where that is NaN, the load is left as it was.
    """
    _iterate(arguments)
