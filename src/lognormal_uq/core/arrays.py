"""Array types and the checks that every stage applies to its input."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]
Singles = NDArray[np.float32]
IntArray = NDArray[np.integer[Any]]
BoolArray = NDArray[np.bool_]

State = dict[str, Any]
"""An object as plain data: a nested dict of arrays, numbers, strings and lists of strings."""


def finite(values: ArrayLike, name: str) -> Array:
    """Return `values` as float64, or raise an error that names the first NaN or infinity."""
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():
        raise ValueError(f"{name} has {values.mask.sum()} masked entries; fill or remove them.")
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, not {array.dtype} ({values!r:.60}).")
    array = array.astype(np.float64, copy=False)
    if not np.isfinite(array).all():
        where = np.argwhere(~np.isfinite(array))[0].tolist() if array.ndim else []
        raise ValueError(
            f"{name}{where or ''} is {array[tuple(where)]}; NaN and infinity are not allowed, "
            "so remove or replace that value."
        )
    return array


def as_samples(y: ArrayLike, dim: int) -> tuple[Array, bool]:
    """Return y as a contiguous (n, dim) array, and whether it was one sample of shape (dim,)."""
    array = finite(y, "y")
    if array.ndim not in (1, 2) or array.shape[-1] != dim:
        raise ValueError(
            f"y has shape {array.shape}, but there are {dim} modes; "
            f"pass (n_samples, {dim}), or ({dim},) for one sample."
        )
    return np.ascontiguousarray(array.reshape(-1, dim)), array.ndim == 1


def count(value: object, name: str, least: int = 1) -> int:
    """Return `value` as an int, refusing fractions and values below `least`."""
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if isinstance(value, bool) or not whole or int(value) < least:  # type: ignore[call-overload]
        raise ValueError(f"{name}={value!r} must be a whole number, at least {least}.")
    return int(value)  # type: ignore[call-overload]


def read_only(values: ArrayLike, dtype: type = np.float64) -> NDArray[Any]:
    """Return a contiguous copy that cannot be written to."""
    array: NDArray[Any] = np.array(values, dtype=dtype, order="C")
    array.flags.writeable = False
    return array
