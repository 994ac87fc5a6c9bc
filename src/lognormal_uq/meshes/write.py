"""Writing values on a mesh to VTU, for ParaView."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import meshio
import numpy as np
import skfem

from ..core.arrays import Array
from .geometry import axes_of, cell_kind

_MESHIO_ORDER = {"hexahedron": [0, 3, 6, 2, 1, 5, 7, 4]}


def write_mesh(
    path: Path, mesh: skfem.Mesh, node_data: Mapping[str, Array], cell_data: Mapping[str, Array]
) -> None:
    """Write the mesh's vertices and cells, with values at each, as a VTU file."""
    shape, n = cell_kind(mesh).rstrip("0123456789"), mesh.nvertices
    points = np.zeros((n, 3))
    points[:, ["xyz".index(axis) for axis in axes_of(mesh)]] = mesh.p[:, :n].T
    cells = mesh.t[_MESHIO_ORDER.get(shape, slice(None))].T
    if shape in ("tetra", "hexahedron"):  # VTK needs solids with positive volume
        spokes, mirror = ([1, 2, 3], [0, 2, 1, 3])
        if shape == "hexahedron":
            spokes, mirror = [1, 3, 4], [4, 5, 6, 7, 0, 1, 2, 3]
        volume = np.linalg.det(points[cells[:, spokes]] - points[cells[:, :1]])
        cells = np.where(volume[:, None] < 0, cells[:, mirror], cells)
    point_data = {name: values[:n] for name, values in node_data.items()}
    blocks = {name: [values] for name, values in cell_data.items()}
    meshio.vtu.write(str(path), meshio.Mesh(points, [(shape, cells)], point_data, blocks))
