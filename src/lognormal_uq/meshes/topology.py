"""Matching cells, facets and edges by their nodes."""

from __future__ import annotations

import numpy as np
import skfem

from ..core.arrays import IntArray


def distinct(rows: IntArray) -> tuple[IntArray, IntArray]:
    """Group the rows that hold the same nodes, in any order.

    Returns the first row of each group, in lexicographic order, and the group of each row.
    """
    rows = np.sort(rows, axis=1).astype(np.int64)
    keys = [rows[:, i] << 32 | rows[:, i + 1] for i in range(0, rows.shape[1] - 1, 2)]
    keys += [rows[:, -1]] * (rows.shape[1] % 2)
    order = np.lexsort(keys[::-1])
    starts = np.r_[True, np.any([np.diff(key[order]) != 0 for key in keys], axis=0)]
    group = np.empty(len(rows), dtype=np.intp)
    group[order] = np.cumsum(starts) - 1
    return order[starts], group


def first_copies(rows: IntArray) -> IntArray:
    """Return, for each row of node numbers, the first row that holds the same nodes."""
    first, group = distinct(rows)
    return first[group]


def find_rows(table: IntArray, rows: IntArray) -> IntArray:
    """Return the row of `table` that holds the same nodes as each of `rows`, or -1."""
    wanted = np.zeros(max(table.max(), rows.max()) + 1, dtype=bool)
    wanted[rows] = True
    near = np.flatnonzero(wanted[table].all(axis=1))
    found = first_copies(np.vstack([table[near], rows]))[len(near) :]
    return np.r_[near, -1][np.minimum(found, len(near))]


def facets_of(mesh: skfem.Mesh) -> tuple[IntArray, IntArray]:
    """Return `mesh.facets` and `mesh.t2f`, filling scikit-fem's cache several times faster."""
    if not hasattr(mesh, "_facets"):
        local = np.hstack([mesh.t[facet] for facet in mesh.refdom.facets])
        first, group = distinct(local.T)
        facets = np.take(local, first, axis=1)
        mesh._t2f = group.reshape(-1, mesh.nelements)
        mesh._facets = facets if len(facets) == 4 else np.sort(facets, axis=0)
    return mesh.facets, mesh.t2f
