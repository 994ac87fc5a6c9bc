"""What a mesh file holds, in one form for all formats."""

from __future__ import annotations

from dataclasses import dataclass, field

import meshio
import numpy as np

from ..core.arrays import Array, IntArray
from .parts import tagged


@dataclass(frozen=True)
class Contents:
    """The nodes, cells of every dimension and groups of a file.

    Cells are numbered through all blocks. Groups may overlap, and may share a name.
    """

    points: Array
    blocks: list[meshio.CellBlock]
    groups: list[tuple[str, IntArray]] = field(default_factory=list)
    cell_data: dict[str, np.ndarray] = field(default_factory=dict)
    node_sets: dict[str, IntArray] = field(default_factory=dict)


def cell_dimensions(blocks: list[meshio.CellBlock]) -> IntArray:
    """Return the dimension of each cell, through all blocks."""
    return np.repeat([block.dim for block in blocks], [len(block) for block in blocks])


def groups_of_tags(
    cells: IntArray, tags: IntArray, dims: IntArray, names: dict[tuple[int, int], str]
) -> list[tuple[str, IntArray]]:
    """Return a group for each dimension and tag among the pairs (cells[i], tags[i]).

    `names` is keyed by (dimension, tag); a group without a name is called by its tag.
    """
    keys = 4 * tags.astype(np.int64) + dims[cells]
    order = np.argsort(keys, kind="stable")
    values, starts = np.unique(keys[order], return_index=True)
    members = np.split(cells[order], starts[1:])
    groups: list[tuple[str, IntArray]] = []
    for key, group in zip(values.tolist(), members, strict=False):
        tag, dim = divmod(key, 4)
        number = f"tag {tag}" if str(tag) in names.values() else str(tag)
        groups.append((tagged(names.get((dim, tag), number), tag), group))
    return groups
