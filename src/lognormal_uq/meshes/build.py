"""Making one scikit-fem mesh from the contents of a file."""

from __future__ import annotations

import warnings
from dataclasses import replace

import numpy as np
import skfem

from ..core.arrays import Array, IntArray
from .contents import Contents, cell_dimensions
from .geometry import MESH_TYPES, axes_of, second_order_type, shape_functions
from .parts import FILE_CELL, label_of
from .prepare import prepare_mesh
from .split import split_cells, split_faces
from .topology import facets_of, find_rows, first_copies

_VERTICES = {"vertex": 1, "line": 2, "triangle": 3, "quad": 4, "tetra": 4, "hexahedron": 8}
_VERTICES |= {"pyramid": 5, "wedge": 6}
_QUAD_EDGES = "01 12 23 30"
_HEX_EDGES = "01 12 23 30 45 56 67 74 04 15 26 37"
_EDGES = {"line3": "01", "triangle6": "01 12 20", "quad8": _QUAD_EDGES, "quad9": _QUAD_EDGES}
_EDGES |= {"tetra10": "01 12 20 03 13 23", "hexahedron20": _HEX_EDGES, "hexahedron27": _HEX_EDGES}
"""The ends of the edge that each node after the vertices lies on, in meshio's order."""

_HEX_ORDER = [0, 4, 3, 1, 7, 5, 2, 6]
"""meshio's vertices of a hexahedron in scikit-fem's order."""


def build_mesh(contents: Contents) -> skfem.Mesh:
    """Return the mesh of the cells of highest dimension; those one lower only name facets."""
    dims = cell_dimensions(contents.blocks)
    dim = int(dims.max())
    if dim == 0:
        raise ValueError("It holds only points; mesh the geometry before saving it.")
    for block in contents.blocks:
        if block.dim == dim and block.type not in _VERTICES | _EDGES:
            raise ValueError(
                f"Its cells of type {block.type} are not supported; use first-order cells, or "
                "second-order triangles, quadrilaterals, tetrahedra or hexahedra."
            )
        if len(block) and not 0 <= block.data.min() <= block.data.max() < len(contents.points):
            raise ValueError(f"Its {block.type} cells refer to nodes that it does not define.")
    points = np.asarray(contents.points, dtype=float)
    kind, cells, origin, kept = _cells(contents, dim, points)
    used = np.zeros(len(points), dtype=bool)
    used[cells] = True
    number = np.where(used, np.cumsum(used) - 1, used.sum())
    mesh_type = MESH_TYPES[kind]
    mesh = prepare_mesh(
        mesh_type(np.ascontiguousarray(points[used].T), np.ascontiguousarray(number[cells].T))
    )
    axes = axes_of(mesh)
    mesh = _curved(mesh, contents, points[:, ["xyz".index(axis) for axis in axes]], number)
    data = {name: values[origin] for name, values in contents.cell_data.items()}
    regions, boundaries = _groups(mesh, contents, origin, kept, number)
    _add_scikit_fem_groups(mesh, data, regions, boundaries)
    mesh._subdomains, mesh._boundaries, mesh.axes = regions or None, boundaries or None, axes
    mesh.cell_data = data | {FILE_CELL: (np.cumsum(dims == dim) - 1)[origin]}
    _warn_of_cracks(mesh)
    return mesh


def _vertex_blocks(contents: Contents, dim: int) -> dict[str, tuple[IntArray, IntArray]]:
    """Return the vertices and numbers of the cells of one dimension, by shape."""
    found: dict[str, list[tuple[IntArray, IntArray]]] = {}
    start = 0
    for block in contents.blocks:
        shape = block.type.rstrip("0123456789")
        if block.dim == dim and len(block) and shape in _VERTICES:
            vertices = block.data[:, : _VERTICES[shape]].astype(np.intp)
            found.setdefault(shape, []).append((vertices, start + np.arange(len(block))))
        start += len(block)
    return {
        shape: (np.vstack([v for v, _ in parts]), np.concatenate([n for _, n in parts]))
        for shape, parts in found.items()
    }


def _cells(contents: Contents, dim: int, points: Array) -> tuple[str, IntArray, IntArray, IntArray]:
    """Return the mesh's kind, its cells in the file's order, and the file's cell for each.

    Last comes the first copy of each of the file's cells: Gmsh 2.2 repeats those in two groups.
    """
    shapes = _vertex_blocks(contents, dim)
    kind, split = next(iter(shapes)), len(shapes) > 1 or not shapes.keys() <= MESH_TYPES.keys()
    kept = np.arange(sum(map(len, contents.blocks)))
    pieces, origins = [], []
    for cells, numbers in shapes.values():
        kept[numbers] = numbers[first_copies(cells)]
        cells, numbers = cells[kept[numbers] == numbers], numbers[kept[numbers] == numbers]
        cells, parent = split_cells(cells, dim, points) if split else (cells, slice(None))
        pieces.append(cells)
        origins.append(numbers[parent])
    origin = np.concatenate(origins)
    order = np.argsort(origin, kind="stable")
    kind = {2: "triangle", 3: "tetra"}[dim] if split else kind
    cells = np.vstack(pieces)[order]
    return kind, cells[:, _HEX_ORDER] if kind == "hexahedron" else cells, origin[order], kept


def _curved(mesh: skfem.Mesh, contents: Contents, points: Array, number: IntArray) -> skfem.Mesh:
    """Return a second-order mesh through the file's mid-edge nodes, if any edge is curved."""
    dim, triples = mesh.dim(), []
    for block in contents.blocks:
        if block.dim == dim > 1 and block.type in _EDGES:
            first = _VERTICES[block.type.rstrip("0123456789")]
            for i, ends in enumerate(_EDGES[block.type].split()):
                triples.append(block.data[:, [*map(int, ends), first + i]].astype(np.intp))
    if not triples:
        return mesh
    edges = np.vstack(triples)
    a, b, middle = np.split(points[edges.T.ravel()].T, 3, axis=1)
    bulge = middle - (a + b) / 2
    round_off = 1e-9 * np.abs(b - a).max(axis=0) + 32 * np.spacing(np.abs(middle).max())
    if (np.abs(bulge) <= round_off).all():
        return mesh
    curved = second_order_type(mesh).from_mesh(mesh)
    phi = shape_functions(mesh, curved.elem.doflocs.T)[0]
    local = np.array(mesh.refdom.edges if dim == 3 else mesh.refdom.facets)
    found = find_rows(number[edges[:, :2]], mesh.t[local].transpose(0, 2, 1).reshape(-1, 2))
    bulge = np.pad(bulge, ((0, 0), (0, 1)))[:, found].reshape(dim, len(local), -1)
    # Each edge's serendipity shape function: 1 at its middle, 1/2 at a face's, 1/4 at a cell's.
    left, right = phi[local.T]
    blend = 4 * left * right / (1 if mesh.affine else np.maximum(left + right, 1e-9))
    nodes = curved.p.copy()
    nodes[:, curved.dofs.element_dofs] += np.einsum("en,dec->dnc", blend, bulge)
    return prepare_mesh(replace(curved, doflocs=nodes))


def _groups(
    mesh: skfem.Mesh, contents: Contents, origin: IntArray, kept: IntArray, number: IntArray
) -> tuple[dict[str, IntArray], dict[str, IntArray]]:
    """Return the regions and boundaries that the file's groups and node sets describe."""
    regions: dict[str, IntArray] = {}
    boundaries: dict[str, IntArray] = {}
    facets, owners = _named_facets(mesh, contents, number)
    unnamed = np.ones(len(kept), dtype=bool)
    for name, members in contents.groups:
        chosen = np.zeros(len(kept), dtype=bool)
        chosen[kept[members]] = True
        unnamed[members] = False
        cells, sides = np.flatnonzero(chosen[origin]), facets[chosen[owners]]
        if (sides < 0).any():
            warnings.warn(
                f"The group {label_of(name)} is left out: {np.count_nonzero(sides < 0)} of its "
                f"{len(sides)} members are not sides of the mesh's cells. Embed it in the mesh.",
                stacklevel=4,
            )
            sides = sides[:0]
        for groups, found in ((regions, cells), (boundaries, sides)):
            if len(found):
                groups[name] = np.union1d(groups.get(name, found[:0]), found).astype(np.int32)
    if mesh.dim() > 1 and (stray := len(np.unique(owners[(facets < 0) & unnamed[owners]]))):
        warnings.warn(
            f"{stray} of the file's {mesh.dim() - 1}-D cells are left out, as they are not sides "
            f"of its {mesh.dim()}-D cells; if they matter, embed them in the mesh.",
            stacklevel=4,
        )
    for name, nodes in contents.node_sets.items():
        all_facets, cell_facets = facets_of(mesh)
        inside = np.flatnonzero(np.isin(all_facets, number[nodes]).all(axis=0))
        outer = inside[np.bincount(cell_facets.ravel())[inside] == 1]
        if len(inside) and name not in boundaries:
            boundaries[name] = (outer if len(outer) else inside).astype(np.int32)
    return regions, boundaries


def _named_facets(
    mesh: skfem.Mesh, contents: Contents, number: IntArray
) -> tuple[IntArray, IntArray]:
    """Return the facets (or -1) that the file lists as cells, and those cells' numbers."""
    facets, owners = [np.zeros(0, dtype=int)], [np.zeros(0, dtype=int)]
    for cells, numbers in _vertex_blocks(contents, mesh.dim() - 1).values():
        table = facets_of(mesh)[0].T
        cells, parent = split_faces(cells) if mesh.t.shape[0] == 4 else (cells, slice(None))
        fits = cells.shape[1] == table.shape[1]
        facets.append(find_rows(table, number[cells]) if fits else np.full(len(cells), -1))
        owners.append(numbers[parent])
    return np.concatenate(facets), np.concatenate(owners)


def _add_scikit_fem_groups(
    mesh: skfem.Mesh, data: dict[str, np.ndarray], regions: dict, boundaries: dict
) -> None:
    """Move the groups that `skfem.Mesh.save` writes as cell data; a bit marks each facet."""
    for key in [key for key in data if key.startswith(("skfem:s:", "skfem:b:"))]:
        marks, name = data.pop(key).astype(int), key[len("skfem:s:") :]
        if key.startswith("skfem:s:"):
            regions[name] = np.flatnonzero(marks).astype(np.int32)
        else:
            bits = 1 << np.arange(mesh.refdom.nfacets)[:, None]
            boundaries[name] = np.unique(facets_of(mesh)[1][marks & bits > 0]).astype(np.int32)


def _warn_of_cracks(mesh: skfem.Mesh) -> None:
    x = mesh.p[:, np.lexsort(mesh.p)]
    if repeats := np.count_nonzero((x[:, 1:] == x[:, :-1]).all(axis=0)):
        warnings.warn(
            f"{repeats} nodes of the mesh repeat another node's position. The cells there are not "
            "joined, so nothing flows between them; unless that is meant, merge the nodes.",
            stacklevel=4,
        )
