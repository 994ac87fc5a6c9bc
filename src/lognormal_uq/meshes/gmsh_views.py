"""Values on a Gmsh file's elements. They go by element number, which meshio does not keep."""

from __future__ import annotations

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
from meshio._common import num_nodes_per_cell
from meshio.gmsh.common import _gmsh_to_meshio_type

from ..core.arrays import Array, IntArray

View = tuple[IntArray, Array]
"""Element numbers, and the value or values of each."""


def read_view(file: BinaryIO, is_text: bool) -> tuple[str, View]:
    """Return the name and content of the $ElementData section that starts here."""
    strings, _, integers = ([file.readline() for _ in range(int(file.readline()))] for _ in "sri")
    width, n = map(int, integers[1:3])
    if is_text:
        table = np.fromfile(file, float, n * (1 + width), sep=" ").reshape(n, 1 + width)
        numbers, values = table[:, 0].astype(int), table[:, 1:]
    else:
        rows = np.fromfile(file, [("number", np.intc), ("values", float, (width,))], n)
        numbers, values = rows["number"], rows["values"]
    return strings[0].decode().strip().strip('"'), (numbers, values[:, 0] if width == 1 else values)


def element_numbers(file: BinaryIO, version: str, is_text: bool, size: int) -> IntArray:
    """Return the numbers of the elements in the $Elements section that starts here."""
    if version != "4.1" and is_text:
        return np.array([int(file.readline().split()[0]) for _ in range(int(file.readline()))])
    tables = _tables_41(file, " " * is_text, size) if version == "4.1" else _tables_22(file)
    return np.concatenate([table[:, 0].astype(int) for table in tables])


def on_elements(view: View, numbers: IntArray) -> Array:
    """Return a view's values for the elements `numbers`, with NaN where it has none."""
    own, values = view
    order = np.argsort(own)
    rows = order[np.minimum(np.searchsorted(own[order], numbers), len(own) - 1)]
    result = values[rows]
    result[own[rows] != numbers] = np.nan
    return result


def _n_nodes(kind: int) -> int:
    return int(num_nodes_per_cell[_gmsh_to_meshio_type[kind]])


def _tables_41(file: BinaryIO, sep: str, size: int) -> Iterator[IntArray]:
    size_t = f"u{size}"
    for _ in range(np.fromfile(file, size_t, 4, sep)[0]):
        width = 1 + _n_nodes(np.fromfile(file, np.intc, 3, sep)[2])
        n = int(np.fromfile(file, size_t, 1, sep)[0])
        yield np.fromfile(file, size_t, n * width, sep).reshape(n, width)


def _tables_22(file: BinaryIO) -> Iterator[IntArray]:
    left = int(file.readline())
    while left > 0:
        kind, n, n_tags = np.fromfile(file, np.intc, 3).tolist()
        yield np.fromfile(file, np.intc, n * (1 + n_tags + _n_nodes(kind))).reshape(n, -1)
        left -= n
