"""Sparse layers applied to W samples at a time, one in each SIMD lane.

Neurons are numbered layer by layer, and row i of the compressed rows (pointers, columns, weights)
feeds neuron i; columns count from the start of the layer before. Layer l's values lie in `state`
from `places[l]` on, W doubles a neuron.
"""

from __future__ import annotations

import math

from ..core.arrays import Array, IntArray
from ..core.jit import inline, kernel
from ..core.simd import lane_sum, load, maximum, minimum, splat, store

W = 16


@inline
def _gather(rows: Array, first: int, state: Array, place: int) -> bool:
    """Transpose W rows into lanes, repeating the last row, and return whether they are finite."""
    finite = True
    for lane in range(W):
        row = min(first + lane, rows.shape[0] - 1)
        for j in range(rows.shape[1]):
            state[place + j * W + lane] = rows[row, j]
            finite &= math.isfinite(rows[row, j])
    return finite


@inline
def _scatter(state: Array, place: int, rows: Array, first: int) -> None:
    for lane in range(min(W, rows.shape[0] - first)):
        for j in range(rows.shape[1]):
            rows[first + lane, j] = state[place + j * W + lane]


@kernel
def forward(
    widths: IntArray,
    pointers: IntArray,
    columns: IntArray,
    weights: Array,
    biases: Array,
    power: int,
    places: IntArray,
    state: Array,
    y: Array,
    values: Array,
) -> bool:
    """Write the network's values at the rows of y, and return whether y is finite."""
    finite = True
    for first in range(0, y.shape[0], W):
        finite &= _gather(y, first, state, places[0])
        row, k = 0, 0
        for layer in range(1, len(widths)):
            source, target = places[layer - 1], places[layer]
            hidden = layer < len(widths) - 1
            for i in range(widths[layer]):
                total = splat(biases[row], W)
                row += 1
                while k < pointers[row]:
                    total += weights[k] * load(state, source + columns[k] * W, W)
                    k += 1
                if hidden:
                    base = total = maximum(total, 0.0)
                    for _ in range(power - 1):
                        total *= base
                store(state, target + i * W, total)
        _scatter(state, places[-1], values, first)
    return finite


@inline
def _backward(
    widths: IntArray,
    pointers: IntArray,
    columns: IntArray,
    weights: Array,
    power: int,
    places: IntArray,
    state: Array,
    adjoint: Array,
    w: Array,
    slopes: Array,
    weight_slopes: Array,
    bias_slopes: Array,
) -> None:
    """Pull at most W rows w back to the inputs, from a `state` that holds every layer.

    Adds the gradients of the weights and biases to the last two arrays, unless they are empty.
    """
    for i in range(len(adjoint)):
        adjoint[i] = 0.0
    for lane in range(w.shape[0]):
        for j in range(w.shape[1]):
            adjoint[places[-1] + j * W + lane] = w[lane, j]
    row = len(pointers) - 1
    for layer in range(len(widths) - 1, 0, -1):
        source, target = places[layer - 1], places[layer]
        for i in range(widths[layer] - 1, -1, -1):
            row -= 1
            at = target + i * W
            if layer < len(widths) - 1 and power > 1:
                for lane in range(W):
                    adjoint[at + lane] *= power * state[at + lane] ** (1 - 1 / power)
            pull = load(adjoint, at, W)
            if layer < len(widths) - 1 and power == 1:
                pull *= minimum(load(state, at, W) * 1e300, 1.0)  # the step function
            for k in range(pointers[row], pointers[row + 1]):
                at = source + columns[k] * W
                store(adjoint, at, load(adjoint, at, W) + weights[k] * pull)
                if len(bias_slopes):
                    weight_slopes[k] += lane_sum(pull * load(state, at, W))
            if len(bias_slopes):
                bias_slopes[row] += lane_sum(pull)
    _scatter(adjoint, places[0], slopes, 0)


@kernel
def pull_back(
    widths: IntArray,
    pointers: IntArray,
    columns: IntArray,
    weights: Array,
    biases: Array,
    power: int,
    places: IntArray,
    state: Array,
    adjoint: Array,
    y: Array,
    w: Array,
    values: Array,
    slopes: Array,
    weight_slopes: Array,
    bias_slopes: Array,
) -> None:
    """Run forward and backward on W rows at a time; `values` is room for W rows of outputs."""
    for first in range(0, y.shape[0], W):
        rows = slice(first, first + W)
        forward(widths, pointers, columns, weights, biases, power, places, state, y[rows], values)
        _backward(
            widths, pointers, columns, weights, power, places, state, adjoint,
            w[rows], slopes[rows], weight_slopes, bias_slopes,
        )  # fmt: skip
