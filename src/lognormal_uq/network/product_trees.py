"""Each term of a chaos as a product of two smaller polynomials, in a tree of logarithmic depth."""

from __future__ import annotations

import math
from functools import cache

import numpy as np
from scipy.special import roots_hermitenorm

from ..chaos import HermiteChaos
from ..chaos.hermite import hermite_table
from ..chaos.terms import degrees_of, from_indices, modes_of
from ..core.arrays import Array

ONE = -1
Scaled = tuple[float, int]
"""A number times a node, or times `ONE`."""


class ProductTrees:
    """Nodes that are a constant plus a sum of weight * left * right. The inputs come first.

    Term t is `factors[t]` times node `nodes[t]`. `sizes` are about the nodes' norms in L^(2 power),
    the scale at which they have least round-off.

    H_n comes from products of the recurrence's 2 x 2 matrices, a bounded number for each degree.
    With `balanced` it comes from its roots, dealt out in turn to two halves: that takes n / 2
    products, but their factors are of one size everywhere, which keeps more digits at high degree.
    """

    def __init__(self, chaos: HermiteChaos, power: int, balanced: bool) -> None:
        self.depths, self.sizes = [0] * chaos.dim, [1.0] * chaos.dim
        self.constants = [0.0] * chaos.dim
        self.summands: list[tuple[int, float, int, int]] = []
        degree = int(chaos.indices.max())
        self._x = np.linspace(0, 4 + 2 * np.sqrt(power * degree), 200)
        self._damping = np.exp(-(self._x**2) / (4 * power))
        self._norms = [self._size(values) for values in hermite_table(degree, self._x)]
        self._transfer = cache(self._new_transfer)
        self._term = cache(self._new_term)
        self._balanced = balanced
        terms = from_indices(chaos.indices) * chaos.coefficients.any(axis=1, keepdims=True)
        found = [
            self._term(tuple((j, k) for j, k in zip(*row, strict=True) if k))
            for row in zip(modes_of(terms).tolist(), degrees_of(terms).tolist(), strict=True)
        ]
        self.factors, self.nodes = map(np.array, zip(*found, strict=True))

    def _size(self, values: Array) -> float:
        return float(np.fmin((abs(values) * self._damping).max(), 1e100))

    def _add(self, size: float, constant: float, *summands: tuple[float, int, int]) -> int:
        self.summands += [(len(self.depths), *summand) for summand in summands]
        self.depths.append(1 + max(self.depths[i] for s in summands for i in s[1:] if i != ONE))
        self.sizes.append(size)
        self.constants.append(constant)
        return len(self.depths) - 1

    def _new_term(self, factors: tuple[tuple[int, int], ...]) -> Scaled:
        if not factors:
            return 1.0, ONE
        if len(factors) > 1:
            half = len(factors) // 2
            (a, left), (b, right) = self._term(factors[:half]), self._term(factors[half:])
            return 1.0, self._add(self.sizes[left] * self.sizes[right], 0.0, (a * b, left, right))
        j, n = factors[0]
        if not self._balanced:
            return self._transfer(j, 0, n, 0, 0)
        roots = roots_hermitenorm(n)[0][n // 2 :]
        roots[0] *= 1 - n % 2
        scale = math.exp(n // 2 * math.log(n) - math.lgamma(n + 1) / 2)
        return scale, self._from_roots(j, n, roots)[0]

    def _from_roots(self, j: int, n: int, roots: Array) -> tuple[int, Array]:
        """Return the product of (y_j^2 - root^2) / n, or of y_j for the root 0, and its values."""
        if len(roots) > 1:
            (left, a), (right, b) = (self._from_roots(j, n, roots[i::2]) for i in (0, 1))
            return self._add(self._size(a * b), 0.0, (1.0, left, right)), a * b
        if roots[0] == 0:
            return j, self._x
        values = (self._x**2 - roots[0] ** 2) / n
        return self._add(self._size(values), -(roots[0] ** 2) / n, (1 / n, j, j)), values

    def _new_transfer(self, j: int, low: int, high: int, row: int, column: int) -> Scaled:
        """Return an entry of the matrix from (H_low, H_(low-1)) to (H_high, H_(high-1)) at y_j."""
        if high == low + 1:
            entries = [(high**-0.5, j), (-math.sqrt(low / high), ONE), (1.0, ONE), (0.0, ONE)]
            return entries[2 * row + column]
        step = (high - low) & (low - high)  # as in a Fenwick tree, so that few matrices occur
        middle = high - (step // 2 if step == high - low else step)
        constant, summands = 0.0, []
        for inner in (0, 1):
            a, left = self._transfer(j, middle, high, row, inner)
            b, right = self._transfer(j, low, middle, inner, column)
            if left == right == ONE:
                constant += a * b
            elif a * b:
                summands.append((a * b, max(left, right), min(left, right)))
        if not summands:
            return constant, ONE
        if len(summands) == 1 and summands[0][2] == ONE and not constant:
            return summands[0][:2]
        size = max(1.0, self._norms[high - row] / self._norms[low])
        return 1.0, self._add(size, constant, *summands)
