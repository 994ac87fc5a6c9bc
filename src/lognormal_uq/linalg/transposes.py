"""Copying between samples in rows and samples in lanes."""

from __future__ import annotations

from typing import Any

from ..core.arrays import Array
from ..core.jit import kernel
from .emit import Emitter, Lanes, Numbers, Value, Variable, routine
from .lanes import LANES, empty_lanes


@routine
def _to_lanes(e: Emitter, rows: Numbers, out: Lanes) -> None:
    for group in e.range(0, out.shape[0]):
        given = [rows.row(e.min(group * LANES + i, rows.shape[0] - 1)) for i in range(LANES)]
        for j in e.range(0, rows.shape[1]):
            for lane, row in enumerate(given):
                (out.row(group) + j).as_numbers()[lane] = row[j]


@kernel
def to_lanes(*arguments: Any) -> None:
    """Copy rows (n, m) into out (groups, m, LANES). Spare lanes repeat the last row."""
    _to_lanes(arguments)


def as_lanes(rows: Array) -> Array:
    """Return rows (n, m) as a new lane array."""
    out = empty_lanes(-(-len(rows) // LANES), rows.shape[1])
    to_lanes(rows.copy(), out)
    return out


@routine
def _to_rows(
    e: Emitter, lanes: Lanes, offset: Numbers, first: Value, out: Numbers, flags: Numbers
) -> None:
    for sample in e.range(0, out.shape[0]):
        flag = Variable(flags[sample])
        for i in e.range(0, e.min(lanes.shape[1], out.shape[1] - first)):
            source = lanes.row(sample // LANES).row(i).as_numbers() + sample % LANES
            for is_shifted in e.cases(e.min(offset.shape[0], 1), (0, 1)):
                for j in e.range(0, out.shape[2]):
                    value = source[j * LANES] + offset[j] if is_shifted else source[j * LANES]
                    out.row(sample).row(first + i)[j] = value
                    flag.set(flag + value * 0.0)
        flags[sample] = flag


@kernel
def to_rows(*arguments: Any) -> None:
    """Copy lanes (groups, a, b, LANES), which may be padded, into out[:, first : first + a].

    Adds `offset` (b,) unless it is empty, and sets `flags` to NaN in rows that are not finite.
    """
    _to_rows(arguments)
