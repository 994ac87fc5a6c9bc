"""The paper's ReLU blocks on bounded ranges: each takes its range and its accuracy as arguments."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ..core.arrays import Array, count, finite
from .calculus import affine, compose, identity, parallel
from .errors import ROUND_OFF, out_of_reach, positive
from .graph import Graph, Signals
from .layers import Layers
from .sawtooth import add_squares, spacing_for


def piecewise_linear(
    knots: ArrayLike, values: ArrayLike, left_slope: float = 0.0, right_slope: float = 0.0
) -> Layers:
    """Return the continuous piecewise linear function with these values and outer slopes.

    This is Lemma 3.1: depth 1, and size at most 3 len(knots) + 4, as biases count too.
    """
    x, f = finite(knots, "knots"), finite(values, "values")
    if x.ndim != 1 or x.shape != f.shape or not len(x) or (np.diff(x) <= 0).any():
        raise ValueError("knots must be a strictly increasing list, with one of `values` for each.")
    left, right = finite([left_slope, right_slope], "the slopes")
    bends = np.diff(np.append(np.diff(f) / np.diff(x), right), prepend=0.0)
    signs, at, weights = (
        np.append(-1.0, np.ones(len(x))),
        np.append(x[0], x),
        np.append(-left, bends),
    )
    used = (weights != 0) | ~weights.any()
    return Layers.from_pairs(
        [(signs[used, None], -(signs * at)[used]), (weights[None, used], f[:1])]
    )


def clamp(bound: float) -> Layers:
    """Return x clipped to [-bound, bound]. It has depth 2, so that a huge x cancels nothing."""
    bound = positive(bound, "bound")
    return Layers.from_pairs([([[-1.0]], [bound]), ([[-1.0]], [2 * bound]), ([[1.0]], [-bound])])


def truncate(network: Layers, bound: float, margin: float, peak: float | None = None) -> Layers:
    """Return psi = network on [-M + delta, M - delta], 0 outside [-M, M], and |psi| <= |network|.

    This is Lemma 3.2, with M = `bound` and delta = `margin`. psi is the network at the clamped x,
    shrunk towards 0 by a ramp that climbs to 2 `peak` over the margin. `peak` is any upper bound
    of |network| on [-M, M]; the default comes from interval arithmetic.
    """
    bound, margin = positive(bound, "bound"), positive(margin, "margin")
    if (network.n_inputs, network.n_outputs, network.power) != (1, 1, 1):
        raise ValueError(f"{network} cannot be truncated: pass a ReLU network from 1 value to 1.")
    if margin >= bound:
        raise ValueError(f"margin={margin:g} must be less than bound={bound:g}.")
    if margin < 16 * ROUND_OFF * bound:
        raise out_of_reach("margin", margin, 16 * ROUND_OFF * bound)
    slope = 2 * (_peak(network, bound) if peak is None else positive(peak, "peak")) / margin
    if not slope * margin < 1e300:
        raise ValueError("no finite bound for the network's values was found; pass `peak`.")
    excess = Layers.from_pairs([([[1.0], [-1.0]], [margin - bound] * 2), ([[1.0, 1.0]], [0.0])])
    shrink = Layers.from_pairs([([[1, -slope], [-1, -slope]], [0, 0]), ([[1, -1]], [0])])
    return compose(shrink, parallel(network, excess, shared_input=True), clamp(bound))


def _peak(network: Layers, bound: float) -> float:
    low, high = np.array([-bound]), np.array([bound])
    with np.errstate(over="ignore", invalid="ignore"):
        for layer, (matrix, bias) in enumerate(network.layers()):
            if layer:
                low, high = low.clip(0), high.clip(0)
            middle, radius = matrix @ (low + high) / 2 + bias, abs(matrix) @ (high - low) / 2
            low, high = middle - radius, middle + radius
    return float(np.maximum(-low, high)[0])


def _check_reach(eps: float, largest: float, roundings: float) -> float:
    """Return eps, unless it is within so many roundings of the largest value."""
    eps, floor = positive(eps, "eps"), roundings * ROUND_OFF * largest
    if not eps >= floor:
        raise out_of_reach("eps", eps, floor)
    return eps


def emulated_square(bound: float, eps: float) -> Layers:
    """Return `square` with an error of eps plus round-off, which is relative to x^2."""
    if not (bound < 1e150 and eps > 1e-290):
        raise out_of_reach("eps", eps, math.inf)
    levels = np.array([math.ceil(math.log2(max(1.0, bound / math.sqrt(6 * eps) - 0.5)))])
    graph, zero, one = Graph(1), np.zeros(1, int), np.ones(1, int)
    x = Signals(0.0 * one, zero, zero, zero, 1.0 * one)
    terms = add_squares(graph, x, one, levels, spacing_for(bound * one, levels))
    sums = graph.neurons(np.arange(2, levels[0] + 3), 0.0)
    graph.connect(sums[1:], sums[:-1], 1.0)
    graph.connect(sums[terms.layers - 1], terms.neurons, terms.weights)
    return compose(affine([[1.0]], terms.constants), graph.finish(sums[-1:]))


def square(bound: float, eps: float) -> Layers:
    """Return a sawtooth within eps of x^2 on [-bound, bound], of size O(log(bound^2 / eps))."""
    bound = positive(bound, "bound")
    return emulated_square(bound, _check_reach(eps, bound * bound, 64) / 2)


def _emulated_pair(left: float, right: float, eps: float, ratio: float = 1.0) -> Layers:
    """x y = ((x / s + s y)^2 - (x / s - s y)^2) / 4, with s^2 the usual `ratio` of x to y."""
    s = math.sqrt(ratio)
    half = emulated_square(left / s + s * right, 2 * eps)
    return compose(affine([[0.25, -0.25]]), parallel(half, half), affine([[1 / s, s], [1 / s, -s]]))


def emulated_product(bounds: list[float], eps: float, by_bounds: bool) -> Layers:
    """Return the product of |x_j| <= bounds[j] by a balanced tree, within eps plus round-off.

    Round-off is least for factors as large as their bounds if `by_bounds`, else for those near 1.
    """
    if len(bounds) == 1:
        return identity(1, 0)
    halves = bounds[: len(bounds) // 2], bounds[len(bounds) // 2 :]
    left, right = map(math.prod, halves)
    # |x y - x' y'| <= |x - x'| |y| + |x'| |y - y'|, and |x'| <= 1.1 left.
    first = emulated_product(halves[0], min(eps / (3 * right), left / 10), by_bounds)
    second = emulated_product(halves[1], min(eps / (3.3 * left), right / 10), by_bounds)
    top = _emulated_pair(1.1 * left, 1.1 * right, eps / 3, left / right if by_bounds else 1.0)
    return compose(top, identity(2, int(len(bounds) > 2)), parallel(first, second))


def product(d: int, bound: float, eps: float) -> Layers:
    """Return a network within eps of x_1 ... x_d on [-bound, bound]^d (Prop. 3.6).

    Its size is O(d log(d bound^d / eps)) and its depth O(log d log(d bound^d / eps)).
    """
    bounds = [positive(bound, "bound")] * count(d, "d")
    eps = _check_reach(eps, math.prod(bounds), 64 * (len(bounds) - 1))
    return emulated_product(bounds, eps / 2, by_bounds=True)


def emulated_polynomial(coefficients: Array, bound: float, eps: float, usual: float) -> Layers:
    """Return `polynomial` with an error of eps plus round-off, which is relative to its terms.

    Each stage doubles the degree: x^k is the product of x^(k // 2) and the rest. Round-off is least
    where |x| is about `usual`.
    """
    degree = int(np.flatnonzero(coefficients).max(initial=0))
    if degree < 2:
        return affine([[coefficients[1] if degree else 0.0]], coefficients[0])
    total = np.polynomial.polynomial.polyval(bound, abs(coefficients))
    relative = min(eps / total, 0.1) / (2 * degree)  # x^k gathers k - 1 such errors
    needs = [set((np.flatnonzero(coefficients[1:]) + 1).tolist())]
    for limit in 2 ** np.arange((degree - 1).bit_length())[::-1]:
        needs.append({p for k in needs[-1] for p in ((k // 2, k - k // 2) if k > limit else (k,))})
    network, known = identity(1, 0), [1]
    for wanted in map(sorted, needs[-2::-1]):
        blocks, inputs = [], []
        for k in wanted:
            parts = [k] if k in known else sorted({k // 2, k - k // 2})
            ranges, error = [1.1 * bound**p for p in parts], relative * bound**k
            if k in known:
                blocks.append(identity(1, 0))
            elif len(parts) == 1:
                blocks.append(emulated_square(ranges[0], error))
            else:
                blocks.append(_emulated_pair(ranges[1], ranges[0], error, usual))
                parts.reverse()
            inputs += [known.index(p) for p in parts]
        select = affine(sparse.eye_array(len(known), format="csr")[inputs])
        joint = identity(len(known), int(network.depth > 0))
        network, known = compose(parallel(*blocks), select, joint, network), wanted
    return compose(affine(coefficients[None, known], coefficients[0]), network)


def polynomial(coefficients: ArrayLike, bound: float, eps: float) -> Layers:
    """Return a network within eps of sum_k coefficients[k] x^k on [-bound, bound].

    With C = sum_k |c_k| bound^k its size is O(n log(n C / eps)) and its depth
    O(log n log(n C / eps)), as the proof of Prop. 3.3 needs. Compose with `affine` to move the
    interval.
    """
    c, bound = finite(coefficients, "coefficients"), positive(bound, "bound")
    if c.ndim != 1 or not len(c):
        raise ValueError(f"coefficients has shape {c.shape}; list them from the constant upwards.")
    with np.errstate(over="ignore"):
        largest = np.polynomial.polynomial.polyval(bound, abs(c) * (1 + np.arange(len(c))))
    return emulated_polynomial(c, bound, _check_reach(eps, float(largest), 32) / 2, bound)
