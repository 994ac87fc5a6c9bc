"""Splitting cells into triangles and tetrahedra that fit together."""

from __future__ import annotations

import numpy as np

from ..core.arrays import Array, IntArray

_FACES = {
    5: [[0, 1, 2, 3], [0, 1, 4], [1, 2, 4], [2, 3, 4], [3, 0, 4]],
    6: [[0, 1, 2], [3, 4, 5], [0, 1, 4, 3], [1, 2, 5, 4], [2, 0, 3, 5]],
    8: [[0, 1, 2, 3], [4, 5, 6, 7], [0, 1, 5, 4], [1, 2, 6, 5], [2, 3, 7, 6], [3, 0, 4, 7]],
}
"""The faces of a pyramid, prism and hexahedron in meshio's order, by the number of vertices."""


def split_cells(cells: IntArray, dim: int, points: Array) -> tuple[IntArray, IntArray]:
    """Return simplices (n, dim + 1) that fill the cells, and the cell that each came from."""
    if cells.shape[1] == dim + 1:
        return cells, np.arange(len(cells))
    if dim == 2:
        return _halves(cells, _better_diagonal(points[cells]))
    # A cone from each cell's lowest-numbered vertex over the faces that do not hold it. Every
    # face is then split through its own lowest vertex, from both sides alike.
    apex = cells.min(axis=1)
    simplices, origins = [], []
    for face in _FACES[cells.shape[1]]:
        away = np.flatnonzero(cells[:, face].min(axis=1) != apex)
        triangles, origin = split_faces(cells[away][:, face])
        simplices.append(np.column_stack([triangles, apex[away[origin]]]))
        origins.append(away[origin])
    return np.vstack(simplices), np.concatenate(origins)


def split_faces(faces: IntArray) -> tuple[IntArray, IntArray]:
    """Split quadrilateral faces as `split_cells` splits the solids that they bound."""
    if faces.shape[1] < 4:
        return faces, np.arange(len(faces))
    return _halves(faces, faces.argmin(axis=1) % 2)


def _halves(quads: IntArray, start: IntArray) -> tuple[IntArray, IntArray]:
    """Cut each quadrilateral along the diagonal from its vertex `start`, 0 or 1."""
    corners = (start[:, None] + np.array([0, 1, 2, 0, 2, 3])) % 4
    triangles = np.take_along_axis(quads, corners, axis=1).reshape(-1, 3)
    return triangles, np.repeat(np.arange(len(quads)), 2)


def _better_diagonal(x: Array) -> IntArray:
    """Choose the diagonal whose smaller half is larger; it lies inside a non-convex cell too."""
    x = np.pad(x, ((0, 0), (0, 0), (0, 3 - x.shape[2])))
    corners = np.cross(np.roll(x, -1, axis=1) - x, np.roll(x, 1, axis=1) - x)
    areas = np.einsum("nkd,nd->nk", corners, corners.sum(axis=1))
    return (areas[:, ::2].min(axis=1) > areas[:, 1::2].min(axis=1)).astype(int)
