"""The largest eigenpairs of a symmetric matrix or operator."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import linalg

from ..core.arrays import Array
from ..core.streams import generator
from .symmetric import LANES, Symmetric

Eigenpairs = tuple[Array, Array, float]
"""The largest eigenvalues, their eigenvectors as rows, and the lowest Ritz value."""


def largest_eigenpairs(matrix: Symmetric, n: int, tol: float) -> Eigenpairs:
    """Return the n largest eigenpairs of a symmetric matrix, by the cheaper method.

    A narrow block of vectors needs the fewest products. But a block finds no more copies of an
    eigenvalue than it has rows, and only a tight `tol` tells close eigenvalues from copies.
    """
    narrow = [] if tol > 1e-6 or n > 400 else [LANES if n <= 100 else 2 * LANES]
    for width in [*narrow, 4 * LANES]:
        if (found := lanczos(matrix.product, matrix.size, n, tol, width)) is None:
            break
        values = found[0][found[0] > 1e-14 * found[0][0]]
        if (values[width - 1 :] < (1 - 1e-6) * values[: 1 - width]).all():
            return found
    return _largest(matrix.lower(), n)


def lanczos(
    product: Callable[[Array], Array], size: int, n: int, tol: float, width: int
) -> Eigenpairs | None:
    """Return the n largest eigenpairs of the operator that `product` applies to rows.

    Block Lanczos with full reorthogonalisation works at the speed of matrix products and finds
    repeated eigenvalues. It stops where each residual is `tol` times its eigenvalue, and gives up
    with None once its basis would hold half of the space.
    """
    basis, projected = np.empty((0, size)), np.empty((0, 0))
    block = _orthonormal(generator(0, "modes").standard_normal((width, size)), basis)
    done, goal = 0, 2 * n + 6 * width
    while (goal := goal - goal % width) <= size // 2:
        basis = np.pad(basis, ((0, goal - done), (0, 0)))
        projected = np.pad(projected, (0, goal - done))
        for end in range(done + width, goal + 1, width):
            basis[end - width : end] = block
            image = product(block)
            projected[end - width : end, :end] = overlap = image @ basis[:end].T
            image -= overlap @ basis[:end]
            block = _orthonormal(image, basis[:end])
        values, vectors, lowest = _largest(projected, n)
        residuals = np.linalg.norm(vectors[:, -width:] @ (image @ block.T), axis=1)
        if (residuals <= tol * values + 1e-14 * values[0]).all():
            return values, vectors @ basis, lowest
        done, goal = goal, goal + max(goal // 6, 2 * width)
    return None


def _orthonormal(rows: Array, basis: Array) -> Array:
    """Return orthonormal rows, orthogonal to the basis, even where `rows` is only round-off."""
    while True:
        rows = linalg.qr(rows.T, mode="economic", check_finite=False)[0].T
        overlap = rows @ basis.T
        if (size := np.linalg.norm(overlap)) > 0.5:
            rows = rows + 1e-8 * generator(0, "modes", len(basis)).standard_normal(rows.shape)
            overlap = rows @ basis.T
        rows = rows - overlap @ basis
        if size < 1e-8:
            return rows


def _largest(lower: Array, n: int) -> Eigenpairs:
    values, vectors = linalg.eigh(lower, driver="evd", check_finite=False)
    return values[: -n - 1 : -1], np.ascontiguousarray(vectors[:, : -n - 1 : -1].T), values[0]
