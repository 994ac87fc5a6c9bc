"""The leading eigenpairs of a covariance operator, without its dense matrix on a large mesh.

With cell sizes w, they are those of A = w^(1/2) C w^(1/2). A small A is formed. Otherwise:

1. The cells are lumped into a few landmarks for each mode, and that small problem is solved.
2. One product with C takes its eigenvectors to every cell (Nystrom's extension). Their span is
   accurate, though the lumped eigenvalues are not.
3. Rayleigh-Ritz in that span gives the eigenpairs. It needs Q' A Q, which is the least-squares
   solution X of Q X = A Q, and a sample of the rows is enough to find it.

The residual in step 3 measures the error. While it is too large, more landmarks are taken; once a
landmark would stand for only a few cells, Lanczos's method runs on A itself, a tile at a time.
"""

from __future__ import annotations

import warnings

import numpy as np
from scipy import linalg

from ..core.arrays import Array, IntArray
from ..core.memory import require_memory
from ..core.streams import generator
from ..core.threads import spans, thread_map
from .lanczos import lanczos, largest_eigenpairs
from .zone import Zone, by_tiles

_DIRECT = 4200
"""Up to this many cells, the whole matrix costs no more than landmarks do."""

_NOISE = 1e-14
"""Eigenvalues below this share of the prior's variance are round-off."""

_MOST_LANDMARKS, _CELLS_A_LANDMARK = 14_000, 8
_AIM = 0.007
"""The largest estimate of an eigenvalue's relative error that is accepted."""


def eigenpairs(zone: Zone, n: int) -> tuple[Array, Array]:
    """Return up to n eigenvalues, largest first, and unit eigenvectors of A as columns.

    Eigenvalues that are lost in round-off are left out.
    """
    size, landmarks = len(zone.points), _first_landmarks(zone, n)
    if size <= max(_DIRECT, 1.3 * landmarks):
        values, vectors = _solve_lumped(zone, zone.points, zone.weights, min(n, size), 1e-8)
        return values, vectors.T
    most = min(_MOST_LANDMARKS, size // _CELLS_A_LANDMARK)
    while True:
        values, span, error = _sampled_ritz(zone, _extended(zone, n, landmarks), n, landmarks // 3)
        if error <= _AIM:
            return values[:n], span[:, :n]
        if 1.5 * landmarks > most:
            break
        del span
        landmarks = min(int(landmarks * np.clip(error / _AIM, 2, 4)), most)
    if most < _MOST_LANDMARKS:
        del span
        return _without_landmarks(zone, n)
    warnings.warn(
        f"The covariance varies over so short a distance that the eigenvalues may be off by "
        f"{error:.1%} or more, and {n} modes keep little of its variance; "
        "use a longer correlation length or a smaller domain.",
        stacklevel=2,
    )
    return values[:n], span[:, :n]


def require_room(zone: Zone, n: int, n_cells: int) -> None:
    """Refuse n modes, on a mesh of n_cells, if they and the work for them cannot fit in memory."""
    size = len(zone.points)
    side = min(size, 1.3 * _first_landmarks(zone, n))
    needed = 8 * (side**2 + 6 * side * min(side, n) + 1.3 * min(n, size) * size + n * n_cells)
    require_memory(needed, f"An expansion in {n:,} modes on {n_cells:,} cells", "ask for fewer")


def _first_landmarks(zone: Zone, n: int) -> int:
    per_mode = (6, 8, 12)[zone.points.shape[1] - 1]
    return max(1500, per_mode * (n + min(len(zone.holes), 800)))


def _solve_lumped(
    zone: Zone, points: Array, weights: Array, n: int, tol: float
) -> tuple[Array, Array]:
    values, vectors, lowest = largest_eigenpairs(zone.matrix(points, np.sqrt(weights)), n, tol)
    if lowest < -1e-5 * values[0] - 1e-8 * zone.prior_trace:
        raise ValueError(
            f"The covariance is not positive semi-definite on this mesh: its eigenvalues run from "
            f"{values[0]:.3g} down to {lowest:.3g}. Use a model that is valid in "
            f"{points.shape[1]}-D."
        )
    real = values > _NOISE * zone.prior_trace
    return values[real], vectors[real]


def _lump(points: Array, weights: Array, n: int) -> tuple[Array, Array]:
    """Return the centres of mass and the weights of about n boxes of a regular grid."""
    x = points - points.min(axis=0)
    width = np.linalg.norm(x.max(axis=0)) / n ** (1 / x.shape[1])
    for _ in range(20):
        boxes = (x / width).astype(np.int64)
        keys = boxes @ np.array([1, 2**21 + 17, 2**42 + 15])[: x.shape[1]]
        ratio = (1 + np.count_nonzero(np.diff(np.sort(keys)))) / n
        if 0.9 < ratio < 1.1:
            break
        width *= ratio ** (1 / x.shape[1])
    box = np.unique(keys, return_inverse=True)[1]
    mass = np.bincount(box, weights).astype(float)
    centres = np.column_stack([np.bincount(box, weights * axis) / mass for axis in x.T])
    return centres + points.min(axis=0), mass


def _extended(zone: Zone, n: int, n_landmarks: int) -> Array:
    """Return some more than n nearly orthonormal columns that span the leading eigenvectors."""
    centres, mass = _lump(zone.points, zone.weights, n_landmarks)
    values, vectors = _solve_lumped(zone, centres, mass, min(n + n // 8 + 16, len(mass)), 1e-2)
    span = zone.apply(zone.points, centres, (vectors * np.sqrt(mass)).T / values)
    span *= np.sqrt(zone.weights)[:, None]
    return span


def _rows_of_product(zone: Zone, rows: IntArray | slice, span: Array) -> Array:
    """Return (A @ span)[rows]. `span` is scaled in place and back, to save a copy."""
    root = np.sqrt(zone.weights)[:, None]
    span *= root
    image = zone.apply(zone.points[rows], zone.points, span)
    span /= root
    image *= root[rows]
    return image


def _sampled_ritz(zone: Zone, span: Array, n: int, n_rows: int) -> tuple[Array, Array, float]:
    """Return the Ritz pairs, in place of `span`, and the first n's largest relative error."""
    if span.size == 0:
        return np.zeros(0), span, 0.0
    _orthonormalise(span)
    rows, scale = _sample_rows(span, max(n_rows, 3 * span.shape[1]))
    sampled, image = scale * span[rows], scale * _rows_of_product(zone, rows, span)
    projected = linalg.solve(sampled.T @ sampled, sampled.T @ image, assume_a="pos")
    values, rotation = linalg.eigh((projected + projected.T) / 2, driver="evd")
    real = np.flatnonzero(values > _NOISE * zone.prior_trace)[::-1]
    values, rotation = values[real], rotation[:, real]
    # Ritz values err by the square of the relative residual; sampling adds its standard error.
    residual = np.linalg.norm((image - sampled @ projected) @ rotation, axis=0)
    residual /= (values + 1e-9 * zone.prior_trace) * np.sqrt(1 - span.shape[1] / len(rows))
    error = np.max((residual**2 + 4 * residual / np.sqrt(len(rows)))[:n], initial=0.0)
    return values, _times(span, rotation), float(error)


def _without_landmarks(zone: Zone, n: int) -> tuple[Array, Array]:
    """Return the eigenpairs from whole products with A, where cells barely resolve the field."""
    size = len(zone.points)
    require_memory(
        16 * size * (6 * n + 512), f"Finding {n:,} modes of so short a covariance", "ask for fewer"
    )
    found = lanczos(
        lambda rows: _rows_of_product(zone, slice(None), rows.T.copy()).T, size, n, _AIM, 64
    )
    values, vectors = (
        found[:2] if found else _solve_lumped(zone, zone.points, zone.weights, n, _AIM)
    )
    return values[values > 0], vectors[values > 0].T


def _times(tall: Array, small: Array) -> Array:
    """Overwrite the first columns of `tall` with tall @ small, and return them."""
    out = tall[:, : small.shape[1]]

    def fill(rows: slice) -> None:
        out[rows] = tall[rows] @ small

    thread_map(fill, spans(len(tall), 2048))
    return out


def _orthonormalise(tall: Array) -> None:
    """Make nearly orthogonal columns orthonormal, in place."""
    gram = sum(thread_map(lambda part: part.T @ part, np.array_split(tall, 8)))
    lower = linalg.cholesky(gram, lower=True)
    _times(tall, linalg.solve_triangular(lower, np.eye(len(lower)), lower=True).T)


def _sample_rows(basis: Array, n: int) -> tuple[IntArray, Array]:
    """Draw rows by their leverage; with the scale, their sums of squares are unbiased."""
    leverage = by_tiles(lambda rows: (rows**2).sum(axis=1, keepdims=True), basis, 1)[:, 0]
    share = leverage / leverage.sum()
    places = (np.arange(n) + generator(0, "mode rows").random(n)) / n
    found = np.minimum(np.searchsorted(np.cumsum(share), places), len(share) - 1)
    rows, repeats = np.unique(found, return_counts=True)
    return rows, np.sqrt(repeats / (n * share[rows]))[:, None]
