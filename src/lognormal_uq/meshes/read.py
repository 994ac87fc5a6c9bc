"""Reading a mesh file."""

from __future__ import annotations

import re
from os import PathLike
from pathlib import Path

import meshio
import numpy as np
import skfem

from .abaqus import read_abaqus
from .build import build_mesh
from .contents import Contents, cell_dimensions, groups_of_tags
from .gmsh import read_gmsh

_JOINED_HERE = {".msh": read_gmsh, ".inp": read_abaqus}
# `meshio.read` would print its error and end the process; each format's own reader raises it.
_MESHIO = {".vtu": meshio.vtu, ".xdmf": meshio.xdmf, ".xmf": meshio.xdmf}
SUFFIXES = (*_JOINED_HERE, *_MESHIO)
_USUAL_TAGS = ("gmsh:physical", "MaterialIDs", "CellEntityIds", "medit:ref", "cell_tags")


def read_mesh(path: str | PathLike[str], *, tags: str | None = None) -> skfem.Mesh:
    """Return the mesh in a Gmsh, VTU, XDMF or Abaqus file, with its groups.

    Groups of cells become regions and groups of facets boundaries, known by name and by number.
    Mixed cells, prisms and pyramids are split into triangles or tetrahedra. Unused nodes and a
    constant coordinate are dropped. `mesh.axes` names the coordinates that are left, and
    `mesh.cell_data` holds the file's cell arrays.

    VTU and XDMF have no groups, so an integer cell array stands in for them: the one named by
    `tags`, else one with a usual name such as MaterialIDs, else the only one.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if not path.is_file():
        raise MissingFileError(f"The mesh file {path} does not exist.")
    if suffix not in SUFFIXES:
        known = ", ".join(SUFFIXES)
        raise ValueError(f"Cannot read the mesh {path}: its name must end in one of {known}.")
    try:
        if suffix in _JOINED_HERE and tags is not None:
            raise ValueError(f"it has groups of its own, so leave out tags={tags!r}")
        contents = _JOINED_HERE[suffix](path) if suffix in _JOINED_HERE else _read(path, tags)
    except MemoryError:
        raise
    except Exception as error:  # on a damaged file, meshio fails with whichever error it meets
        cause = error if type(error) is ValueError else f"it is damaged or unsupported ({error!r})"
        raise ValueError(f"Cannot read the mesh {path}: {cause}.") from error
    try:
        return build_mesh(contents)
    except ValueError as error:
        raise ValueError(f"Cannot use the mesh {path}. {error}") from None


class MissingFileError(FileNotFoundError, ValueError):
    """An input file that does not exist."""


def _read(path: Path, tags: str | None) -> Contents:
    mesh = _MESHIO[path.suffix.lower()].read(str(path))
    dims = cell_dimensions(mesh.cells)
    if path.suffix.lower() == ".vtu":
        pieces = re.findall(rb"""<Piece\b[^>]*NumberOfCells=["']\s*(\d+)""", path.read_bytes())
        if (listed := sum(map(int, pieces))) != len(dims):
            raise ValueError(
                f"meshio reads only {len(dims)} of its {listed} cells, because it has several "
                "pieces or an unknown cell type; merge the pieces and triangulate it in ParaView"
            )
    if len(dims) == 0:
        raise ValueError("it has no cells")
    data = {name: np.concatenate(parts) for name, parts in mesh.cell_data.items()}
    data = {name: array[:, 0] if array.shape[1:] == (1,) else array for name, array in data.items()}
    groups = []
    if (name := _tag_array(data, tags)) is not None:
        fields = [(key, np.ravel(value)) for key, value in mesh.field_data.items()]
        names = {(int(v[1]), int(v[0])): key for key, v in fields if len(v) == 2}
        groups = groups_of_tags(np.arange(len(dims)), data[name], dims, names)
    return Contents(mesh.points, mesh.cells, groups, data)


def _tag_array(data: dict[str, np.ndarray], tags: str | None) -> str | None:
    arrays = {name: a for name, a in data.items() if a.ndim == 1 and not name.startswith("skfem:")}
    if tags is not None:
        if tags not in arrays or (arrays[tags] % 1 != 0).any():
            known = ", ".join(map(repr, arrays)) or "none"
            raise ValueError(f"tags={tags!r} is not an array of whole numbers; it has {known}")
        return tags
    integers = [name for name, array in arrays.items() if array.dtype.kind in "iu"]
    usual = [name for name in _USUAL_TAGS if name in arrays]
    return usual[0] if usual else integers[0] if len(integers) == 1 else None
