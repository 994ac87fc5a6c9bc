"""The orthonormal probabilists' Hermite polynomials (eq. 2.1)."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array, count, finite


def hermite_table(degree: int, x: Array) -> Array:
    """Return H_0(x), ..., H_degree(x), stacked along a new first axis.

    sqrt(k) H_k = x H_(k-1) - sqrt(k - 1) H_(k-2) forms no factorial, so it holds at high degree.
    """
    table = np.ones((degree + 1, *x.shape))
    for k in range(1, degree + 1):
        table[k] = (x * table[k - 1] - np.sqrt(k - 1) * table[k - 2]) / np.sqrt(k)
    return table


def hermite(n: int, x: ArrayLike) -> Array:
    """Return H_n(x), normalised so that E H_n(y)^2 = 1 for a standard Gaussian y."""
    return hermite_table(count(n, "n", 0), finite(x, "x"))[n]
