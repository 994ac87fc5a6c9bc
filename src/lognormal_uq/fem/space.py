"""The finite-element space: scikit-fem's elements, node numbers and quadrature rules on a mesh.

Cells are mapped relative to their first vertex, so map coordinates cost no digits.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import skfem
from scipy import sparse
from skfem import refdom
from skfem.quadrature import get_quadrature

from ..core.arrays import Array, IntArray
from ..core.memory import require_memory
from ..core.threads import spans
from ..meshes import cell_nodes
from ..meshes.geometry import determinant, shape_functions

_ELEMENTS = {
    refdom.RefLine: (skfem.ElementLineP1, skfem.ElementLineP2),
    refdom.RefTri: (skfem.ElementTriP1, skfem.ElementTriP2),
    refdom.RefQuad: (skfem.ElementQuad1, skfem.ElementQuad2),
    refdom.RefTet: (skfem.ElementTetP1, skfem.ElementTetP2),
    refdom.RefHex: (skfem.ElementHex1, skfem.ElementHex2),
}


@dataclass(frozen=True)
class FacetRule:
    """A quadrature rule on n facets, each with its own nodes."""

    nodes: IntArray
    """(n, nodes a facet)"""
    phi: Array
    """The nodes' basis functions, (n, nodes a facet, points)."""
    x: Array
    """(dim, n, points)"""
    ds: Array
    """(n, points)"""

    def integrals(self, values: Array) -> Array:
        """Return the integral of `values` (n, points) times each basis function."""
        return np.einsum("fiq,fq->fi", self.phi, values * self.ds)


class Space:
    """Continuous Lagrange elements of degree 1 or 2. The vertices are the first nodes."""

    def __init__(self, mesh: skfem.Mesh, degree: int) -> None:
        self.mesh, self.degree = mesh, degree
        self.element = _ELEMENTS[mesh.refdom][degree - 1]()
        self.dofs = skfem.assembly.Dofs(mesh, self.element)
        self.cell_nodes: IntArray = self.dofs.element_dofs.T
        self.n_nodes = int(self.dofs.N)
        self.order = min(2 * self.element.maxdeg, 2 * degree + 2)

    @cached_property
    def nodes(self) -> Array:
        """The nodes' coordinates, (n_nodes, dim)."""
        nodes = np.empty((self.n_nodes, self.mesh.dim()))
        if self.degree > 1:
            nodes[self.cell_nodes] = self.points(self.element.doflocs.T).transpose(1, 2, 0)
        nodes[: self.mesh.nvertices] = self.mesh.p.T[: self.mesh.nvertices]
        return nodes

    def basis(self, reference: Array) -> tuple[Array, Array]:
        """Return the reference basis (nodes, n) and its gradient (nodes, dim, n) at (dim, n)."""
        pairs = [self.element.lbasis(reference, i) for i in range(self.cell_nodes.shape[1])]
        return np.array([phi for phi, _ in pairs]), np.array([gradient for _, gradient in pairs])

    def cell_basis(
        self, rule: tuple[Array, Array], cells: IntArray | None = None
    ) -> skfem.CellBasis:
        """Return scikit-fem's basis, which holds every function at every point of the rule."""
        n_cells, dim = self.mesh.nelements if cells is None else len(cells), self.mesh.dim()
        at_point = self.cell_nodes.shape[1] * (1 + dim) + 3 * dim**2
        what = f"Integrating over {n_cells:,} cells of degree {self.degree}"
        require_memory(8 * n_cells * len(rule[1]) * at_point, what, "use a coarser mesh")
        return skfem.CellBasis(
            self.mesh, self.element, quadrature=rule, elements=cells, dofs=self.dofs
        )

    def _corners(self, cells: IntArray | slice) -> tuple[Array, Array]:
        corners = self.mesh.p[:, cell_nodes(self.mesh)[:, cells].T]
        return corners[:, :, :1], corners - corners[:, :, :1]

    def points(self, reference: Array, cells: IntArray | slice = slice(None)) -> Array:
        """Return where reference points (dim, n) lie in the cells, (dim, cells, n)."""
        origin, corners = self._corners(cells)
        return origin + corners @ shape_functions(self.mesh, reference)[0]

    def jacobians(self, reference: Array, cells: IntArray | slice) -> Array:
        """Return dx_i / dX_j at reference points (dim, n), as (dim, dim, cells, n)."""
        gradients = shape_functions(self.mesh, reference)[1]
        return self._corners(cells)[1][:, None] @ gradients.transpose(1, 0, 2)

    def cell_spans(self, points: int) -> list[slice]:
        """Cut the cells into runs whose arrays at this many points a cell stay small."""
        return spans(self.mesh.nelements, max(1, 2**18 // (points * self.cell_nodes.shape[1])))

    def cell_integrals(self, values: Array, order: int) -> Array:
        """Return the integral of `values` times each basis function, (n_nodes,).

        `values` is (n_cells, 1), or is given at the points of the rule of this order.
        """
        reference, weights = get_quadrature(self.mesh.refdom, order)
        phi, local = self.basis(reference)[0], np.empty(self.cell_nodes.shape)
        where = reference[:, :1] if self.mesh.affine else reference
        for cells in self.cell_spans(len(weights)):
            dx = np.abs(determinant(self.jacobians(where, cells))) * weights
            local[cells] = (values[cells] * dx) @ phi.T
        return self.sum_to_nodes(self.cell_nodes, local)

    def sum_to_nodes(self, nodes: IntArray, values: Array) -> Array:
        return np.bincount(nodes.ravel(), values.ravel(), self.n_nodes).astype(float)

    def probes(self, cells: IntArray, reference: Array) -> sparse.csr_array:
        """Return the matrix (n, n_nodes) that reads u at one reference point in each cell."""
        phi, corners = self.basis(reference)[0].T, self._corners(cells)
        gradients = shape_functions(self.mesh, reference)[1]
        inverses = np.linalg.inv(np.einsum("ick,kjc->cij", corners[1], gradients))
        rounding = np.abs(inverses) @ np.spacing(np.abs(corners[0])).swapaxes(0, 1)
        # A point on a side, to the round-off of its coordinates, does not see the nodes off it.
        phi[np.abs(phi) < 1e-14 + 16 * rounding.sum(axis=1)] = 0.0
        return self.rows(self.cell_nodes[cells], phi / phi.sum(axis=1, keepdims=True))

    def rows(self, nodes: IntArray, values: Array) -> sparse.csr_array:
        """Return the sparse matrix whose row i has values[i] at nodes[i]."""
        starts = np.arange(len(nodes) + 1) * nodes.shape[1]
        shape = len(nodes), self.n_nodes
        matrix = sparse.csr_array((values.ravel(), nodes.ravel(), starts), shape, copy=True)
        matrix.eliminate_zeros()
        return matrix

    def facet_rule(self, facets: IntArray) -> FacetRule:
        """Return a rule for these facets, inner or outer."""
        place = np.empty(self.mesh.nfacets, dtype=int)
        place[self.mesh.t2f.ravel()] = np.arange(self.mesh.t2f.size)
        sides, cells = np.divmod(place[facets], self.mesh.nelements)
        parts = list(self._side_rules(sides, cells))
        back = np.argsort(np.argsort(sides, kind="stable"))
        nodes, phi, x, ds = (np.concatenate(arrays)[back] for arrays in zip(*parts, strict=True))
        return FacetRule(nodes, phi, x.transpose(1, 0, 2), ds)

    def _side_rules(self, sides: IntArray, cells: IntArray) -> Iterator[tuple[np.ndarray, ...]]:
        shape, dim = self.mesh.refdom, self.mesh.dim()
        local, weights = np.zeros((0, 1)), np.ones(1)
        if dim > 1:
            local, weights = get_quadrature(shape.brefdom, self.order)
        for side, vertices in enumerate(shape.facets):
            chosen, corners = cells[sides == side], shape.p[:, vertices]
            tangents = corners[:, [1, -1][: dim - 1]] - corners[:, :1]
            reference = corners[:, :1] + tangents @ local
            phi = self.basis(reference)[0]
            on_side = np.abs(phi).max(axis=1) > 1e-12
            along = np.einsum("ijcq,jt->cqit", self.jacobians(reference, chosen), tangents)
            ds = np.sqrt(np.linalg.det(along.swapaxes(2, 3) @ along)) * weights
            yield (
                self.cell_nodes[chosen][:, on_side],
                np.broadcast_to(phi[on_side], (len(chosen), *phi[on_side].shape)),
                self.points(reference, chosen).transpose(1, 0, 2),
                ds,
            )
