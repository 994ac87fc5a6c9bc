"""Arrays that hold one sample in each SIMD lane, and the sizes that suit the processor.

A lane array has the shape (groups, ..., LANES): sample i is lane i % LANES of group i // LANES.
"""

from __future__ import annotations

import math

from numba.core.registry import cpu_target

from ..core.arrays import Array
from ..core.simd import aligned_empty

_AVX512 = "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2].split(",")

LANES = 8 if _AVX512 else 4
"""Samples that are solved together: the doubles in one register."""

TILE = 4 if _AVX512 else 3
"""The side of a square of sums that fits in the registers beside its operands."""


def empty_lanes(*shape: int) -> Array:
    """Return an uninitialised (*shape, LANES) array that starts on a cache line."""
    return aligned_empty(math.prod(shape) * LANES).reshape(*shape, LANES)


def to_lanes(rows: Array, out: Array) -> Array:
    """Copy (n, m) into `out`, (groups, m, LANES). Spare lanes repeat the last row."""
    groups, rest = divmod(len(rows), LANES)
    if groups:
        out[:groups] = rows[: groups * LANES].reshape(groups, LANES, -1).transpose(0, 2, 1)
    if rest:
        out[groups, :, :rest] = rows[-rest:].T
        out[groups, :, rest:] = rows[-1, :, None]
    return out


def from_lanes(lanes: Array, out: Array) -> None:
    """Copy (groups, ..., LANES) into the rows of `out`, (n, ...)."""
    samples = lanes.transpose(0, -1, *range(1, lanes.ndim - 1))
    groups, rest = divmod(len(out), LANES)
    if groups:
        out[: groups * LANES].reshape(groups, LANES, *out.shape[1:])[...] = samples[:groups]
    if rest:
        out[-rest:] = samples[groups, :rest]
