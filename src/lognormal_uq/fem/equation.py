"""The data of the diffusion equation."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.arrays import finite, read_only
from ..meshes.parts import label_of


@dataclass(frozen=True, eq=False)
class Diffusion:
    """-div(a A grad u) = source + wells. What is not named has no source and no flow.

    A boundary is a name, a numeric tag or a function of x; a name or tag may be an inner line, such
    as a river. Values on boundaries are numbers or functions of x. A bare value instead of a dict
    holds on the whole outer boundary.

    source: a number, a cell array, a function of x, or a dict of these by region.
    dirichlet: {boundary: u}. A node between two fixed values takes their mean.
    inflow: {boundary: q}, for a du/dn = q. On an inner line, q enters once a unit of length.
    robin: {boundary: (c, g)}, for -a du/dn = c (u - g), with c >= 0.
    wells: (points, rates), injection positive.
    degree: 1 for linear or bilinear elements, 2 for quadratic ones.
    anisotropy: the fixed tensor A, as a symmetric positive definite (dim, dim) matrix, its diagonal
        (dim,), or a dict of these by region. The default is the identity.
    """

    source: Any = 0.0
    dirichlet: Any = None
    inflow: Any = None
    robin: Any = None
    wells: Any = None
    degree: int = 1
    anisotropy: Any = None

    def __post_init__(self) -> None:
        if isinstance(self.degree, bool) or self.degree not in (1, 2):
            raise ValueError(f"degree={self.degree!r} must be 1 (linear) or 2 (quadratic).")
        object.__setattr__(self, "degree", int(self.degree))
        checks = {
            "source": _cell_data,
            "dirichlet": _boundary_value,
            "inflow": _boundary_value,
            "robin": _robin_pair,
            "anisotropy": _tensor,
        }
        for name, check in checks.items():
            data = getattr(self, name)
            if isinstance(data, Mapping):
                data = {key: check(data[key], f"{name}[{label_of(key)}]") for key in data}
            elif data is not None or name == "source":
                data = check(data, name)
            object.__setattr__(self, name, data)
        if self.wells is not None:
            points, rates = _pair(self.wells, "wells", "(points, rates)")
            wells = finite(points, "The wells' points"), finite(rates, "The wells' rates")
            object.__setattr__(self, "wells", tuple(map(read_only, wells)))

    def conditions(self, kind: str) -> dict[Any, Any]:
        """Return "dirichlet", "inflow" or "robin" by boundary; None is the whole boundary."""
        data = getattr(self, kind)
        return data if isinstance(data, dict) else {} if data is None else {None: data}

    def __str__(self) -> str:
        parts = [f"source {_brief(self.source)}"]
        for kind, words in (("dirichlet", "u ="), ("inflow", "inflow"), ("robin", "Robin")):
            for key, value in self.conditions(kind).items():
                where = "the whole boundary" if key is None else label_of(key)
                parts.append(f"{words} {_brief(value)} on {where}")
        if self.wells is not None:
            parts.append(f"wells with a total rate of {self.wells[1].sum():g}")
        if self.anisotropy is not None:
            parts.append("anisotropic")
        return "; ".join([*parts, f"{('linear', 'quadratic')[self.degree - 1]} elements"])


def _brief(value: Any) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_brief, value))})"
    return f"{value:g}" if isinstance(value, float) else "(varying)"


def _pair(value: Any, name: str, form: str) -> tuple[Any, Any]:
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise ValueError(f"{name} must be a pair {form}, not {value!r:.60}.")
    return value[0], value[1]


def _cell_data(value: Any, name: str) -> Any:
    if callable(value) or isinstance(value, str):
        return value
    array = finite(value, name)
    return read_only(array) if array.ndim else float(array)


def _boundary_value(value: Any, name: str) -> Any:
    if callable(value):
        return value
    array = finite(value, name)
    if array.ndim:
        raise ValueError(
            f"{name} has shape {array.shape}, but must be a number or a function of x."
        )
    return float(array)


def _robin_pair(value: Any, name: str) -> tuple[Any, Any]:
    c, g = _pair(value, name, "(c, g), for -a du/dn = c (u - g)")
    return _boundary_value(c, f"c of {name}"), _boundary_value(g, f"g of {name}")


def _tensor(value: Any, name: str) -> np.ndarray:
    array = finite(value, name)
    tensor = np.diag(array) if array.ndim == 1 else array
    if tensor.ndim != 2 or tensor.shape[0] != tensor.shape[1] or tensor.size == 0:
        raise ValueError(f"{name} has shape {array.shape}, but must be (dim, dim) or (dim,).")
    symmetric = np.abs(tensor - tensor.T).max() <= 1e-12 * np.abs(tensor).max()
    if not symmetric or np.linalg.eigvalsh(tensor)[0] <= 0:
        raise ValueError(f"{name}={array.tolist()} must be symmetric and positive definite.")
    return read_only((tensor + tensor.T) / 2)
