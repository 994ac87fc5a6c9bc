"""Kernels that read outputs from solutions and differentiate them, one sample in each lane.

With K = sum_t w_t a_t (e_i - e_j) (e_i - e_j)^T and an output's adjoint solution z,

    dG / dy_m = -sum_t w_t a_t (z_i - z_j) (v_i - v_j) psi_m(point of t) = z . r_m,

where r_m = -(dK / dy_m) v is the load of mode m. Few outputs use the first form, by points. Many
use the second, by nodes, which are fewer and let all outputs share r.

Terms come as (starts, terms, weights): row r has the terms starts[r]:starts[r + 1].
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..core.jit import kernel
from ..linalg.emit import Emitter, Indices, Lanes, Numbers, Value, Variable, routine
from ..linalg.lanes import TILE
from ..linalg.substitution import load_blocks

NODE_RUN = 43
"""Nodes whose loads are held in cache at a time. An odd count spreads them over its sets."""

_POINTS = 6


@routine
def _observe(
    e: Emitter, starts: Indices, terms: Indices, weights: Numbers, a: Lanes, xs: Lanes, out: Lanes
) -> None:
    for group in e.range(0, xs.shape[0]):
        for block, x, width in load_blocks(e, xs, group):
            for output in e.range(0, out.shape[1]):
                sums = e.sums(width)
                for t in e.range(starts[output], starts[output + 1]):
                    i, j, point = (terms[3 * t + c] for c in range(3))
                    conductance = weights[t] * a.row(group)[point]
                    for r, total in enumerate(sums):
                        total.add_product(conductance, x[i * width + r] - x[j * width + r])
                for r, total in enumerate(sums):
                    out.row(group).row(output)[block * width + r] = total


@kernel
def observe(*arguments: Any) -> None:
    """Set out[group, row, load] to the sum of w a[point] (x_i - x_j) over terms (i, j, point)."""
    _observe(arguments)


@routine
def _adjoint_loads(
    e: Emitter,
    starts: Indices,
    terms: Indices,
    weights: Numbers,
    a: Lanes,
    factors: Lanes,
    first: Value,
    zs: Lanes,
) -> None:
    n_outputs = starts.shape[0] - 1

    def add(group: Value, output: Value, factor: Value | float, z: Lanes, width: int) -> None:
        for t in e.range(starts[output], starts[output + 1]):
            load = z + terms[2 * t] * width
            load[0] = e.fma(weights[t] * a.row(group)[terms[2 * t + 1]], factor, load[0])

    for group in e.range(0, zs.shape[0]):
        for block, z, width in load_blocks(e, zs, group):
            for item in e.range(0, z.shape[0] * width):
                z[item] = 0.0
            start = first + block * width
            for is_mixed in e.cases(e.min(factors.shape[1], 1), (0, 1)):
                count = factors.shape[1] // n_outputs if is_mixed else n_outputs
                for row in e.range(start, e.min(start + width, count)):
                    own = z + (row - start)
                    if is_mixed:
                        for output in e.range(0, n_outputs):
                            factor = factors.row(group)[row * n_outputs + output]
                            add(group, output, factor, own, width)
                    else:
                        add(group, row, 1.0, own, width)


@kernel
def adjoint_loads(*arguments: Any) -> None:
    """Set z to the loads from `first` on; an output's has w a[point] for its terms (node, point).

    Load r is output r's. With `factors` (groups, loads x outputs), it is a sum over all outputs.
    """
    _adjoint_loads(arguments)


@routine
def _point_sensitivities(
    e: Emitter,
    starts: Indices,
    terms: Indices,
    weights: Numbers,
    a: Lanes,
    vs: Lanes,
    zs: Lanes,
    out: Lanes,
) -> None:
    for group in e.range(0, vs.shape[0]):
        v, z = vs.row(group), zs.row(group)
        for point in e.range(0, out.shape[1]):
            total = Variable(e.vector(0.0))
            for t in e.range(starts[point], starts[point + 1]):
                i, j = terms[2 * t], terms[2 * t + 1]
                total.add_product(weights[t] * (v[j] - v[i]), z[i] - z[j])
            out.row(group)[point] = total * a.row(group)[point]


@kernel
def point_sensitivities(*arguments: Any) -> None:
    """Set out to dG / d log a at each point, from its terms (i, j)."""
    _point_sensitivities(arguments)


def _runs(e: Emitter, first: Value, last: Value) -> Iterator[list[Value]]:
    for start in e.range(first, last, _POINTS):
        for size in e.cases(e.min(last - start, _POINTS), range(1, _POINTS + 1)):
            yield [start + i for i in range(size)]


@routine
def _mode_loads(
    e: Emitter,
    touches: Indices,
    points: Indices,
    starts: Indices,
    others: Indices,
    weights: Numbers,
    psi: Numbers,
    a: Lanes,
    vs: Lanes,
    loads: Lanes,
    zs: Lanes,
    out: Lanes,
) -> None:
    blocks, run = loads.shape[1], loads.shape[2]
    for group in e.range(0, vs.shape[0]):
        v, r, first = vs.row(group), loads.row(group), Variable(e.integer(0))
        for _ in e.range(0, (v.shape[0] + run - 1) // run):
            count = e.min(v.shape[0] - first, run)
            for k in e.range(0, count):
                node = first + k
                for block in e.range(0, blocks):
                    for c in range(TILE):
                        r.row(block).row(k)[c] = 0.0
                for some in _runs(e, touches[node], touches[node + 1]):
                    flows = e.sums(len(some))
                    for touch, flow in zip(some, flows, strict=True):
                        for t in e.range(starts[touch], starts[touch + 1]):
                            flow.add_product(weights[t], v[others[t]] - v[node])
                        flow.set(flow * a.row(group)[points[touch]])
                    rows = [psi.row(points[touch]) for touch in some]
                    for block in e.range(0, blocks):
                        target = r.row(block).row(k)
                        for c in range(TILE):
                            total = target[c]
                            for row, flow in zip(rows, flows, strict=True):
                                total = e.fma(row[block * TILE + c], flow, total)
                            target[c] = total
            _add_products(e, zs.row(group), first, count, r, out.row(group))
            first.set(first + run)


def _add_products(e: Emitter, z: Lanes, first: Value, count: Value, r: Lanes, out: Lanes) -> None:
    """Add z[first:first + count]^T r to out (outputs, modes), a tile at a time."""
    for outputs in e.range(0, z.shape[0]):
        for modes in e.range(0, r.shape[0]):
            left, right = z.row(outputs).row(first), r.row(modes)
            places = [out.row(outputs * TILE + i) + modes * TILE for i in range(TILE)]
            tile = [e.sums(TILE) for _ in places]
            for k in e.range(0, count * TILE, TILE):
                loads = [right[k + j] for j in range(TILE)]
                for i, sums in enumerate(tile):
                    adjoint = left[k + i]
                    for total, load in zip(sums, loads, strict=True):
                        total.add_product(adjoint, load)
            for place, sums in zip(places, tile, strict=True):
                for j, total in enumerate(sums):
                    place[j] = place[j] + total


@kernel
def mode_loads(*arguments: Any) -> None:
    """Compute the modes' loads r for as many nodes at a time as `loads` holds; add z^T r to out.

    Node i meets the points points[touches[i]:touches[i + 1]], and each such meeting has a row of
    terms, which name the node at the edge's other end.
    """
    _mode_loads(arguments)
