"""The sawtooth square, from which every ReLU product here is made.

With m levels and spacing h, it is the piecewise linear interpolant of u^2 at the odd multiples of
h / 2, up to the reach R = (2^m + 1/2) h, lowered by its mean error h^2 / 6. It goes on linearly
beyond R. Within R the error is at most h^2 / 6, and its mean square is h^4 / 180.

Start from t_0 = (|u| - h/2)_+ and fold: b_k = (t_(k-1) - c_k)_+, t_k = t_(k-1) - 2 b_k, with
c_k = 2^(m - k) h. Then (t_(k-1) + h/2)^2 = (t_k + h/2)^2 + (4 c_k + 2 h) b_k exactly, and the last
square is replaced by its chord. No term cancels another, so round-off is relative to u^2 and not to
R^2: the reach may be any number of orders of magnitude above the usual values.
"""

from __future__ import annotations

import numpy as np

from ..core.arrays import Array, IntArray
from .graph import Graph, Signals, ragged

MEAN_SQUARE_ERROR = 1 / 180


def spacing_for(reach: Array, levels: IntArray | int) -> Array:
    """Return h for a square with this reach."""
    return reach / (2.0**levels + 0.5)


def square_size(levels: IntArray) -> IntArray:
    """Return the weights that a square adds to a network, if u is the sum of two neurons."""
    return np.where(levels < 2, 8 + 4 * levels, 5 + 6 * levels)


def add_squares(
    graph: Graph, arguments: Signals, start: IntArray, levels: IntArray, spacing: Array
) -> Signals:
    """Add the square of each argument, in the layers from start to start + levels.

    The arguments' neurons lie in the layer before `start`. The result's weights are all positive.
    """
    sides = []
    for sign in (1.0, -1.0):
        sides.append(graph.neurons(start, sign * arguments.constants - spacing / 2))
        graph.connect(sides[-1][arguments.rows], arguments.neurons, sign * arguments.weights)

    square, k = ragged(levels)  # level k + 1 holds t_k and b_(k+1)
    h, left = spacing[square], levels[square] - k
    c, layers = h * 2.0 ** (left - 1), start[square] + k + 1
    t, b = graph.neurons(layers, 0.0), graph.neurons(layers, -c)
    later = np.flatnonzero(k > 0)
    for target in (t, b):
        for side in sides:
            graph.connect(target[k == 0], side[square[k == 0]], 1.0)
        graph.connect(target[later], t[later - 1], 1.0)
        graph.connect(target[later], b[later - 1], -2.0)

    # The chord is h^2/4 + 2 h t_m, with t_m = t_(m-2) - 2 b_(m-1) - 2 b_m: t_(m-1) needs no neuron.
    short, last_but_one = np.flatnonzero(levels < 2), left == 2
    parts = [
        (square, b, layers, 4 * c + np.where(left <= 2, -2 * h, 2 * h)),
        (square[last_but_one], t[last_but_one], layers[last_but_one], 2 * h[last_but_one]),
        *((short, side[short], start[short], 2 * spacing[short]) for side in sides),
    ]
    return Signals(spacing**2 / 12, *map(np.concatenate, zip(*parts, strict=True)))
