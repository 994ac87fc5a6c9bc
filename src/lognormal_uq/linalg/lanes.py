"""Arrays that hold one sample in each SIMD lane, and the sizes that suit the processor.

A lane array has the shape (groups, ..., LANES): sample i is lane i % LANES of group i // LANES.
"""

from __future__ import annotations

import math

import numpy as np
from numba.core.registry import cpu_target

from ..core.arrays import Array
from ..core.simd import aligned_empty

_, _CPU, _FEATURES = cpu_target.target_context.codegen().magic_tuple()
_AVX512 = "+avx512f" in _FEATURES.split(",") and _CPU not in ("generic", "haswell")

LANES = 8 if _AVX512 else 4
"""Samples that are solved together: the doubles in one register."""

TILE = 4 if _AVX512 else 3
"""The side of a square of sums that fits in the registers beside its operands."""


def empty_lanes(*shape: int) -> Array:
    """Return an uninitialised (*shape, LANES) array that starts on a cache line."""
    return aligned_empty(math.prod(shape) * LANES).reshape(*shape, LANES)


def to_lanes(rows: Array) -> Array:
    """Map (n, m) to (groups, m, LANES), with zeros in the lanes that are left over."""
    groups, spare = -(-len(rows) // LANES), -len(rows) % LANES
    if spare:
        rows = np.concatenate([rows, np.zeros((spare, rows.shape[1]))])
    lanes = empty_lanes(groups, rows.shape[1])
    lanes[...] = rows.reshape(groups, LANES, -1).transpose(0, 2, 1)
    return lanes


def from_lanes(lanes: Array, out: Array) -> None:
    """Copy (groups, ..., LANES) into the rows of `out`, (n, ...)."""
    samples = lanes.transpose(0, -1, *range(1, lanes.ndim - 1))
    groups, rest = divmod(len(out), LANES)
    out[: groups * LANES].reshape(groups, LANES, *out.shape[1:])[...] = samples[:groups]
    if rest:
        out[-rest:] = samples[groups, :rest]
