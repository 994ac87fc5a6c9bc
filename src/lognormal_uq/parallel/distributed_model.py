"""A batched model whose batches are shared out among workers."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array
from ..core.threads import spans
from .workers import Workers, workers

_SHARED_OUT = ("value_and_jacobian", "value_and_misfit_gradient")


def _evaluate(model: Any, item: tuple[str, Array, tuple[Any, ...]]) -> Any:
    """Return what the method returns, or its error if that carries the other rows' values."""
    method, y, shared = item
    try:
        return getattr(model, method)(y, *shared)
    except ValueError as error:
        if hasattr(error, "rows"):
            return error
        raise


def _joined_failure(parts: list[Any], batches: list[slice]) -> Exception:
    """Return one error for the whole call from those of its batches."""
    rows, values = [], []
    for part, batch in zip(parts, batches, strict=True):
        if isinstance(part, Exception):
            error: Any = part
            rows.append(batch.start + np.asarray(error.rows))
            values.append(error.values)
        else:
            values.append(part[0] if isinstance(part, tuple) else part)
    return type(error)(np.concatenate(rows), np.concatenate(values))


class DistributedModel:
    """`model`, with its values, Jacobians and misfit gradients computed by workers."""

    def __init__(self, model: Any, pool: Workers) -> None:
        self._model, self._pool = model, pool

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self._model, name)
        if name in _SHARED_OUT and attribute is not None:
            return partial(self._evaluate, name)
        return attribute

    def __call__(self, y: ArrayLike) -> Any:
        return self._evaluate("__call__", y)

    def _evaluate(self, method: str, y: ArrayLike, *shared: Any) -> Any:
        y = np.asarray(y)
        if y.ndim != 2 or len(y) == 0:
            return getattr(self._model, method)(y, *shared)
        # Whole SIMD groups, cut by the number of samples alone: the workers cannot change a result.
        batches = spans(len(y), 8 * math.ceil(math.sqrt(len(y)) / 8))
        parts = list(self._pool.map(_evaluate, ((method, y[rows], shared) for rows in batches)))
        if any(isinstance(part, Exception) for part in parts):
            raise _joined_failure(parts, batches)
        if method == "__call__":
            return np.concatenate(parts)
        return tuple(np.concatenate(arrays) for arrays in zip(*parts, strict=True))


@contextmanager
def distribute(model: Any, executor: Any) -> Iterator[Any]:
    """Yield a stand-in for `model` that evaluates on the executor; for None, `model` itself."""
    if executor is None:
        yield model
    else:
        with workers(model, executor) as pool:
            yield DistributedModel(model, pool)
