"""Regions and boundaries, chosen by name, numeric tag or function, and values given on them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any
from unicodedata import normalize

import numpy as np
import skfem

from ..core.arrays import Array, IntArray, finite
from .geometry import centroids, format_point
from .topology import facets_of

Part = str | int | Callable[[Array], Any] | None
"""A region or boundary: a name, a numeric tag, a function of x, or None for all of it."""

FILE_CELL, PARENT_CELL = ORIGINS = "file_cell", "parent_cell"
"""The keys of `mesh.cell_data` for the cell that each came from, in a file or a coarser mesh."""


class TaggedName(str):
    """A group's name that also knows its number, so that scikit-fem's copies keep both."""

    tag: int


def tagged(name: str, tag: int) -> TaggedName:
    """Return the key of a group that has both a name and a numeric tag."""
    key = TaggedName(name)
    key.tag = int(tag)
    return key


def select_cells(mesh: skfem.Mesh, region: Part) -> IntArray:
    """Return the sorted cells of a region. A function is asked at the centroids."""
    if region is None:
        return np.arange(mesh.nelements)
    if callable(region):
        return _where(region, centroids(mesh), "region", "cell")
    return _group(mesh.subdomains or {}, region, "region", "regions")


def select_facets(mesh: skfem.Mesh, boundary: Part) -> IntArray:
    """Return the sorted facets of a boundary.

    A function is asked at the midpoints of the outer facets. A name or tag gives the whole group,
    which may hold inner facets, such as those of a river.
    """
    facets, cell_facets = facets_of(mesh)
    if boundary is not None and not callable(boundary):
        return _group(mesh.boundaries or {}, boundary, "boundary", "boundaries")
    outer = np.flatnonzero(np.bincount(cell_facets.ravel()) == 1)
    if boundary is None:
        return outer
    corners = mesh.p[:, facets[:, outer]]
    # A side at x = 0.1 must have midpoints at exactly 0.1, which a mean of three need not give.
    midpoints = corners[:, 0] + (corners - corners[:, :1]).mean(axis=1)
    return outer[_where(boundary, midpoints, "boundary", "outer facet")]


def _where(test: Callable[[Array], Any], x: Array, what: str, item: str) -> IntArray:
    chosen = np.asarray(test(x))
    label = f"The {what} function {getattr(test, '__name__', test)}"
    if chosen.dtype != bool or chosen.shape not in ((), x.shape[1:]):
        raise ValueError(
            f"{label} returned {chosen.dtype} of shape {chosen.shape}, but must return one "
            f"True or False for each column of x, which has shape {x.shape}."
        )
    if not chosen.any():
        raise ValueError(
            f"{label} selects nothing: it is false at the midpoint of every {item}. Those lie "
            f"between {format_point(x.min(axis=1))} and {format_point(x.max(axis=1))}; "
            "compare coordinates with a tolerance."
        )
    return np.flatnonzero(np.broadcast_to(chosen, x.shape[1:]))


def _group(groups: Mapping[Any, Any], part: object, what: str, plural: str) -> IntArray:
    if isinstance(part, bool) or not isinstance(part, str | Integral):
        raise ValueError(f"A {what} is a name, a numeric tag or a function of x, not {part!r:.60}.")
    by_name = [key for key in groups if normalize("NFC", str(key)) == normalize("NFC", str(part))]
    by_tag = [key for key in groups if isinstance(key, TaggedName) and str(key.tag) == str(part)]
    found = (by_name or by_tag) if isinstance(part, str) else (by_tag or by_name)
    if not found:
        known = f"Its {plural} are {', '.join(map(label_of, groups))}."
        none = f"It has no named {plural}; define them in the mesh, or pass a function of x."
        raise ValueError(f"The mesh has no {what} {part!r}. {known if groups else none}")
    members = np.asarray(groups[found[0]])
    members = np.flatnonzero(members) if members.dtype == bool else np.unique(members)
    if len(members) == 0:
        raise ValueError(f"The {what} {part!r} of the mesh is empty, so it selects nothing.")
    return members.astype(np.intp)


def label_of(part: object) -> str:
    """Return a region or boundary as it is written in messages."""
    if isinstance(part, TaggedName) and part != str(part.tag):
        return f"{str(part)!r} (tag {part.tag})"
    return getattr(part, "__name__", repr(part))


def evaluate(function: Callable[[Array], Any], x: Array, name: str) -> Array:
    """Return a scalar function of space at the points x (dim, n), checked, as (n,)."""
    values = finite(function(x), name)
    if values.shape not in ((), x.shape[1:], (1, *x.shape[1:])):
        raise ValueError(
            f"{name} returned shape {values.shape} for x of shape {x.shape}; "
            f"it must return {x.shape[1:]}, one value for each point."
        )
    return np.broadcast_to(values, (1, *x.shape[1:]))[0]


def cell_values(mesh: skfem.Mesh, values: Any, name: str, default: float | None = None) -> Array:
    """Return one value for each cell, as (n_cells,).

    `values` is a number, a cell array, a function of x (asked at the centroids), the name of cell
    data in the mesh's file, or a dict of these by region. Cells in none of a dict's regions take
    `default`, and are refused if there is none.
    """
    return values_at(mesh, values, centroids(mesh)[:, :, None], name, default)[:, 0]


def values_at(
    mesh: skfem.Mesh, values: Any, x: Array, name: str, default: float | None = None
) -> Array:
    """Return `cell_values` at points x (dim, n_cells, n) within the cells, as (n_cells, n)."""
    if not isinstance(values, Mapping):
        return _piece(mesh, values, x, slice(None), name)
    result = np.full(x.shape[1:], np.nan)
    for region, value in values.items():
        cells = select_cells(mesh, region)
        piece = _piece(mesh, value, x, cells, f"{name}[{label_of(region)}]")
        if (clash := (np.abs(result[cells] - piece) > 0).any(axis=1)).any():
            raise ValueError(
                f"{name} gives two values to {clash.sum()} cells, where the region "
                f"{label_of(region)} overlaps an earlier one; use regions that do not overlap."
            )
        result[cells] = piece
    if default is None:
        require_cover(mesh, ~np.isnan(result[:, 0]), name)
        return result
    return np.where(np.isnan(result), default, result)


def require_cover(mesh: skfem.Mesh, covered: np.ndarray, name: str) -> None:
    """Refuse a dict by region that leaves cells out, naming the regions that hold them."""
    if covered.all():
        return
    left = [label_of(key) for key, c in (mesh.subdomains or {}).items() if not covered[c].all()]
    raise ValueError(
        f"{name} leaves out {np.count_nonzero(~covered)} of the mesh's {len(covered)} cells, the "
        f"first at {format_point(centroids(mesh)[:, covered.argmin()])}; "
        f"add {'the regions ' + ', '.join(left) if left else 'a region that holds them'}."
    )


def _piece(mesh: skfem.Mesh, values: Any, x: Array, cells: IntArray | slice, name: str) -> Array:
    x = x[:, cells]
    if callable(values):
        return evaluate(values, x.reshape(len(x), -1), name).reshape(x.shape[1:]).copy()
    if isinstance(values, str):
        data = {k: v for k, v in getattr(mesh, "cell_data", {}).items() if k not in ORIGINS}
        if values not in data:
            raise ValueError(
                f"{name}={values!r} is neither a number nor the name of cell data in the mesh, "
                f"which has {', '.join(map(repr, data)) or 'none'}."
            )
        values = data[values]
    array = finite(values, name)
    if array.ndim > 0:
        array = on_split_cells(mesh, array)
        if array.shape != (mesh.nelements,):
            raise ValueError(
                f"{name} has shape {array.shape}, but the mesh has {mesh.nelements} cells; "
                "pass one value for each cell, a number, a function or a dict by region."
            )
        array = array[cells, None]
    return np.broadcast_to(array, x.shape[1:]).copy()


def on_split_cells(mesh: skfem.Mesh, array: Array) -> Array:
    """Spread a last axis that follows earlier cells over the cells that they were split into."""
    for origin in (v for key, v in getattr(mesh, "cell_data", {}).items() if key in ORIGINS):
        if array.shape[-1] == origin.max() + 1 != mesh.nelements:
            return array[..., origin]
    return array
