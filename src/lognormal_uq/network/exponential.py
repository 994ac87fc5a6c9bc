"""The ReLU block for exp(clip(t, lower, upper)), as p(t) + q(t)^2 with piecewise linear p and q.

That is a quadratic spline, whose error falls as knots^-3 at four weights a knot. On a piece of
length h its mean square error is (h^3 e^t)^2 / 30240, so the best knots have a density proportional
to (e^(2t) * the density of t)^(1/7).
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..core.arrays import Array, IntArray
from .errors import ROUND_OFF
from .graph import Affine, Graph, Signals, ragged
from .layout import add_chains
from .outputs import exponents
from .probe import Probe
from .sawtooth import MEAN_SQUARE_ERROR, add_squares, spacing_for

_CELLS, _MOST_PIECES = 160, 20_000
_PIECE_ERROR, _KNOT_COST, _LEVEL_COST = 1 / 30240, 4.0, 7.0
_ROUND_OFF_SHARE, _LONGEST = 0.01, 3.0


@dataclass(frozen=True, eq=False)
class Exponents:
    """The distribution of each output's capped t - `centres`: cells' `edges` and their `mass`."""

    outputs: IntArray
    centres: Array
    edges: Array
    mass: Array

    @classmethod
    def sampled(cls, probe: Probe, tol: float) -> Exponents:
        """Return histograms of the probe's samples, never below a Gaussian of the same moments."""
        output_map, weights = probe.output_map, probe.weights
        reach = max(9.0, 2 * np.sqrt(-np.log(tol)) + 0.5)  # a Gaussian has less than tol^2 beyond
        outputs = np.flatnonzero((output_map.signs != 0) & ~probe.constant)
        parts = [(np.zeros(0), np.zeros((0, _CELLS + 1)), np.zeros((0, _CELLS)))]
        for some, t in exponents(output_map, probe.z, outputs):
            mean = weights @ t
            std = np.sqrt(weights @ (t - mean) ** 2)
            caps = output_map.lower[some], output_map.upper[some]
            low = np.maximum(t.min(axis=0), mean - 30 * std - 5)
            # A polynomial may also climb to a distant cap, on samples that are rare but count.
            stakes = np.log(weights)[:, None] / 2 + t.clip(*caps) - mean
            peak = np.where(stakes > np.log((tol * std / 100).clip(1e-300)), t, mean).max(axis=0)
            high = np.maximum(np.minimum(t.max(axis=0), mean + 30 * std + 5), peak)
            low = np.minimum(low, mean - reach * std).clip(*caps)
            high = np.maximum(high, mean + reach * std + 2 * std**2).clip(*caps)
            edges, step = np.linspace(low, high, _CELLS + 1, axis=1), (high - low) / _CELLS
            cells = ((t - low) / step).clip(0, _CELLS - 1).astype(int) + _CELLS * np.arange(
                len(some)
            )
            mass = np.bincount(cells.ravel(), weights.repeat(len(some)), _CELLS * len(some))
            mass = mass.reshape(-1, _CELLS)
            middles = (edges[:, :-1] + (step / 2 - mean)[:, None]) / std[:, None]
            rising = np.maximum.accumulate(mass * (middles < 0), axis=1)
            falling = np.maximum.accumulate((mass * (middles >= 0))[:, ::-1], axis=1)[:, ::-1]
            gaussian = np.exp(-(middles**2) / 2) * (step / std / np.sqrt(2 * np.pi))[:, None]
            mass = np.maximum(np.where(middles < 0, rising, falling), gaussian)
            centres = mean.clip(*caps)
            parts.append((centres, edges - centres[:, None], mass))
        return cls(outputs, *map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True, eq=False)
class Splines:
    """For each output: knots (the last one repeated), and the mean square error that they leave.

    `allowed` is the mean square error at which a further level of the square no longer pays, and
    `floor` the part of `errors` that the most pieces would still leave.
    """

    knots: Array
    allowed: Array
    errors: Array
    floor: Array

    @classmethod
    def priced(cls, exponents: Exponents, prices: Array) -> Splines:
        """Return the splines that minimise size + prices * mean square error in G."""
        edges, mass, units = exponents.edges, exponents.mass, np.exp(2 * exponents.centres)
        prices, rows = prices * units, np.arange(len(edges))
        step, values = edges[:, 1:2] - edges[:, :1], np.exp((edges[:, 1:] + edges[:, :-1]) / 2)
        # Stop where going on as a constant costs little: that error is below E (e^t - e^end)^2.
        sums = [(mass * values**k).cumsum(axis=1) for k in range(3)]
        below = sums[2] - 2 * values * sums[1] + values**2 * sums[0]
        sums = [(mass * values**k)[:, ::-1].cumsum(axis=1)[:, ::-1] for k in range(3)]
        above = sums[2] - 2 * values * sums[1] + values**2 * sums[0]
        small = np.exp(edges[:, -1]) < 1.01  # the sums above would cancel: keep the whole range
        first = ((prices[:, None] * below < 0.1).sum(axis=1) - 1).clip(0, _CELLS - 1) * ~small
        last = np.maximum((prices[:, None] * above >= 0.02).sum(axis=1) + 2, first + 1)
        last = np.where(small, _CELLS, last.clip(max=_CELLS))
        cells = np.arange(_CELLS)
        inside = (cells >= first[:, None]) & (cells < last[:, None])
        density = inside * step * (values**2 * mass.clip(1e-200) / step) ** (1 / 7)
        total = density.sum(axis=1)
        error = _PIECE_ERROR * total**7
        pieces = np.round((6 * prices * error / _KNOT_COST) ** (1 / 7)).clip(1, _MOST_PIECES)
        errors = error / pieces**6
        # A long piece far up would carry its large error down to the likely values of t.
        counts = density * (pieces / total)[:, None]
        counts = np.maximum(counts, inside * (edges[:, :-1] > _LONGEST) * step / _LONGEST)
        total = counts.sum(axis=1)
        pieces = np.round(total)
        shares = (np.arange(pieces.max(initial=1) + 1) / pieces[:, None]).clip(max=1)
        reached = np.pad(counts.cumsum(axis=1) / total[:, None], ((0, 0), (1, 0)))
        knots = np.empty(shares.shape)
        for i in rows:
            span = slice(first[i], last[i] + 1)
            knots[i] = np.interp(shares[i], reached[i, span], edges[i, span])
        allowed = _LEVEL_COST / prices
        return cls(
            knots, allowed, units * (errors + allowed / 4), units * error / _MOST_PIECES**6.0
        )


def _roots(splines: Splines) -> Array:
    """Return q at the knots.

    Its slope gives each piece the curvature that is exact at the midpoint. The slope's sign is
    free, and turning towards 0 keeps q small.
    """
    knots = splines.knots
    rises = np.sqrt(8) * np.exp((knots[:, 1:] + knots[:, :-1]) / 4) * np.sinh(np.diff(knots) / 4)
    # If q^2 > e^t anywhere, p is negative there, and every value is summed with that much added.
    # Where the round-off of doing so would count, q is neither centred nor allowed that large.
    steep = ROUND_OFF * np.exp(knots[:, -1:]) > _ROUND_OFF_SHARE * np.sqrt(splines.allowed[:, None])
    most, q = np.where(steep, np.exp(knots / 2) * (1 - 1e-6), np.inf), np.zeros(knots.shape)
    for i in range(1, knots.shape[1]):
        turned = q[:, i - 1] - np.copysign(rises[:, i - 1], q[:, i - 1])
        q[:, i] = turned.clip(-most[:, i], most[:, i])
    return q - ~steep * (q.max(axis=1, keepdims=True) + q.min(axis=1, keepdims=True)) / 2


def add_exponentials(graph: Graph, arguments: Affine, splines: Splines) -> Affine:
    """Return exp of each argument."""
    layer = arguments.layer
    knots, n = splines.knots, len(splines.knots)
    lengths = np.diff(knots, axis=1)
    real = lengths > 0
    lengths = np.where(real, lengths, 1.0)
    q = _roots(splines)
    reach = abs(q).max(axis=1).clip(1e-150)
    widest = (splines.allowed / MEAN_SQUARE_ERROR) ** 0.25
    levels = np.ceil(np.log2((reach / widest - 0.5).clip(1))).astype(int)
    spacing = spacing_for(reach, levels)
    p = np.expm1(knots) - q**2

    room = arguments.mapped(-sparse.eye_array(n), knots[:, -1]).feed(graph)
    rows, k = ragged(real.sum(axis=1))
    hinges = graph.neurons(layer + 2, knots[rows, -1] - knots[rows, k])
    graph.connect(hinges, room[rows], -1.0)

    def bends(values: Array) -> Array:
        return np.diff(np.diff(values, axis=1) / lengths, axis=1, prepend=0.0)[rows, k]

    lifted = graph.neurons(layer + 3, q[:, 0] + reach)
    graph.connect(lifted[rows], hinges, bends(q))
    start, every = np.full(n, layer + 4), np.arange(n)
    squares = add_squares(
        graph, Signals(-reach, every, lifted, start - 1, np.ones(n)), start, levels, spacing
    )
    end = layer + 5 + int(levels.max())
    # The running sum is unshifted in its last layer, whose ReLU then keeps the result's sign.
    lowest = p.min(axis=1)
    base = add_chains(graph, start - 1, 0 * start + end - 1, p[:, 0] - lowest, start < 0)[0]
    graph.connect(base[rows] + layer + 3, hinges, bends(p))
    results = graph.neurons(end, 1 + lowest + squares.constants)
    graph.connect(results, base + end - 1, 1.0)
    targets = base[squares.rows] + squares.layers + 1
    targets = np.where(squares.layers + 1 == end, results[squares.rows], targets)
    graph.connect(targets, squares.neurons, squares.weights)
    return Affine.of(results, end)
