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
