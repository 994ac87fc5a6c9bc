"""Boundaries and regions chosen by coordinates, for mesh files that have no groups."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import skfem

from ..core.arrays import Array, BoolArray
from .geometry import axes_of

Limits = Mapping[str, Any]
"""For any of the mesh's axes: one coordinate or a pair of them, each a number, "min" or "max"."""


def box(mesh: skfem.Mesh, name: str, limits: Limits) -> Callable[[Array], BoolArray]:
    """Return the function of x that is true within the limits, up to round-off."""
    axes, first, last = axes_of(mesh), mesh.p.min(axis=1), mesh.p.max(axis=1)
    if not limits or not set(limits) <= set(axes):
        raise ValueError(
            f"{name!r} sets {', '.join(sorted(limits)) or 'no axis'}, but must set one or more of "
            f"the mesh's axes, {', '.join(axes)}."
        )
    low, high = first.copy(), last.copy()
    for axis, given in limits.items():
        i = axes.index(axis)
        named = {"min": first[i], "max": last[i]}
        pair = given if isinstance(given, list | tuple) else [given]
        ends = [named[end] if isinstance(end, str) else end for end in pair]
        low[i], high[i] = min(ends), max(ends)
    slack = 1e-9 * (last - first) + 16 * np.spacing(np.maximum(-first, last))

    def inside(x: Array) -> BoolArray:
        return ((low - slack <= x.T) & (high + slack >= x.T)).all(axis=-1)

    inside.__name__ = repr(name)
    return inside
