"""Models as the fit calls them: a user's function, and a few combinations of many outputs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.arrays import Array, BoolArray
from ...core.threads import spans
from ...parallel import UMBridgeFunction, is_umbridge


def as_values(result: Any, n: int) -> Array:
    """Return a function's values for n samples as (n, n_outputs)."""
    values = np.asarray(result)
    if values.dtype.kind not in "biuf" or values.ndim not in (1, 2) or len(values) != n:
        raise ValueError(
            f"the values for {n} samples have shape {values.shape} and type {values.dtype}; "
            f"they must be real numbers of shape ({n},) or ({n}, n_outputs)."
        )
    return values.astype(float).reshape(n, -1)


def as_jacobians(result: Any, shape: tuple[int, int, int]) -> Array:
    """Return a function's Jacobians in the given shape (n, n_outputs, dim)."""
    jacobians = np.asarray(result, float)
    if jacobians.shape != shape and (shape[1] != 1 or jacobians.shape != shape[::2]):
        raise ValueError(f"the Jacobians have shape {jacobians.shape}; they must have {shape}.")
    return jacobians.reshape(shape)


@dataclass(frozen=True)
class Function:
    """A user's batched function, with the shapes of its results checked."""

    function: Callable[[Array], Any]
    with_jacobian: Callable[[Array], Any] | None

    def __call__(self, y: Array) -> Array:
        return as_values(self.function(y.copy()), len(y))

    @property
    def value_and_jacobian(self) -> Callable[[Array], tuple[Array, Array]] | None:
        """The checked function for values and Jacobians, if the user gave one."""
        return None if self.with_jacobian is None else self._both

    def _both(self, y: Array) -> tuple[Array, Array]:
        result = self.with_jacobian(y.copy())  # type: ignore[misc]
        if not (isinstance(result, tuple | list) and len(result) == 2):
            raise ValueError("value_and_jacobian must return a pair: the values and the Jacobians.")
        values = as_values(result[0], len(y))
        return values, as_jacobians(result[1], (*values.shape, y.shape[1]))


def as_function(function: Any, value_and_jacobian: Any, dim: int) -> Function:
    """Wrap a callable or a UM-Bridge model of `dim` inputs."""
    if is_umbridge(function):
        function = UMBridgeFunction(function)
        value_and_jacobian = value_and_jacobian or function.value_and_jacobian
    if not callable(function) or not (value_and_jacobian is None or callable(value_and_jacobian)):
        raise ValueError(
            "function and value_and_jacobian must be callable; for samples, use fit_samples."
        )
    if getattr(function, "n_modes", dim) != dim:
        raise ValueError(f"b has {dim} entries, but the model has {function.n_modes} inputs.")
    return Function(function, value_and_jacobian)


@dataclass(frozen=True)
class Projected:
    """A model whose Jacobian is that of directions @ t, with t = G, or log |G| where `logs`."""

    model: Any
    directions: Array
    logs: BoolArray

    def __call__(self, y: Array) -> Array:
        return self.model(y)

    def value_and_jacobian(self, y: Array) -> tuple[Array, Array]:
        """Return G and the projected Jacobian (n, n_directions, dim)."""
        if not isinstance(self.model, Function):
            return self.model.value_and_projected_jacobian(y, self.directions, self.logs)
        size = max(8, 2**24 // (len(self.logs) * y.shape[1]))
        values, slopes = zip(*(self._piece(y[rows]) for rows in spans(len(y), size)), strict=True)
        return np.concatenate(values), np.concatenate(slopes)

    def _piece(self, y: Array) -> tuple[Array, Array]:
        values, jacobians = self.model.value_and_jacobian(y)
        return values, self.directions @ (jacobians / np.where(self.logs, values, 1.0)[:, :, None])
