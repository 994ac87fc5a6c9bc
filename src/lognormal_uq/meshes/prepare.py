"""The checks and repairs that every mesh gets, whether it came from a file or as an object."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import skfem

from ..core.arrays import Array, BoolArray, IntArray, finite
from .geometry import (
    cell_kind,
    centroids,
    format_point,
    is_second_order,
    local_nodes,
    volume_factors,
)
from .topology import first_copies


def prepare_mesh(mesh: skfem.Mesh) -> skfem.Mesh:
    """Return the mesh without unused nodes and constant coordinates, or refuse a broken one.

    Cells and facets keep their numbers and the remaining nodes their order. A mesh that needs no
    repair is returned itself.
    """
    cell_kind(mesh)
    if mesh.t.ndim != 2 or mesh.t.shape[0] != mesh.refdom.nnodes or mesh.t.size == 0:
        raise ValueError(
            f"The mesh's cells have shape {mesh.t.shape}, but a {type(mesh).__name__} needs "
            f"({mesh.refdom.nnodes}, n_cells), with at least one cell."
        )
    if mesh.t.min() < 0 or mesh.t.max() >= mesh.p.shape[1]:
        raise ValueError(
            f"The mesh's cells use nodes {mesh.t.min()} to {mesh.t.max()}, but its nodes are "
            f"numbered 0 to {mesh.p.shape[1] - 1}; pass the nodes as (dim, n_nodes)."
        )
    used = used_nodes(mesh)
    points = finite(mesh.p[:, used], "mesh.p")
    axes = varying_axes(points, mesh.dim())
    if (len(axes), used.sum()) != mesh.p.shape:
        # Renumbering keeps the nodes' order, from which scikit-fem numbers the facets.
        cell_data, nodes = getattr(mesh, "cell_data", {}), np.ascontiguousarray(points[axes])
        mesh = replace(mesh, doflocs=nodes, t=np.cumsum(used)[mesh.t] - 1)
        mesh.cell_data, mesh.axes = cell_data, "".join("xyz"[i] for i in axes)
    _check_cells(mesh)
    return mesh


def used_nodes(mesh: skfem.Mesh) -> BoolArray:
    """Return which columns of `mesh.p` belong to a cell."""
    used = np.zeros(mesh.p.shape[1], dtype=bool)
    used[mesh.t] = True
    if is_second_order(mesh):
        used[mesh.nvertices : mesh.dofs.N] = True
    return used


def varying_axes(points: Array, dim: int) -> IntArray:
    """Return which `dim` rows of points (axes, n) vary, or refuse to flatten them."""
    if len(points) == dim:
        return np.arange(dim)
    extent = np.ptp(points, axis=1)
    varying = extent > 1e-12 * extent.max() + 8 * np.spacing(np.abs(points).max(axis=1))
    if len(points) < dim or varying.sum() > dim:
        spans = ", ".join(f"{axis} {size:.6g}" for axis, size in zip("xyz", extent, strict=False))
        what = {1: "a curve", 2: "a surface"}[dim] if len(points) > dim else "flat"
        raise ValueError(
            f"The mesh has {dim}-D cells, but its nodes span {spans}: it is {what} in "
            f"{len(points)}-D space. Flattening a curved or tilted mesh would change its cells; "
            f"make all but {dim} of the coordinates constant, or mesh the "
            f"{'volume' if dim == 2 else 'area'} (Gmsh saves only the cells of physical groups)."
        )
    return np.sort(np.argsort(~varying, kind="stable")[:dim])


def _check_cells(mesh: skfem.Mesh) -> None:
    factors, _ = volume_factors(mesh)
    box = np.ptp(local_nodes(mesh), axis=1).prod(axis=0)
    flat = np.abs(factors).max(axis=0) <= 1e-13 * box
    _refuse(mesh, flat, "has no size: its nodes coincide or lie in a line or plane")
    folded = factors.min(axis=0) * factors.max(axis=0) <= 0
    _refuse(mesh, folded, "is folded over itself: its nodes are out of order, or it is not convex")
    _refuse(mesh, first_copies(mesh.t.T) != np.arange(mesh.nelements), "is listed twice")


def _refuse(mesh: skfem.Mesh, bad: BoolArray, fault: str) -> None:
    if bad.any():
        cell = int(bad.argmax())
        raise ValueError(
            f"Cell {cell} of the mesh, at {format_point(centroids(mesh)[:, cell])}, {fault}. "
            f"Repair the mesh; {bad.sum()} of its {len(bad)} cells have this fault."
        )
