"""Running a function of samples over a batch of any size: checked, in pieces, on all cores."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array, as_samples
from ..core.blas import serial_blas
from ..core.memory import require_memory
from ..core.threads import spans, thread_map
from .kernels import W

_PIECE_WORK = 2**23
_FLOAT = np.dtype(np.float64)


class NotFiniteError(ValueError):
    """Raised by a piece of a batch, which does not know the row's number in the whole."""


def is_tensor(y: Any) -> bool:
    """Return whether y is a torch tensor, without importing torch."""
    return (
        type(y) is not np.ndarray
        and "torch" in sys.modules
        and isinstance(y, sys.modules["torch"].Tensor)
    )


def over_samples(
    function: Callable[[Array, slice], tuple[Array, ...]], y: ArrayLike, dim: int, work: int
) -> tuple[Array, ...]:
    """Return function(y[rows], rows), joined over pieces of y; one sample drops the first axis.

    `work` is about the multiply-adds for one sample. The kernels check that y is finite as they
    read it, which saves a pass over a large batch.
    """
    if not (
        type(y) is np.ndarray
        and y.dtype is _FLOAT
        and 0 < y.ndim < 3
        and y.shape[-1] == dim
        and y.flags.carray
    ):
        rows, single = as_samples(y, dim)
        y = np.require(rows[0] if single else rows, requirements=["C", "A", "W"])
    try:
        if y.ndim == 1:
            return tuple([part[0] for part in function(y[None], slice(0, 1))])
        return _in_pieces(function, y, max(1, _PIECE_WORK // (work * W)) * W)
    except NotFiniteError:
        as_samples(y, dim)  # raises the error that names the row
        raise


def _in_pieces(
    function: Callable[[Array, slice], tuple[Array, ...]], y: Array, size: int
) -> tuple[Array, ...]:
    if len(y) <= size:
        return function(y, slice(0, len(y)))
    shapes = [(len(y), *part.shape[1:]) for part in function(y[:0], slice(0, 0))]
    n_bytes = 8.0 * sum(np.prod(shape, dtype=float) for shape in shapes)
    require_memory(n_bytes, f"the result for {len(y):,} samples", "pass fewer at a time")
    results = tuple(np.empty(shape) for shape in shapes)

    def fill(rows: slice) -> None:
        for result, part in zip(results, function(y[rows], rows), strict=True):
            result[rows] = part

    with serial_blas():
        thread_map(fill, spans(len(y), size))
    return results
