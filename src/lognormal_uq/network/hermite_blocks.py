"""The paper's ReLU networks for Hermite polynomials, with errors in L2 of the Gaussian."""

from __future__ import annotations

import math
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

from ..chaos.hermite import hermite_table
from ..chaos.terms import as_indices
from ..core.arrays import Array, count
from ..core.memory import require_memory
from .blocks import emulated_polynomial, emulated_product, truncate
from .calculus import affine, compose, identity, parallel
from .errors import ROUND_OFF, out_of_reach, positive
from .layers import Layers

_MOST_DEGREE = 64


def _checked(eps: float) -> float:
    if positive(eps, "eps") >= math.exp(-1):
        raise ValueError(f"eps={eps} must be below 1/e, as in the paper.")
    return eps


def hermite_bound(n: int, eps: float) -> float:
    """Return M = sqrt(24 (n log(2 n) - log eps)) (eq. 3.5); for n = 0, its limit."""
    n = count(n, "n", 0)
    return math.sqrt(24 * (n * math.log(max(2 * n, 1)) - math.log(_checked(eps))))


def _monomials(n: int) -> Array:
    """Return the coefficients of H_n (eq. 2.6)."""
    monic = np.asarray(np.polynomial.hermite_e.herme2poly([0] * n + [1]), np.float64)
    return monic / math.sqrt(math.factorial(n))


def _peak(n: int, bound: float) -> float:
    """Return a bound for |H_n| + 1 on [-bound, bound], below the paper's 1 + (3 M)^n."""
    return 1 + float(np.polynomial.polynomial.polyval(bound, abs(_monomials(n))))


def _gaussian_norm(values: Array, x: Array) -> float:
    """Return the L2 norm of an even function, from its values on a uniform grid from 0."""
    return float(np.hypot.reduce(values * np.exp(-(x**2) / 4)) * np.sqrt(0.8 * x[1]))


@cache
def _round_off(n: int, bound: float) -> float:
    """Return a bound for the L2 norm of the round-off, which comes from cancelling monomials."""
    if n > _MOST_DEGREE:
        return math.inf
    x = np.linspace(0, min(bound, 30), 301)
    terms = np.polyval(abs(_monomials(n))[::-1], x).astype(np.float64)
    return 4 * ROUND_OFF * (n * _gaussian_norm(terms, x) + bound * math.sqrt(n))


def hermite(n: int, eps: float, bound: float | None = None) -> Layers:
    """Return the network for H_n that is 0 outside [-M, M], with M = `bound` (Prop. 3.3).

    Its L2 error is at most eps + sqrt((2n)!!) (3 M)^n exp(-M^2 / 4) for M >= 2, and its values are
    at most 1 + (3 M)^n. The default M is `hermite_bound(n, eps)`, for which the error is at most
    2 eps (Cor. 3.5).
    """
    n, eps = count(n, "n", 0), _checked(eps)
    bound = hermite_bound(n, eps) if bound is None else positive(bound, "bound")
    if not eps >= 2 * _round_off(n, bound):
        raise out_of_reach("eps", eps, 2.2 * _round_off(n, bound))
    inside = emulated_polynomial(_monomials(n), bound, eps / 2, min(bound, math.sqrt(n)))
    # What the margin loses is far below the tail's bound, however small eps is.
    return truncate(inside, bound, 1e-6 * bound, _peak(n, bound))


def hermite_basis(indices: Any, eps: float) -> Layers:
    """Return the network of H_nu for each row of `indices`, each within eps in L2 (Thm. 3.7).

    As in the proof, each H_k(y_j) is one `hermite` block with the paper's M, and each term is a
    product of its own. The set need not be downward closed. `compile_layers` gives far smaller
    networks for a sum of these terms.
    """
    table, eps = as_indices(indices), _checked(eps)
    (n_terms, dim), support = table.shape, np.diff(table.indptr)
    if not table.nnz:
        return affine(sparse.csr_array((n_terms, dim)), 1.0)
    # d factors within e of their H_k give a product within (1 + e)^d - 1 < eps / 2.
    d = int(support.max())
    share = 1 / (6 * d)
    degrees = np.unique(table.data).tolist()
    floor = max(2 * _round_off(k, hermite_bound(k, eps * share)) for k in degrees) / share
    if floor < math.inf:
        x = np.linspace(0, 40, 401)
        fourth = np.array([_gaussian_norm(h**2, x) for h in hermite_table(max(degrees), x)])
        logs = sparse.csr_array((np.log(fourth[table.data]), table.indices, table.indptr))
        floor = max(
            floor, 64 * d * ROUND_OFF * np.exp(logs.sum(axis=1)[support > 1].max(initial=0))
        )
    if not eps >= floor:
        raise out_of_reach("eps", eps, 1.1 * floor)

    factors, factor_of = np.unique(
        np.column_stack([table.indices, table.data]), axis=0, return_inverse=True
    )
    univariate = {k: hermite(k, eps * share) for k in degrees}
    peaks = {k: _peak(k, hermite_bound(k, eps * share)) for k in degrees}

    @cache
    def product(degrees: tuple[int, ...]) -> Layers:
        if not degrees:
            return affine(np.zeros((1, 0)), 1.0)
        return emulated_product([peaks[k] for k in degrees], eps / 4, by_bounds=False)

    firsts = [univariate[k] for k in factors[:, 1]]
    seconds = [product(tuple(row.tolist())) for row in np.split(table.data, table.indptr[1:-1])]
    size = 0
    for part in (firsts, seconds):
        size += sum(block.size for block in part) + 2 * len(part) * max(b.depth for b in part)
    require_memory(100.0 * size, f"a network of {size:,} weights", "use compile_network")
    return compose(
        parallel(*seconds),
        affine(sparse.eye_array(len(factors), format="csr")[factor_of]),
        identity(len(factors)),
        parallel(*firsts),
        affine(sparse.eye_array(dim, format="csr")[factors[:, 0]]),
    )
