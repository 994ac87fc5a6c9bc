"""A mesh as plain data."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import skfem

from ..core.arrays import State
from .geometry import MESH_TYPES, axes_of, cell_kind
from .parts import TaggedName, tagged


def mesh_state(mesh: skfem.Mesh) -> State:
    """Return the nodes (n_nodes, dim), cells (n_cells, vertices), groups and cell data."""
    state = {"cell_type": cell_kind(mesh), "points": mesh.p.T.copy(), "cells": mesh.t.T.copy()}
    if not "xyz".startswith(axes_of(mesh)):
        state["axes"] = axes_of(mesh)
    for key, groups in (("regions", mesh.subdomains), ("boundaries", mesh.boundaries)):
        if groups:
            state[key] = _groups_state(groups)
    if data := getattr(mesh, "cell_data", None):
        state["cell_data"] = {"names": list(data)} | {
            f"array_{i}": values for i, values in enumerate(data.values())
        }
    return state


def mesh_from_state(state: State) -> skfem.Mesh:
    """Return the mesh that `mesh_state` describes, with the same numbering."""
    cells = np.ascontiguousarray(state["cells"].T)
    mesh_type = MESH_TYPES[state["cell_type"]]
    mesh = mesh_type(
        np.ascontiguousarray(state["points"].T),
        cells,
        _subdomains=_groups(state["regions"]) if "regions" in state else None,
        _boundaries=_groups(state["boundaries"]) if "boundaries" in state else None,
        sort_t=mesh_type.sort_t and bool((cells[:-1] < cells[1:]).all()),
    )
    if "axes" in state:
        mesh.axes = state["axes"]
    if data := state.get("cell_data"):
        mesh.cell_data = {name: data[f"array_{i}"] for i, name in enumerate(data["names"])}
    return mesh


def _groups_state(groups: Mapping[Any, Any]) -> State:
    arrays = map(np.asarray, groups.values())
    members = [np.flatnonzero(array) if array.dtype == bool else array for array in arrays]
    return {
        "names": [str(key) for key in groups],
        "has_tag": np.array([isinstance(key, TaggedName) for key in groups]),
        "tags": np.array([getattr(key, "tag", 0) for key in groups], dtype=np.int64),
        "ends": np.cumsum([len(array) for array in members]),
        "members": np.concatenate(members).astype(np.int32),
    }


def _groups(state: State) -> dict[str, np.ndarray]:
    members = np.split(state["members"], state["ends"][:-1])
    rows = zip(state["names"], state["has_tag"], state["tags"], members, strict=True)
    return {tagged(name, tag) if has_tag else name: array for name, has_tag, tag, array in rows}
