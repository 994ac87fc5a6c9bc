"""The map from the reference cell to each cell, and what follows from it.

Coordinates are taken relative to each cell's first vertex, so map coordinates lose no digits.
"""

from __future__ import annotations

import numpy as np
import skfem
from skfem.quadrature import get_quadrature

from ..core.arrays import Array, IntArray

MESH_TYPES: dict[str, type[skfem.Mesh]] = {
    "line": skfem.MeshLine1,
    "triangle": skfem.MeshTri1,
    "quad": skfem.MeshQuad1,
    "tetra": skfem.MeshTet1,
    "hexahedron": skfem.MeshHex1,
    "triangle6": skfem.MeshTri2,
    "quad9": skfem.MeshQuad2,
    "tetra10": skfem.MeshTet2,
    "hexahedron27": skfem.MeshHex2,
}
"""The supported meshes, by meshio's name for their cells."""

_KINDS = {mesh_type.elem: kind for kind, mesh_type in MESH_TYPES.items()}


def cell_kind(mesh: skfem.Mesh) -> str:
    """Return the key of `MESH_TYPES` that describes this mesh."""
    if not isinstance(mesh, skfem.Mesh) or mesh.elem not in _KINDS:
        raise ValueError(
            f"The mesh is a {type(mesh).__name__}, but must be a scikit-fem mesh of lines, "
            "triangles, quadrilaterals, tetrahedra or hexahedra; `read_mesh` makes one from a file."
        )
    return _KINDS[mesh.elem]


def is_second_order(mesh: skfem.Mesh) -> bool:
    """Return whether the cells have nodes besides their vertices, and so may be curved."""
    return bool(len(mesh.elem.doflocs) > mesh.t.shape[0])


def first_order_type(mesh: skfem.Mesh) -> type[skfem.Mesh]:
    """Return the type of mesh that has these cells with straight sides."""
    return MESH_TYPES[cell_kind(mesh).rstrip("0123456789")]


def second_order_type(mesh: skfem.Mesh) -> type[skfem.Mesh]:
    """Return the type of mesh that has these 2-D or 3-D cells with curved sides."""
    return [kind for kind in MESH_TYPES.values() if kind.elem.refdom is mesh.refdom][-1]


def is_simplex(mesh: skfem.Mesh) -> bool:
    """Return whether the cells are lines, triangles or tetrahedra."""
    return bool(mesh.t.shape[0] == mesh.dim() + 1)


def cell_nodes(mesh: skfem.Mesh) -> IntArray:
    """Return each cell's columns of `mesh.p`, vertices first, as (nodes a cell, n_cells)."""
    return mesh.dofs.element_dofs if is_second_order(mesh) else mesh.t


def shape_functions(mesh: skfem.Mesh, reference: Array) -> tuple[Array, Array]:
    """Return the cell map's basis (nodes, n) and its gradient (nodes, dim, n) at (dim, n)."""
    element = mesh.elem()
    pairs = [element.lbasis(reference, i) for i in range(len(element.doflocs))]
    return np.array([phi for phi, _ in pairs]), np.array([gradient for _, gradient in pairs])


def centroids(mesh: skfem.Mesh) -> Array:
    """Return the mean of each cell's vertices, as (dim, n_cells)."""
    return mesh.p[:, mesh.t].mean(axis=1)


def local_nodes(mesh: skfem.Mesh) -> Array:
    """Return each cell's nodes minus its first vertex, as (dim, nodes a cell, n_cells)."""
    nodes = np.take(mesh.p, cell_nodes(mesh), axis=1)
    return nodes - nodes[:, :1]


def determinant(m: Array) -> Array:
    """Return the determinants of small matrices stacked as (dim, dim, ...)."""
    if len(m) == 1:
        return m[0, 0]
    if len(m) == 2:
        return m[0, 0] * m[1, 1] - m[0, 1] * m[1, 0]
    return (m[0] * np.cross(m[1], m[2], axis=0)).sum(axis=0)


def volume_factors(mesh: skfem.Mesh) -> tuple[Array, Array]:
    """Return det(dx/dX) as (points, n_cells), and the weights that integrate it exactly."""
    nodes = local_nodes(mesh)
    if mesh.affine:
        return determinant(nodes[:, 1:])[None], np.array([1 / (1, 2, 6)[mesh.dim() - 1]])
    order = 2 * mesh.dim() - 1 if is_second_order(mesh) else 2
    reference, weights = get_quadrature(mesh.refdom, order)
    gradients = shape_functions(mesh, reference)[1].T
    return np.array([determinant(gradient @ nodes) for gradient in gradients]), weights


def cell_sizes(mesh: skfem.Mesh) -> Array:
    """Return the length, area or volume of each cell, curved sides included."""
    factors, weights = volume_factors(mesh)
    return np.abs(weights @ factors)


def axes_of(mesh: skfem.Mesh) -> str:
    """Return the names of the mesh's coordinates: "xz" for a section whose constant y is gone."""
    return getattr(mesh, "axes", "xyz"[: mesh.dim()])


def format_point(x: Array) -> str:
    """Return a point as text for a message, with enough digits for map coordinates."""
    return "(" + ", ".join(f"{value:.10g}" for value in x) + ")"
