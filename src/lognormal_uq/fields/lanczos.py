"""The largest eigenpairs of a dense symmetric matrix."""

from __future__ import annotations

import numpy as np
from scipy import linalg

from ..core.arrays import Array
from ..core.streams import generator
from ..core.threads import spans, thread_map

_BLOCK = 32


def largest_eigenpairs(matrix: Array, n: int, tol: float) -> tuple[Array, Array, float]:
    """Return the n largest eigenvalues, their eigenvectors as rows, and the lowest Ritz value.

    Block Lanczos with full reorthogonalisation works at the speed of matrix products and finds
    repeated eigenvalues. It stops where each residual is `tol` times its eigenvalue.
    """
    size = len(matrix)
    basis, projected = np.empty((0, size)), np.empty((0, 0))
    block = _orthonormal(generator(0, "modes").standard_normal((_BLOCK, size)), basis)
    done, goal = 0, 2 * n + 4 * _BLOCK
    while (goal := goal - goal % _BLOCK) <= size // 2:
        basis = np.pad(basis, ((0, goal - done), (0, 0)))
        projected = np.pad(projected, (0, goal - done))
        for end in range(done + _BLOCK, goal + 1, _BLOCK):
            basis[end - _BLOCK : end] = block
            image = _product(matrix, block)
            projected[end - _BLOCK : end, :end] = overlap = image @ basis[:end].T
            image -= overlap @ basis[:end]
            block = _orthonormal(image, basis[:end])
        values, vectors, lowest = _largest(projected, n)
        residuals = np.linalg.norm(vectors[:, -_BLOCK:] @ (image @ block.T), axis=1)
        if (residuals <= tol * values + 1e-14 * values[0]).all():
            return values, vectors @ basis, lowest
        done, goal = goal, goal + max(goal // 3, 2 * _BLOCK)
    return _largest(matrix, n)


def _product(matrix: Array, rows: Array) -> Array:
    return np.vstack(thread_map(lambda span: matrix[span] @ rows.T, spans(len(matrix), 512))).T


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


def _largest(lower: Array, n: int) -> tuple[Array, Array, float]:
    values, vectors = linalg.eigh(lower, driver="evd", check_finite=False)
    return values[: -n - 1 : -1], np.ascontiguousarray(vectors[:, : -n - 1 : -1].T), values[0]
