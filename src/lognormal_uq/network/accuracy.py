"""Spending accuracy where it counts: each square minimises its size plus the price of its error."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..core.arrays import Array, IntArray
from .circuit import Circuit
from .errors import ROUND_OFF
from .sawtooth import MEAN_SQUARE_ERROR, spacing_for, square_size
from .shallow import Knots
from .tails import Tails

LEFT_OUT = -1
_NEGLIGIBLE = 1e-4  # of a weight
_LAYER_COST = 2.0  # a deeper square makes other values wait


@dataclass(frozen=True, eq=False)
class Accuracy:
    """Each square's levels, spacing and largest argument, and each shallow block's knots.

    For each node, `node_prices` is the price of a unit of mean square error, and `reach` the
    largest value that is worth providing for.
    `errors` and `round_off` are the mean square errors that the outputs are expected to have.
    """

    levels: IntArray
    spacing: Array
    largest: Array
    knots: Knots
    node_prices: Array
    reach: Array
    errors: Array
    round_off: Array


def choose_accuracy(circuit: Circuit, prices: Array, tails: Tails) -> Accuracy:
    """Return the squares' settings, when output k pays prices[k] weights for a unit of error^2."""
    density, flows = _price_densities(circuit, prices, tails)
    squares, shallow, sizes = circuit.squares, circuit.shallow, tails.magnitude(circuit.energy)
    weights = density[squares.owners] * squares.weights[:, None] ** 2
    a, b = squares.a[:, None], squares.b[:, None]
    left, right = abs(a) * sizes[squares.left], abs(b) * sizes[squares.right]
    magnitude = np.sqrt(left**2 + right * (right + 2 * left * squares.aligned[:, None]))
    levels, spacing, paid = _best_levels(weights, magnitude)
    unpaid = (weights * (magnitude**2 - a**2 - b**2) ** 2).sum(axis=1)
    skip = squares.optional & (unpaid < paid + square_size(levels) + _LAYER_COST * levels)
    levels[skip], paid[skip] = LEFT_OUT, unpaid[skip]

    rounding = (weights * (ROUND_OFF * magnitude**2) ** 2).sum(axis=1)
    bills = np.zeros((len(density), 2))
    np.add.at(bills, squares.owners, np.column_stack([paid, rounding]))
    knots = Knots.priced(shallow.degrees, density[shallow.owners], tails)
    bills[shallow.owners, 0] += knots.paid
    for flow in reversed(flows):
        bills += flow @ bills
    errors, round_off = bills[circuit.outputs].T / prices.clip(1e-300)
    largest, reach = (
        _largest(magnitude, weights * magnitude**4),
        _largest(sizes, density * sizes**2),
    )
    return Accuracy(levels, spacing, largest, knots, density.sum(axis=1), reach, errors, round_off)


def _largest(magnitude: Array, stakes: Array) -> Array:
    """Return the magnitude at the r beyond which next to nothing is at stake."""
    left = stakes[:, :0:-1].cumsum(axis=1)
    return magnitude[np.arange(len(magnitude)), (left > _NEGLIGIBLE).sum(axis=1)]


def _price_densities(
    circuit: Circuit, prices: Array, tails: Tails
) -> tuple[Array, list[sparse.csr_array]]:
    """Return the price of a node's squared error at each r, times the probability of that r.

    Also return, for each stage from the last, the share of each node's price that the stage pays.
    """
    n, n_kinds, edges = len(circuit.stages), len(tails.gains), circuit.influences
    density = np.zeros((n, len(tails.r)))
    density[circuit.outputs] = prices[:, None] * tails.mass
    stages, flows = circuit.stages[edges.targets], []
    for stage in np.unique(stages)[::-1]:
        targets, sources, factors, kinds = (part[stages == stage] for part in edges)
        pairs, pair_of = np.unique(targets * n_kinds + kinds, return_inverse=True)
        passed = density[pairs // n_kinds] * tails.gains[pairs % n_kinds]
        density += sparse.csr_array((factors, (sources, pair_of)), (n, len(pairs))) @ passed
        flows.append((factors * passed.sum(axis=1)[pair_of], targets, sources))
    density = density.clip(0)  # errors that cancel may leave round-off
    totals = density.sum(axis=1).clip(1e-300)
    return density, [sparse.csr_array((v / totals[s], (t, s)), (n, n)) for v, t, s in flows]


def _best_levels(weights: Array, magnitude: Array) -> tuple[IntArray, Array, Array]:
    """Return levels, spacing and the price of the error, trying each magnitude as the reach R.

    At a distance e beyond R the error is e^2 + e h + h^2 / 6, so the moments of e give its square.
    """
    reach, sums = magnitude, np.zeros((5, *weights.shape))
    term = weights[:, :0:-1].copy()
    for total in sums:  # over the points strictly beyond each R
        term.cumsum(axis=1, out=total[:, -2::-1])
        term *= magnitude[:, :0:-1]
    s0, s1, s2, s3, s4 = sums
    moments = [
        s1 - reach * s0,
        s2 - reach * (2 * s1 - reach * s0),
        s3 - reach * (3 * s2 - reach * (3 * s1 - reach * s0)),
        s4 - reach * (4 * s3 - reach * (6 * s2 - reach * (4 * s1 - reach * s0))),
    ]
    n = len(weights)
    levels, spacing, paid, best = np.zeros(n, int), np.zeros(n), np.zeros(n), np.full(n, np.inf)
    rows, m, inside = np.arange(n), 0, MEAN_SQUARE_ERROR * weights.sum(axis=1, keepdims=True)
    while len(rows):
        h = spacing_for(reach[rows], m)
        e1, e2, e3, e4 = (moment[rows] for moment in moments)
        errors = e4 + h * (2 * e3 + h * (4 / 3 * e2 + h * (e1 / 3 + h * inside[rows])))
        at = np.arange(len(rows)), errors.argmin(axis=1)
        error = errors[at].clip(0)
        total = error + square_size(np.array(m)) + _LAYER_COST * m
        better = total < best[rows]
        won = rows[better]
        levels[won], spacing[won], paid[won] = m, h[at][better], error[better]
        best[won] = total[better]
        rows, m = rows[(error > 4) & (m < 400)], m + 1
    return levels, spacing, paid
