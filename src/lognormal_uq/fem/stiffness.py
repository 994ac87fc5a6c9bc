"""The stiffness matrix as a network of conductances, each linear in the coefficient.

Every cell's matrix has zero row sums, so it is a sum of w (e_i - e_j) (e_i - e_j)^T over the
pairs of its nodes, with w = -K_ij. Flows are then made of differences of u, and balance exactly.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from skfem.quadrature import get_quadrature

from ..core.arrays import Array, IntArray
from ..core.memory import require_memory
from ..meshes import select_cells
from ..meshes.geometry import determinant, is_simplex
from ..meshes.parts import label_of
from .space import Space


class Edges(NamedTuple):
    """Term t adds weight[t] a[point[t]] to the conductance between nodes i[t] and j[t]."""

    i: IntArray
    j: IntArray
    point: IntArray
    weight: Array

    def take(self, chosen: np.ndarray) -> Edges:
        return Edges(*(array[chosen] for array in self))


def join(*parts: Edges) -> Edges:
    i, j, point, weight = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    return Edges(i.astype(np.int32), j.astype(np.int32), point.astype(np.int32), weight)


def stiffness_rule(space: Space) -> tuple[Array, Array]:
    """Return a quadrature rule with positive weights, so that any a > 0 gives a definite matrix."""
    mesh, order = space.mesh, space.order
    if mesh.affine and space.degree == 1:
        return mesh.refdom.p.mean(axis=1, keepdims=True), np.array([1 / (1, 2, 6)[mesh.dim() - 1]])
    if mesh.dim() == 3 and is_simplex(mesh):
        order = 2  # scikit-fem's next rules have a negative weight
    elif mesh.dim() == 3:
        corners = space.jacobians(mesh.refdom.p, slice(None))
        sheared = np.ptp(corners, axis=3).max() > 1e-13 * np.abs(corners).max()
        order = 4 if space.degree == 2 else 6 if sheared else 2
    elif space.degree == 2:
        order = 4
    return get_quadrature(mesh.refdom, order)


def conductances(space: Space, anisotropy: Any, by_point: bool) -> Edges:
    """Return the terms of the integral of a grad(v) . A grad(u), without those that are zero.

    The coefficient has one value a cell or, `by_point`, one at each point of `stiffness_rule`.
    """
    reference, weights = stiffness_rule(space)
    gradients = space.basis(reference)[1].transpose(2, 0, 1)
    i, j = np.triu_indices(gradients.shape[1], 1)
    per_cell = len(weights) if by_point else 1
    what = f"Assembling {space.mesh.nelements:,} cells of degree {space.degree}"
    require_memory(100 * space.mesh.nelements * per_cell * len(i), what, "use a coarser mesh")
    tensors, which = _tensors(space, anisotropy)
    roots, parts = np.linalg.cholesky(tensors), []
    for cells in space.cell_spans(len(weights) * gradients.shape[1] // 2):
        jacobians = space.jacobians(reference, cells)
        dx = np.abs(determinant(jacobians)) * weights
        metric = np.linalg.inv(jacobians.transpose(2, 3, 0, 1)) @ roots[which[cells], None]
        scaled = gradients @ (metric * np.sqrt(dx)[:, :, None, None])
        if not by_point:
            scaled = scaled.transpose(0, 2, 1, 3).reshape(len(dx), 1, gradients.shape[1], -1)
        local = scaled @ scaled.swapaxes(2, 3)
        size = np.sqrt(np.einsum("cqii->cqi", local))
        weight = -local[:, :, i, j]
        cell, point, pair = np.nonzero(np.abs(weight) > 4e-15 * size[:, :, i] * size[:, :, j])
        nodes, place = space.cell_nodes[cells], (cells.start + cell) * per_cell + point
        edges = Edges(nodes[cell, i[pair]], nodes[cell, j[pair]], place, weight[cell, point, pair])
        parts.append(join(edges))
    return join(*parts)


def _tensors(space: Space, anisotropy: Any) -> tuple[Array, IntArray]:
    """Return the distinct tensors, and which of them each cell has."""
    dim, which = space.mesh.dim(), np.zeros(space.mesh.nelements, dtype=int)
    given = anisotropy if isinstance(anisotropy, Mapping) else {None: anisotropy}
    tensors = [np.eye(dim)]
    for region, tensor in given.items():
        if tensor is None:
            continue
        if len(tensor) != dim:
            raise ValueError(f"anisotropy has {len(tensor)} axes, but the mesh is {dim}-D.")
        cells = select_cells(space.mesh, region)
        if which[cells].any():
            raise ValueError(
                f"anisotropy gives two tensors to the cells where the region {label_of(region)} "
                "overlaps an earlier one; use regions that do not overlap."
            )
        which[cells] = len(tensors)
        tensors.append(tensor)
    return np.array(tensors), which
