"""Abaqus input files.

The element types and keyword lines are meshio's. The blocks are joined here because `meshio.read`
keeps only the last of several node blocks or of a set's definitions, and gives the set named in
an element block to the wrong block.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import meshio
import numpy as np
from meshio._common import num_nodes_per_cell
from meshio.abaqus._abaqus import abaqus_to_meshio_type, get_param_map

from ..core.arrays import IntArray
from .contents import Contents

_TYPES = abaqus_to_meshio_type | {
    # as Gmsh writes them
    **{"CPS6": "triangle6", "CPS8": "quad8", "M3D9": "quad9", "C3D6": "wedge"},
    # heat transfer, which is this library's equation
    **{"DC1D2": "line", "DC2D3": "triangle", "DC2D4": "quad", "DC2D6": "triangle6"},
    **{"DC2D8": "quad8", "DC3D4": "tetra", "DC3D6": "wedge", "DC3D8": "hexahedron"},
    **{"DC3D10": "tetra10", "DC3D20": "hexahedron20"},
}


def read_abaqus(path: Path) -> Contents:
    """Return the contents of an .inp file that holds one part, with its element and node sets."""
    nodes, blocks, placed = [], [], 0
    sets: dict[str, dict[str, list[IntArray]]] = {"ELSET": {}, "NSET": {}}
    spelling: dict[str, str] = {}
    for keyword, options, body in _keyword_blocks(_text(path)):
        words = body.replace(",", " ").split()
        if keyword in ("INSTANCE", "SYSTEM"):
            placed += keyword == "INSTANCE"
            if placed > 1 or any(map(float, words)):
                raise ValueError("it places its parts in an assembly; write it as one flat mesh")
        if keyword == "NODE" and words:
            width = len(body.strip().partition("\n")[0].replace(",", " ").split())
            nodes.append(np.array(words, dtype=float).reshape(-1, width))
            kind, members = "NSET", nodes[-1][:, 0].astype(int)
        elif keyword == "ELEMENT" and words:
            cell_type = _cell_type(options["TYPE"].upper())
            table = np.array(words, dtype=int).reshape(-1, 1 + num_nodes_per_cell[cell_type])
            # Abaqus lists a line's middle node between its ends, and meshio after them.
            blocks.append((cell_type, table[:, [0, 1, 3, 2]] if cell_type == "line3" else table))
            kind, members = "ELSET", table[:, 0]
        elif keyword in sets:
            kind, members = keyword, _set_members(body, "GENERATE" in options, sets[keyword])
        else:
            continue
        if options.get(kind):
            name = options[kind].strip('"')
            spelling.setdefault(name.upper(), name)
            sets[kind].setdefault(name.upper(), []).append(members)
    if not nodes or not blocks:
        raise ValueError("it has no *NODE and *ELEMENT blocks")
    points = np.vstack([np.pad(block, ((0, 0), (0, 4)))[:, :4] for block in nodes])
    node = _Numbering(points[:, 0].astype(int), "node")
    cell = _Numbering(np.concatenate([table[:, 0] for _, table in blocks]), "element")
    return Contents(
        points[:, 1:],
        [meshio.CellBlock(cell_type, node(table[:, 1:])) for cell_type, table in blocks],
        groups=[(spelling[k], cell(np.concatenate(v))) for k, v in sets["ELSET"].items()],
        node_sets={spelling[k]: node(np.concatenate(v)) for k, v in sets["NSET"].items()},
    )


def _text(path: Path) -> str:
    """Return the file without comments, and with the files that it includes."""
    text = re.sub(r"(?m)^\*\*.*", "", path.read_text(encoding="utf-8-sig", errors="replace"))
    include = r'(?im)^\*INCLUDE\s*,\s*INPUT\s*=\s*"?(.*?)"?[ \t]*$'
    return re.sub(include, lambda match: _text(path.parent / match[1]), text)


def _keyword_blocks(text: str) -> Iterator[tuple[str, dict[str, Any], str]]:
    for block in ("\n" + text).split("\n*")[1:]:
        line, _, body = block.partition("\n")
        yield line.partition(",")[0].strip().upper(), get_param_map(line), body


def _cell_type(name: str) -> str:
    if name not in _TYPES:
        raise ValueError(
            f"meshio does not know the element type {name}; change it to a type with the same "
            "nodes, such as CPS3, CPS4, CPS6, C3D4, C3D8 or C3D10"
        )
    return str(_TYPES[name])


def _set_members(body: str, generate: bool, known: dict[str, list[IntArray]]) -> IntArray:
    parts = [np.zeros(0, dtype=int)]
    for line in body.splitlines():
        words = [word for field in line.split(",") if (word := field.strip().strip('"'))]
        if generate and words:
            first, last, step = map(int, [*words, "1"][:3])
            parts.append(np.arange(first, last + 1, step))
            continue
        parts.append(np.array([word for word in words if word.isdigit()], dtype=int))
        for name in (word for word in words if not word.isdigit()):
            if name.upper() not in known:
                raise ValueError(f"it uses the set {name!r} before defining it")
            parts += known[name.upper()]
    return np.concatenate(parts)


class _Numbering:
    """Takes the file's labels to positions."""

    def __init__(self, labels: IntArray, what: str) -> None:
        self.labels, self.positions = np.unique(labels, return_index=True)
        self.what = what
        if len(self.labels) < len(labels):
            raise ValueError(f"its {what} numbers repeat; write its parts as one flat mesh")

    def __call__(self, labels: IntArray) -> IntArray:
        found = np.minimum(np.searchsorted(self.labels, labels), len(self.labels) - 1)
        if len(unknown := labels[self.labels[found] != labels]):
            raise ValueError(f"it refers to {self.what} {unknown[0]}, which it does not define")
        return self.positions[found]
