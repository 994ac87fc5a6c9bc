"""Halving every edge of a mesh, with its regions and boundaries."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import skfem

from ..core.arrays import Array, IntArray
from .geometry import (
    axes_of,
    cell_nodes,
    centroids,
    first_order_type,
    is_second_order,
    shape_functions,
)
from .locate import locate, reference_coordinates
from .parts import PARENT_CELL, select_cells, select_facets
from .topology import facets_of


def refine_mesh(mesh: skfem.Mesh) -> tuple[skfem.Mesh, IntArray]:
    """Return the uniformly refined mesh, and the parent of each of its cells.

    Unlike `skfem.Mesh.refined`, this keeps the groups and curved sides for every kind of cell.
    `cell_values` on the result accepts the cell arrays of the coarse mesh.
    """
    straight = first_order_type(mesh)(mesh.p[:, : mesh.nvertices].copy(), mesh.t, sort_t=False)
    fine = first_order_type(mesh)(*straight.refined())
    parent = locate(straight, centroids(fine).T)[0]

    def in_parent(x: Array) -> Array:
        return reference_coordinates(straight, straight.p[:, straight.t[:, parent]], x)[0]

    coarse_facets = _parent_facets(straight, fine, parent, [*map(in_parent, _facet_centres(fine))])
    if is_second_order(mesh):
        fine = type(mesh).from_mesh(fine)
        nodes, corners = fine.p.copy(), mesh.p[:, cell_nodes(mesh)[:, parent]]
        for row in cell_nodes(fine):
            phi = shape_functions(mesh, in_parent(fine.p[:, row]))[0]
            nodes[:, row] = np.einsum("dkn,kn->dn", corners, phi)
        fine = replace(fine, doflocs=nodes)
    groups = {}
    for key, names, select, origin in (
        ("_subdomains", mesh.subdomains, select_cells, parent),
        ("_boundaries", mesh.boundaries, select_facets, coarse_facets),
    ):
        groups[key] = {
            name: np.flatnonzero(np.isin(origin, select(mesh, name)))
            for name, members in (names or {}).items()
            if np.size(members)
        }
    fine = replace(fine, **groups)
    data = {name: values[parent] for name, values in getattr(mesh, "cell_data", {}).items()}
    fine.cell_data, fine.axes = data | {PARENT_CELL: parent}, axes_of(mesh)
    return fine, parent


def _facet_centres(mesh: skfem.Mesh) -> list[Array]:
    return [mesh.p[:, mesh.t[facet]].mean(axis=1) for facet in mesh.refdom.facets]


def _parent_facets(
    coarse: skfem.Mesh, fine: skfem.Mesh, parent: IntArray, centres: list[Array]
) -> IntArray:
    """Return the coarse facet that each fine facet lies in, or -1.

    A point lies in a facet where the shape functions of that facet's vertices add up to 1.
    """
    facets, cell_facets = facets_of(fine)
    result = np.full(facets.shape[1], -1)
    for side, centre in zip(cell_facets, centres, strict=True):
        phi = shape_functions(coarse, centre)[0]
        for vertices, coarse_side in zip(coarse.refdom.facets, facets_of(coarse)[1], strict=True):
            inside = phi[vertices].sum(axis=0) > 0.99
            result[side[inside]] = coarse_side[parent[inside]]
    return result
