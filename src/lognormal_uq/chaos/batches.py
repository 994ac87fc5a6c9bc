"""Running a function of samples over a batch of any size: checked, in pieces, on all cores."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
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


Piece = Callable[[Array, slice, Array | None], tuple[Array, ...]]
"""Maps y[rows], the rows, and perhaps zeros that it may use for its last result, to the results."""


class NotFiniteError(ValueError):
    """Raised by a piece of a batch, which does not know the row's number in the whole."""


def _is_tensor(y: Any) -> bool:
    """Return whether y is a torch tensor, without importing torch."""
    return "torch" in sys.modules and isinstance(y, sys.modules["torch"].Tensor)


class Evaluable(ABC):
    """A function of samples that takes arrays and torch tensors alike."""

    @cached_property
    @abstractmethod
    def _size(self) -> tuple[int, int]:
        """The `dim` and `work` of `over_samples`."""

    @abstractmethod
    def _values(self, y: Array, rows: slice, zeros: Array | None) -> tuple[Array]:
        """The `Piece` that gives the values."""

    @abstractmethod
    def torch(self) -> Any:
        """Return the function as a new torch module."""

    @cached_property
    def _modules(self) -> dict[Any, Any]:
        return {}

    def __call__(self, y: Any) -> Any:
        """Map (n, dim) to (n, n_outputs); one sample (dim,) drops the first axis.

        A torch tensor gives a differentiable tensor on its device.
        """
        if type(y) is np.ndarray or not _is_tensor(y):
            return over_samples(self._values, y, *self._size)[0]
        if y.device not in self._modules:
            self._modules[y.device] = self.torch().to(y.device)
        return self._modules[y.device](y)


def over_samples(function: Piece, y: ArrayLike, dim: int, work: int) -> tuple[Array, ...]:
    """Return the function's results, joined over pieces of y; one sample drops the first axis.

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
            return tuple([part[0] for part in function(y[None], slice(0, 1), None)])
        return _in_pieces(function, y, max(1, _PIECE_WORK // (work * W)) * W)
    except NotFiniteError:
        as_samples(y, dim)  # raises the error that names the row
        raise


def _in_pieces(function: Piece, y: Array, size: int) -> tuple[Array, ...]:
    if len(y) <= size:
        return function(y, slice(0, len(y)), None)
    shapes = [(len(y), *part.shape[1:]) for part in function(y[:0], slice(0, 0), None)]
    n_bytes = 8.0 * sum(np.prod(shape, dtype=float) for shape in shapes)
    require_memory(n_bytes, f"the result for {len(y):,} samples", "pass fewer at a time")
    results = tuple(np.zeros(shape) for shape in shapes)

    def fill(rows: slice) -> None:
        for result, part in zip(results, function(y[rows], rows, results[-1][rows]), strict=True):
            result[rows] = part  # costs nothing if the part is already there

    with serial_blas():
        thread_map(fill, spans(len(y), size))
    return results
