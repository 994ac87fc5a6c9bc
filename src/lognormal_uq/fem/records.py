"""Assembled problems, equations and observables as plain data."""

from __future__ import annotations

from dataclasses import fields, is_dataclass
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from ..core.arrays import State
from ..meshes.profiles import Plane, Polyline
from .equation import Diffusion
from .observables import Average, Field, Outflow, Outputs, PointValues
from .readout import Readout
from .stiffness import Edges
from .system import System

_ASSEMBLED = System, Edges, Readout, Outputs
_GIVEN = Diffusion, Plane, Polyline, PointValues, Average, Outflow, Field
_RECORDS: dict[str, Any] = {kind.__name__: kind for kind in _ASSEMBLED + _GIVEN}


class NotDataError(TypeError):
    """The value holds a function."""


def encode(value: Any) -> Any:
    """Return a value as an item of a `State`. Users' text is never used as a key."""
    kind = type(value).__name__
    if isinstance(value, np.ndarray | float):
        return value
    if isinstance(value, str | Integral):
        return str(value) if isinstance(value, str) else int(value)
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return value
    if value is None:
        return {"kind": "none"}
    if _RECORDS.get(kind) is type(value):
        names = [field.name for field in fields(value)] if is_dataclass(value) else value._fields
        return {"kind": kind} | {name: encode(getattr(value, name)) for name in names}
    if isinstance(value, sparse.csr_array):
        parts = {"data": value.data, "indices": value.indices, "indptr": value.indptr}
        return {"kind": "sparse", "shape": np.array(value.shape)} | parts
    if isinstance(value, dict):
        return {"kind": "dict", "pairs": encode(tuple(value.items()))}
    if isinstance(value, tuple) and value and all(isinstance(item, str) for item in value):
        return list(value)
    if isinstance(value, tuple):
        return {"kind": "tuple"} | {f"item_{i}": encode(item) for i, item in enumerate(value)}
    raise NotDataError(kind)


def decode(state: Any) -> Any:
    """Return the value that `encode` was given."""
    if not isinstance(state, dict):
        return state
    kind = state["kind"]
    items: State = {key: decode(item) for key, item in state.items() if key != "kind"}
    if kind == "none":
        return None
    if kind == "sparse":
        parts = items["data"], items["indices"], items["indptr"]
        matrix = sparse.csr_array(parts, tuple(items["shape"]))
        matrix.check_format()
        return matrix
    if kind == "dict":
        return dict(items["pairs"])
    if kind == "tuple":
        return tuple(items[f"item_{i}"] for i in range(len(items)))
    return _RECORDS[kind](**items)
