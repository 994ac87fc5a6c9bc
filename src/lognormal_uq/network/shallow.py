"""H_k as a piecewise linear function (Lemma 3.1): one layer, and the cheapest way at low accuracy.

The knots are equally spaced, h apart, and h is a power of two times `_UNIT`, so that all the H_k of
one input share their hinges. The values at the knots are those of H_k - h^2 H_k'' / 12, which
leaves a mean square error of (h^2 H_k'')^2 / 720.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import eval_hermitenorm, gammaln

from ..core.arrays import Array, IntArray
from .graph import Graph, Signals, ragged
from .tails import Tails

_UNIT, _FINEST = 0.8, 14
_KNOT_COST = 2.0  # one weight, and a share of the hinge's two


def shallow_size(degrees: IntArray, prices: Array) -> Array:
    """Return about the weights that H_k takes, at this price for a unit of mean square error."""
    length = 2 * np.sqrt(4 * degrees + np.log1p(prices))
    per_unit = (prices * degrees**2 / (180 * _KNOT_COST * length)) ** 0.2
    return 1.25 * _KNOT_COST * length * np.maximum(per_unit, np.sqrt(degrees) / 2)


def _hermite(degrees: IntArray, x: Array) -> Array:
    return eval_hermitenorm(degrees, x) * np.exp(-gammaln(degrees + 1) / 2)


@dataclass(frozen=True, eq=False)
class Knots:
    """For each H_k: its degree, h = _UNIT / 2^halvings, and the pieces on each side of 0."""

    degrees: IntArray
    halvings: IntArray
    pieces: IntArray
    paid: Array

    @classmethod
    def priced(cls, degrees: IntArray, density: Array, tails: Tails) -> Knots:
        """Return the knots that minimise size plus `paid`, the density's integral of error^2."""
        halvings, pieces = np.zeros((2, len(degrees)), int)
        paid, r, table = np.zeros(len(degrees)), tails.r, tails.hermite
        for k in np.unique(degrees):
            rows = np.flatnonzero(degrees == k)
            # Beyond the last piece, whose middle is at least R, the function follows its tangent.
            tangents = table[k][:, None] + np.sqrt(k) * table[k - 1][:, None] * (r - r[:, None])
            root = np.sqrt(tails.mass)
            outside = density[rows] / tails.mass @ (np.triu(table[k] - tangents) * root).T ** 2
            bends = (density[rows] * table[k - 2] ** 2).cumsum(axis=1) * k * (k - 1) / 720
            best = np.full(len(rows), np.inf)
            for m in range(max(0, int(np.ceil(np.log2(_UNIT * np.sqrt(k) / 2)))), _FINEST + 1):
                h = _UNIT / 2**m
                counts = np.ceil(r / h + 0.5)
                errors = outside + bends * h**4 * (1 + k * h**2 / 4)
                totals = errors + 2 * _KNOT_COST * counts
                at = totals.argmin(axis=1)
                won = np.flatnonzero(totals.min(axis=1) < best)
                if not len(won):
                    break
                at, best[won] = at[won], totals[won, at[won]]
                halvings[rows[won]], pieces[rows[won]] = m, counts[at]
                paid[rows[won]] = errors[won, at]
        return cls(degrees, halvings, pieces, paid)

    def bends(self) -> tuple[Array, IntArray, IntArray, Array]:
        """Return each value at 0, then for every knot t >= 0 its H_k, its place and its weight.

        The place counts steps of the finest spacing. The weight is that of (x - t)_+, and of
        (-x - t)_+ up to the parity of k.
        """
        rows, i = ragged(self.pieces + 1)
        k, h = self.degrees[rows], _UNIT / 2.0 ** self.halvings[rows]
        x = h * i.astype(np.float64)
        values = _hermite(k, x) - h**2 / 12 * np.sqrt(k * (k - 1)) * _hermite(k - 2, x)
        slopes = np.diff(values, append=0.0) / h
        weights = slopes - np.roll(slopes, 1) * (i > 0)
        real, places = i < self.pieces[rows], i << (_FINEST - self.halvings[rows])
        return values[i == 0], rows[real], places[real], weights[real]

    def add(self, graph: Graph, inputs: IntArray, offsets: Array, layer: int) -> Signals:
        """Add each H_k of (neuron `inputs` less `offsets`), with its hinges in `layer`."""
        constants, rows, places, weights = self.bends()
        keys = inputs[rows].astype(np.int64) << 32 | places
        _, first, hinge_of = np.unique(keys, return_index=True, return_inverse=True)
        knots, sides = places[first] * _UNIT / 2**_FINEST, np.array([[1], [-1]])
        hinges = graph.neurons(layer, -sides * offsets[rows[first]] - knots)
        graph.connect(hinges, inputs[rows[first]], sides)
        both = np.append(weights, (-1.0) ** self.degrees[rows] * weights)
        layers = np.full(len(both), layer)
        return Signals(constants, np.tile(rows, 2), hinges[:, hinge_of].ravel(), layers, both)
