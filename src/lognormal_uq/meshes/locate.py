"""Finding the cell that holds a point."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import skfem
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from ..core.arrays import Array, IntArray, finite
from ..core.threads import spans
from .geometry import cell_nodes, centroids, format_point, is_simplex, shape_functions

_NEWTON_STEPS = 12
_WRITTEN = 4e-10
"""The relative rounding of coordinates as people write them: 2 mm at a northing of 5,000 km."""


def as_points(points: ArrayLike, dim: int, name: str = "points") -> Array:
    """Return a list of points as (n, dim). One point may be (dim,); in 1-D, n points (n,)."""
    array = finite(points, name)
    if array.ndim < 2 and (dim == 1 or array.size == dim):
        array = array.reshape(-1, dim)
    if array.ndim != 2 or array.shape[1] != dim or len(array) == 0:
        raise ValueError(
            f"{name} has shape {array.shape}, but the mesh is {dim}-D; "
            f"pass (n_points, {dim}), with at least one point."
        )
    return array


def locate(
    mesh: skfem.Mesh, points: ArrayLike, names: Sequence[str] | None = None
) -> tuple[IntArray, Array]:
    """Return each point's cell (n,) and its coordinates in the reference cell (dim, n).

    Points on the boundary are inside, even with coordinates that were rounded to ten digits. A
    point outside is refused, by its name if there are `names`.
    """
    x = as_points(points, mesh.dim())
    nodes = mesh.p[:, cell_nodes(mesh)]
    low, high = nodes.min(axis=1).T, nodes.max(axis=1).T
    # In units of a typical cell, thin layers do not crowd out the right neighbour.
    unit = np.median(high - low, axis=0)
    tree = KDTree(centroids(mesh).T / unit, balanced_tree=False, compact_nodes=False)
    cells, reference = np.full(len(x), -1), np.zeros(x.shape[::-1])

    def try_cells(rows: IntArray, candidates: IntArray, rounding: float = 0.0) -> None:
        pairs = np.repeat(rows, candidates.shape[1])
        corners = nodes[:, :, candidates.ravel()]
        found, outside = reference_coordinates(mesh, corners, x[pairs].T, rounding)
        best = outside.reshape(candidates.shape).argmin(axis=1)
        best += candidates.shape[1] * np.arange(len(rows))
        best = best[outside[best] <= 1]
        cells[pairs[best]], reference[:, pairs[best]] = candidates.ravel()[best], found[:, best]

    for k in (min(n, mesh.nelements) for n in (2, 12, 100)):
        missing = np.flatnonzero(cells < 0)
        for span in spans(len(missing), 2**16 // k):
            rows = missing[span]
            try_cells(rows, tree.query(x[rows] / unit, k)[1].reshape(-1, k))
    for row in np.flatnonzero(cells < 0).tolist():
        margin = (high - low) / 2  # a curved side bulges past its nodes
        near = np.flatnonzero(((low - margin <= x[row]) & (x[row] <= high + margin)).all(axis=1))
        if len(near):
            try_cells(np.array([row]), near[None], _WRITTEN)
        if cells[row] < 0:
            name = f"Point {row}" if names is None else f"The point {names[row]!r}"
            nearest = mesh.p[:, np.linalg.norm(mesh.p.T - x[row], axis=1).argmin()]
            raise ValueError(
                f"{name} at {format_point(x[row])} is outside the mesh, whose nearest node is at "
                f"{format_point(nearest)}; move it inside, or check its units and axis order."
            )
    return cells, reference


def reference_coordinates(
    mesh: skfem.Mesh, nodes: Array, x: Array, rounding: float = 0.0
) -> tuple[Array, Array]:
    """Solve F(X) = x by Newton's method for cells with `nodes` (dim, nodes a cell, n).

    Returns X, moved into the reference cell, and |F(X) - x| in units of the tolerance, which is
    round-off plus `rounding` times the size of x.
    """
    origin = nodes[:, 0]
    nodes, target = nodes - origin[:, None], x - origin
    width, size = np.abs(nodes).max(axis=(0, 1)), np.abs(x).max(axis=0)
    tolerance = 1e-9 * width + 16 * np.spacing(size) + np.minimum(rounding * size, 1e-2 * width)
    reference = np.repeat(mesh.refdom.p.mean(axis=1, keepdims=True), x.shape[1], axis=1)
    for _ in range(1 if mesh.affine else _NEWTON_STEPS):
        phi, gradient = shape_functions(mesh, reference)
        jacobian = np.einsum("ikn,kjn->nij", nodes, gradient)
        jacobian[np.linalg.det(jacobian) == 0] = np.eye(len(x))
        residual = target - np.einsum("ikn,kn->in", nodes, phi)
        step = np.linalg.solve(jacobian, residual.T[:, :, None])[:, :, 0].T
        reference = np.clip(reference + step, -0.25, 1.25)
    reference = np.clip(reference, 0, 1)
    if is_simplex(mesh):
        reference /= np.maximum(reference.sum(axis=0), 1)
    residual = target - np.einsum("ikn,kn->in", nodes, shape_functions(mesh, reference)[0])
    return reference, np.linalg.norm(residual, axis=0) / tolerance
