"""The index sets that the paper fixes in advance (eqs. 4.10 and 5.7)."""

from __future__ import annotations

import heapq
import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ..core.arrays import Array, count, finite
from .terms import MAX_DEGREE, SHIFT, Terms, to_indices

MAX_TERMS = 2_000_000


def as_weights(b: ArrayLike, name: str = "b") -> Array:
    """Return one non-negative number for each input."""
    weights = finite(b, name)
    if weights.ndim != 1 or weights.size == 0 or (weights < 0).any():
        raise ValueError(
            f"{name}={np.array2string(weights, threshold=6)} must list one number, zero or more, "
            "for each input."
        )
    return weights


def _checked_eps(eps: float) -> float:
    if not 0 < eps <= 1:
        raise ValueError(f"eps={eps} must lie in (0, 1].")
    return eps


def analytic_set(beta: ArrayLike, eps: float) -> sparse.csr_array:
    """Return {nu: nu_j <= (log(eps) / beta_j)^2} (eq. 4.10) as an (n_terms, dim) table.

    For f holomorphic in strips of half-widths tau_j, take beta_j < tau_j / sqrt(2).
    """
    degrees = np.floor((np.log(_checked_eps(eps)) / as_weights(beta, "beta").clip(1e-99)) ** 2)
    if degrees.max() > MAX_DEGREE or np.log1p(degrees).sum() > np.log(MAX_TERMS):
        raise ValueError(
            f"eps={eps} asks for degrees up to {degrees.max():.3g}; a set may have degree "
            f"{MAX_DEGREE} and {MAX_TERMS:,} terms, so raise eps or beta."
        )
    used = np.flatnonzero(degrees)
    if not used.size:
        return sparse.csr_array((1, len(degrees)), dtype=np.int32)
    grid = np.indices(degrees[used].astype(int) + 1, np.int32).reshape(len(used), -1)
    box = sparse.csr_array(grid.T)
    return sparse.csr_array((box.data, used[box.indices], box.indptr), (box.shape[0], len(degrees)))


def summability(b: Array) -> float:
    """Return the p in [0.1, 0.65] for which b decays like j^(-1 / p); the paper needs p < 2/3."""
    ranked = np.sort(b[b > 0])[::-1]
    if len(ranked) < 3:
        return 0.5
    slope = np.polyfit(np.log(np.arange(1.0, len(ranked) + 1)), np.log(ranked), 1)[0]
    return float(1 / np.clip(-slope, 1 / 0.65, 10))


def weighted_terms(
    b: Array,
    n_terms: int,
    limit: float = np.inf,
    p: float | None = None,
    r: float | None = None,
    K: float | None = None,
) -> Terms:
    """Return up to n_terms terms with log c_nu <= limit, by increasing c_nu: see `weighted_set`."""
    p = summability(b) if p is None else p
    r = 2 / p - 0.9 if r is None else r
    b = np.maximum(b, 1e-30 * (b.max() or 1.0))
    K = b.max() ** (1 - p) if K is None else K
    if not (0 < p < 1 and r > 0 and K > 0):
        raise ValueError(f"p={p}, r={r}, K={K}: p must lie in (0, 1), and r and K be positive.")
    order = np.argsort(-b, kind="stable").tolist()
    price = (2 * np.log(np.maximum(1, K * b[order] ** (p - 1)))).tolist()
    # A term is a tuple of (rank, degree). Each has one predecessor, which is no dearer and comes
    # first among equals, so every head of the list is downward closed.
    found: list[list[int]] = []
    heap: list[tuple[float, int, tuple[tuple[int, int], ...]]] = [(0.0, 0, ())]

    def push(term: tuple[tuple[int, int], ...]) -> None:
        if term[-1][0] < len(b) and term[-1][1] <= MAX_DEGREE:
            cost = sum(price[j] + r * math.log(k) for j, k in term)
            heapq.heappush(heap, (round(cost, 9), sum(k for _, k in term), term))

    while heap and len(found) < n_terms and heap[0][0] <= limit + 1e-9:
        term = heapq.heappop(heap)[2]
        found.append(sorted((order[j] << SHIFT) + k for j, k in term))
        j, k = term[-1] if term else (-1, 0)
        push((*term, (j + 1, 1)))
        if k > 0:
            push((*term[:-1], (j, k + 1)))
        if k == 1:
            push((*term[:-1], (j + 1, 1)))
    width = max(1, *map(len, found))
    return np.array([row + [0] * (width - len(row)) for row in found], np.int32)


def weighted_set(
    b: ArrayLike,
    n_terms: int | None = None,
    eps: float | None = None,
    p: float | None = None,
    r: float | None = None,
    K: float | None = None,
) -> sparse.csr_array:
    """Return {nu: 1 / c_nu >= eps} (eq. 5.7), or its n_terms first, as an (n_terms, dim) table.

    c_nu = prod_(nu_j > 0) max(1, K b_j^(p - 1))^2 nu_j^r (eq. 5.6). By default p follows the decay
    of b, r is just above 2 / p - 1, and K makes the leading mode's factor 1.
    """
    weights = as_weights(b)
    if (n_terms is None) == (eps is None):
        raise ValueError("give either n_terms or eps.")
    size = MAX_TERMS + 1 if n_terms is None else count(n_terms, "n_terms")
    if n_terms is None or size <= MAX_TERMS:
        limit = np.inf if eps is None else -np.log(_checked_eps(eps))
        terms = weighted_terms(weights, size, limit, p, r, K)
        if len(terms) <= MAX_TERMS:
            return to_indices(terms, len(weights))
    raise ValueError(f"the set has more than {MAX_TERMS:,} terms; lower n_terms or raise eps.")
