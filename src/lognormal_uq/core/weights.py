"""The matrices W of the products W J that a model returns instead of its whole Jacobian J."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Array, finite

Weights = Callable[[slice, Array], Array]
"""Maps some samples and their values to a W for each, (samples, r x outputs), or to one for all."""


def given_weights(w: ArrayLike, shape: tuple[int, int], name: str = "w") -> Weights:
    """Return W = w, which has a row for each sample, as the values' `shape`, or one for all."""
    array = finite(w, name)
    if array.shape not in (shape, shape[1:]):
        raise ValueError(f"{name} has shape {array.shape}, but must be {shape} or {shape[1:]}.")
    array = np.ascontiguousarray(array)
    return lambda rows, _: array[rows if array.ndim == 2 else None]


def misfit_weights(data: ArrayLike, precision: ArrayLike, shape: tuple[int, int]) -> Weights:
    """Return W = precision (G - data), for a precision matrix or its diagonal."""
    observed, matrix = given_weights(data, shape, "data"), finite(precision, "precision")
    if matrix.shape != shape[1:] * matrix.ndim or matrix.ndim > 2:
        raise ValueError(
            f"precision has shape {matrix.shape}, but must be {shape[1:]} or {shape[1:] * 2}, "
            "for the model's outputs."
        )

    def weights(rows: slice, values: Array) -> Array:
        with np.errstate(all="ignore"):  # a sample that fails is found by its results
            misfit = values - observed(rows, values)
            return misfit * matrix if matrix.ndim < 2 else (matrix @ misfit[:, :, None])[:, :, 0]

    return weights


def projection_weights(matrix: Array, logs: ArrayLike) -> Weights:
    """Return W = matrix, with its columns divided by G where `logs` holds."""
    is_log = np.asarray(logs, dtype=bool)
    if is_log.shape not in ((), matrix.shape[1:]):
        raise ValueError(f"logs has shape {is_log.shape}, but must be () or {matrix.shape[1:]}.")

    def weights(rows: slice, values: Array) -> Array:
        if not is_log.any():
            return matrix.reshape(1, -1)
        with np.errstate(all="ignore"):
            return (matrix * (1 / np.where(is_log, values, 1.0))[:, None]).reshape(len(values), -1)

    return weights


def as_projection(matrix: ArrayLike, n_outputs: int) -> Array:
    """Return a matrix (r, n_outputs), or refuse it."""
    array = finite(matrix, "The projection")
    if array.ndim != 2 or array.shape[1] != n_outputs or len(array) == 0:
        raise ValueError(f"The projection has shape {array.shape}, but must be (r, {n_outputs}).")
    return np.ascontiguousarray(array)
