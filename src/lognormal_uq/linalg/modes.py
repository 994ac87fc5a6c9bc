"""Dense products of lane arrays with a matrix psi (points, modes) that all samples share.

psi has a multiple of POINTS rows and of TILE columns. Each pass over it serves every group.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from ..core.jit import kernel
from .emit import Emitter, Lanes, Numbers, Value, Variable, routine

POINTS = 6
"""Rows of psi in a register block, which spans two groups."""

LOG_LIMIT = 700.0
"""The largest |log a|. float64 ends near 709, and the matrix entries need some room."""

_ROUND = 1.5 * 2**52 + 1023  # adding it leaves the nearest integer, biased, in the lowest bits
_LOG2_HIGH, _LOG2_LOW = 0.6931471803691238, 1.9082149292705877e-10


def _exp(e: Emitter, arguments: list[Value]) -> list[Value]:
    """Return exp(t) = 2^n exp(r), |r| <= log(2) / 2, by Taylor's series, within 2 ulp."""
    rounded = [e.fma(t, 1 / math.log(2), _ROUND) for t in arguments]
    rests = [
        e.fma(n - _ROUND, -_LOG2_LOW, e.fma(n - _ROUND, -_LOG2_HIGH, t))
        for n, t in zip(rounded, arguments, strict=True)
    ]
    series = [e.vector(1 / math.factorial(12))] * len(rests)
    for power in reversed(range(12)):
        series = [
            e.fma(s, r, 1 / math.factorial(power)) for s, r in zip(series, rests, strict=True)
        ]
    return [s * e.as_exponent(n) for s, n in zip(series, rounded, strict=True)]


def _pairs(e: Emitter, count: Value) -> Iterator[list[Value]]:
    """Loop over the groups two at a time."""
    for first in e.range(0, count, 2):
        for size in e.cases(e.min(count - first, 2), (1, 2)):
            yield [first + i for i in range(size)]


@routine
def _exponentials(e: Emitter, psi: Numbers, mean: Numbers, y: Lanes, a: Lanes, bad: Lanes) -> None:
    for start in e.range(0, psi.shape[0], 8 * POINTS):
        stop = e.min(start + 8 * POINTS, psi.shape[0])
        for groups in _pairs(e, y.shape[0]):
            for point in e.range(start, stop, POINTS):
                rows = [psi.row(point + i) for i in range(POINTS)]
                sums = [
                    [Variable(e.vector(mean[point + i])) for _ in groups] for i in range(POINTS)
                ]
                for mode in e.range(0, y.shape[1]):
                    weights = [y.row(group)[mode] for group in groups]
                    for row, totals in zip(rows, sums, strict=True):
                        value = row[mode]
                        for total, weight in zip(totals, weights, strict=True):
                            total.add_product(value, weight)
                for i, totals in enumerate(sums):
                    for group, total in zip(groups, totals, strict=True):
                        a.row(group)[point + i] = total
        for group in e.range(0, y.shape[0]):
            for point in e.range(start, stop, POINTS):
                values, flag = a.row(group) + point, bad[group]
                logs = [values[i] for i in range(POINTS)]
                for t in logs:
                    flag = e.select(e.abs(t) < LOG_LIMIT, flag, math.nan)
                bad[group] = flag
                for i, value in enumerate(_exp(e, logs)):
                    values[i] = value + flag if i == 0 else value


@kernel
def exponentials(*arguments: Any) -> None:
    """Set a = exp(mean + psi y). `bad` (groups, LANES) starts at zero.

    Where a is out of range, `bad` and at least one value of a become NaN.
    """
    _exponentials(arguments)


@routine
def _contract(e: Emitter, psi: Numbers, s: Lanes, out: Lanes) -> None:
    for point in e.range(0, psi.shape[0], POINTS):
        rows = [psi.row(point + i) for i in range(POINTS)]
        for groups in _pairs(e, s.shape[0]):
            weights = [[s.row(group)[point + i] for group in groups] for i in range(POINTS)]
            for mode in e.range(0, out.shape[1]):
                totals = [out.row(group)[mode] for group in groups]
                for row, pair in zip(rows, weights, strict=True):
                    value = row[mode]
                    totals = [e.fma(value, w, t) for w, t in zip(pair, totals, strict=True)]
                for group, total in zip(groups, totals, strict=True):
                    out.row(group)[mode] = total


@kernel
def contract(*arguments: Any) -> None:
    """Add psi^T s to out, for s (groups, points, LANES) and out (groups, modes, LANES)."""
    _contract(arguments)
