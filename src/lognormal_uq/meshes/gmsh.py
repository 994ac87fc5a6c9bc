"""Gmsh's formats 2.2 and 4.1, text and binary.

meshio reads each section. They are joined here because `meshio.read` keeps only the first physical
group of an entity and one of two groups that share a name, and fails where only some entities
are in groups.
"""

from __future__ import annotations

import shlex
import warnings
from pathlib import Path
from typing import Any, BinaryIO

import meshio
import numpy as np
from meshio.gmsh import _gmsh22, _gmsh41
from meshio.gmsh.common import _fast_forward_to_end_block as skip_section
from meshio.gmsh.main import _read_header as read_header

from ..core.arrays import IntArray
from .contents import Contents, cell_dimensions, groups_of_tags
from .gmsh_views import View, element_numbers, on_elements, read_view


def read_gmsh(path: Path) -> Contents:
    """Return the contents of a .msh file."""
    names: dict[tuple[int, int], str] = {}
    views: dict[str, View] = {}
    version = points = blocks = entities = None
    with path.open("rb") as file:
        _require_end(file)
        while line := file.readline():
            section = line.decode("utf-8-sig").strip()
            if section == "$MeshFormat":
                version, size, is_text = read_header(file)
                if not version.startswith("2") and version != "4.1":
                    raise ValueError(f"it has format {version}; save it as version 4.1 or 2.2")
            elif section == "$PhysicalNames":
                rows = [shlex.split(file.readline().decode()) for _ in range(int(file.readline()))]
                names = {(int(dim), abs(int(tag))): name for dim, tag, name in rows if name}
                skip_section(file, "PhysicalNames")
            elif section == "$PartitionedEntities":
                raise ValueError("it is partitioned; save it unpartitioned, or as version 2.2")
            elif section == "$ParametricNodes":
                raise ValueError("its nodes are parametric; switch Mesh.SaveParametric off")
            elif section == "$Entities" and version:
                entities = _gmsh41._read_entities(file, is_text, size)[0]
            elif section == "$Nodes" and version == "4.1":
                points, numbers, _ = _gmsh41._read_nodes(file, is_text, size)
            elif section == "$Nodes" and version:
                points, numbers = _gmsh22._read_nodes(file, is_text)
            elif section == "$Elements" and points is not None:
                elements_start = file.tell()
                if version == "4.1":
                    blocks, pairs = _elements_41(file, numbers, entities, is_text, size)
                else:
                    blocks, pairs = _elements_22(file, numbers, is_text)
            elif section == "$ElementData" and version:
                views.update([read_view(file, is_text)])
                skip_section(file, "ElementData")
            elif section.startswith("$"):
                skip_section(file, section[1:])
        if points is None or not blocks:
            raise ValueError("it has no nodes and elements; mesh the geometry before saving it")
        file.seek(elements_start)
        labels = element_numbers(file, str(version), is_text, size) if views else np.arange(0)
    data = {name: on_elements(view, labels) for name, view in views.items() if len(view[0])}
    dims = cell_dimensions(blocks)
    cells, tags = np.abs(pairs[:, pairs[1] != 0])  # 0 is no group, and a sign is an orientation
    if names and len(tags) == 0:
        warnings.warn(
            f"{path} names physical groups, but puts no element in any. Format 2.2 loses them when "
            "Gmsh saves all elements; switch Mesh.SaveAll off, or save as version 4.1.",
            stacklevel=3,
        )
    return Contents(points, blocks, groups_of_tags(cells, tags, dims, names), data)


def _require_end(file: BinaryIO) -> None:
    file.seek(max(file.seek(0, 2) - 4096, 0))
    if not file.read().rstrip().rpartition(b"\n")[2].lstrip().startswith(b"$End"):
        raise ValueError("it does not end with an $End line, so it is cut short or not from Gmsh")
    file.seek(0)


def _elements_41(
    file: BinaryIO, numbers: IntArray, entities: Any, is_text: bool, size: int
) -> tuple[list[meshio.CellBlock], IntArray]:
    """Return the blocks, and the pairs (cell, physical tag) as columns."""
    blocks, data, _ = _gmsh41._read_elements(file, numbers, None, None, is_text, size, {})
    pairs, start = [np.zeros((2, 0), dtype=int)], 0
    for block, entity in zip(blocks, data.get("gmsh:geometrical", []), strict=True):
        cells = start + np.arange(len(block))
        tags = entities[block.dim].get(entity[0], []) if entities else []
        pairs += [np.array([cells, np.full_like(cells, tag)]) for tag in tags]
        start += len(block)
    return blocks, np.hstack(pairs)


def _elements_22(
    file: BinaryIO, numbers: IntArray, is_text: bool
) -> tuple[list[meshio.CellBlock], IntArray]:
    """As `_elements_41`. This format lists a cell again for each of its groups."""
    found: list[tuple[str, IntArray]] = []
    tags_by_type = _gmsh22._read_cells(file, found, numbers, is_text)[1].get("gmsh:physical", {})
    types = np.repeat([kind for kind, _ in found], [len(cells) for _, cells in found])
    tags = np.zeros(len(types), dtype=int)
    for kind, values in tags_by_type.items():
        if len(values) != np.count_nonzero(types == kind):
            raise ValueError(f"only some of its {kind} elements have tags; give the others tag 0")
        tags[types == kind] = values
    return [meshio.CellBlock(*block) for block in found], np.array([np.arange(len(tags)), tags])
