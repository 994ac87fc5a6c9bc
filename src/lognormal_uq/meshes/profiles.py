"""Functions of space that are plain data, so that a study file and a checkpoint can hold them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array, finite, read_only
from ..core.threads import spans


@dataclass(frozen=True, init=False, eq=False)
class Plane:
    """The function value + gradient . (x - at), such as a regional water table."""

    value: float
    gradient: Array
    at: Array

    def __init__(self, value: float, gradient: ArrayLike, at: ArrayLike | None = None) -> None:
        slope = np.ravel(finite(gradient, "gradient"))
        origin = np.zeros_like(slope) if at is None else np.ravel(finite(at, "at"))
        if origin.shape != slope.shape:
            raise ValueError(f"gradient has {len(slope)} components, but at has {len(origin)}.")
        vars(self).update(value=float(finite(value, "value")))
        vars(self).update(gradient=read_only(slope), at=read_only(origin))

    def __call__(self, x: Array) -> Array:
        _require_dimension(len(self.at), x, "plane's gradient")
        return self.value + (np.moveaxis(x, 0, -1) - self.at) @ self.gradient


@dataclass(frozen=True, init=False, eq=False)
class Polyline:
    """Values at points (n, dim) along a line, such as a river's gauges, joined linearly.

    Any x takes the value at the nearest place on the line.
    """

    points: Array
    values: Array

    def __init__(self, points: ArrayLike, values: ArrayLike) -> None:
        x, levels = finite(points, "points"), finite(values, "values")
        if x.ndim != 2 or len(x) < 2 or levels.shape != (len(x),):
            raise ValueError(
                f"A line needs points (n, dim) and values (n,) with n at least 2, "
                f"not {x.shape} and {levels.shape}."
            )
        if not np.diff(x, axis=0).any(axis=1).all():
            raise ValueError("Two successive points of the line coincide; remove one of them.")
        vars(self).update(points=read_only(x), values=read_only(levels))

    def __call__(self, x: Array) -> Array:
        _require_dimension(self.points.shape[1], x, "line's points")
        flat, step = x.reshape(len(x), -1).T, np.diff(self.points, axis=0)
        place = np.empty(len(flat))
        for span in spans(len(flat), 1 + 2**18 // len(step)):
            offset = flat[span, None] - self.points[:-1]
            along = np.clip((offset * step).sum(axis=2) / (step**2).sum(axis=1), 0, 1)
            piece = ((offset - along[..., None] * step) ** 2).sum(axis=2).argmin(axis=1)
            place[span] = piece + along[np.arange(len(piece)), piece]
        return np.interp(place, np.arange(len(self.values)), self.values).reshape(x.shape[1:])


def _require_dimension(dim: int, x: Array, what: str) -> None:
    if dim != len(x):
        raise ValueError(f"The mesh is {len(x)}-D, but the {what} is {dim}-D.")
