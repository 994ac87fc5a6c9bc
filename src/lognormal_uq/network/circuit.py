"""A factored chaos as sums and squares, before any accuracy or layer is chosen."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..chaos.terms import SHIFT, Terms, degrees_of, find, keys_of, linear_terms, modes_of, stack
from ..core.arrays import Array, BoolArray, IntArray
from .factoring import Factoring
from .graph import ragged
from .polynomials import MOST_PRODUCT_DEGREE, Polynomials
from .shallow import shallow_size
from .tails import Tails, concentration

_Parts = list[tuple[Any, ...]]
_SQUARE, _LEVEL = 5.0, 9.0  # weights, with those of the values that wait meanwhile
_USUAL_TAILS = 100.0  # E H_k^2 under the tails that the size estimates already allow for


class Squares(NamedTuple):
    """Node `owners` holds weights * (u^2 - E u^2), where u = a * node `left` + b * node `right`.

    The two nodes are orthonormal. They are independent too, unless `aligned`: then they are
    functions of one input and peak together. An `optional` square may be left out if it is small.
    """

    owners: IntArray
    weights: Array
    left: IntArray
    a: Array
    right: IntArray
    b: Array
    optional: BoolArray
    aligned: BoolArray


class Shallow(NamedTuple):
    """Node `owners` holds weights * H_k(x_j), as a piecewise linear function."""

    owners: IntArray
    weights: Array
    modes: IntArray
    degrees: IntArray


class Influences(NamedTuple):
    """A squared error in node `sources` reaches `targets` times factors * tails.gains[kinds]."""

    targets: IntArray
    sources: IntArray
    factors: Array
    kinds: IntArray


@dataclass(frozen=True, eq=False)
class Circuit:
    """Node i is linear[i] @ x + sums[i] @ nodes + its blocks, and needs only earlier stages.

    The nodes are the inputs, the features, the gates' linear combinations and the outputs, in this
    order. Each has mean 0, and `energy[i, d]` is its sum of squares in degree d, as `Tails` counts
    it.
    """

    linear: sparse.csr_array
    sums: sparse.csr_array
    squares: Squares
    shallow: Shallow
    influences: Influences
    energy: Array
    stages: IntArray
    outputs: IntArray


def _columns(parts: _Parts) -> list[Any]:
    """Join tuples of arrays or numbers, column by column."""
    return [np.concatenate(c) for c in zip(*(np.broadcast_arrays(*p) for p in parts), strict=True)]


def _by_recurrence(singles: Terms, prices: Array, tails: Tails) -> Terms:
    """Return the factors H_k, k > 2, that come from H_(k-2): for each mode and parity, a first few.

    The higher ones are piecewise linear, which is cheaper at low accuracy.
    """
    degrees = degrees_of(singles)
    high = degrees > 2
    steps = (degrees[high] - 3) // 2
    firsts, row = np.unique(singles[high] - 2 * steps, return_inverse=True)
    k = degrees_of(firsts)[:, None] + 2 * np.arange(steps.max(initial=0) + 1)
    stakes, saved = np.zeros((2, *k.shape))
    # Tails far heavier than a Gaussian's cost the knots a power, and a square only a logarithm.
    heavier = (tails.hermite[degrees - 2] ** 2 @ tails.mass / _USUAL_TAILS).clip(1)
    stakes[row, steps] = prices[high]
    saved[row, steps] = shallow_size(degrees, prices * heavier)[high]
    stakes = stakes[:, ::-1].cumsum(axis=1)[:, ::-1]  # H_k's error passes to all above it
    levels = np.log2(1 + stakes) / 4 + k * np.log2(2 + np.log1p(stakes) / k) / 2
    costs = np.where(k == 4, 1, 2) * (_SQUARE + _LEVEL * levels)
    gains = np.where(k > MOST_PRODUCT_DEGREE, -np.inf, saved - costs).cumsum(axis=1)
    owners, i = ragged(np.pad(gains, ((0, 0), (1, 0))).argmax(axis=1))
    return (firsts[owners] + 2 * i).astype(np.int32)


def build_circuit(polynomials: Polynomials, factoring: Factoring, tails: Tails) -> Circuit:
    """Write out the products of a factoring as differences of squares."""
    dim, n_outputs, leaves = len(polynomials.centre), len(polynomials.mean), factoring.leaves
    deep = _by_recurrence(factoring.singles, factoring.prices, tails)
    singles = np.unique(np.concatenate([factoring.singles, deep, deep - degrees_of(deep) + 2]))
    terms = stack(linear_terms(dim)[1:], singles[:, None], factoring.products)
    keys, degrees = keys_of(terms), degrees_of(terms).sum(axis=1)
    gated = leaves.factors > 0
    gates, gate_of = np.unique((leaves.outputs << 32 | leaves.factors)[gated], return_inverse=True)
    gate_nodes = len(keys) + np.arange(len(gates))
    outputs = len(keys) + len(gates) + np.arange(n_outputs)
    energy = np.zeros((outputs[-1] + 1, len(tails.envelopes)))
    energy[np.arange(len(keys)), degrees], energy[outputs] = (
        concentration(terms),
        polynomials.energy,
    )
    stages, half = np.zeros(len(energy), int), np.sqrt(0.5)

    def node(factors: IntArray) -> IntArray:
        return find(keys, keys_of(factors[:, None].astype(np.int32)))

    def multiply(
        owners: IntArray, left: IntArray, own: Any, right: IntArray, other: Any, aligned: bool
    ) -> None:
        """f g = s ((f + g/s)^2 - (f - g/s)^2) / 4, with f = left, g = own left + other right."""
        ratio = tails.fourth_norm(energy[right]) / tails.fourth_norm(energy[left])
        s = np.hypot(own, other * ratio)
        for sign in (1, -1):
            a, b = 1 + sign * own / s, sign * other / s
            squares.append((owners, sign * s / 4, left, a, right, b, True, aligned))

    # Single factors: x^2 = 1 + sqrt(2) H_2(x), then the recurrence or a piecewise linear function.
    j = modes_of(singles[degrees_of(singles) == 2])
    squares: _Parts = [(node((j << SHIFT) + 2), half, j, 1.0, j, 0.0, False, False)]
    # sqrt(k (k - 1)) H_k = (sqrt(2) H_2 - 2 n) H_n - sqrt(n (n - 1)) H_(n-2), with n = k - 2.
    nodes, k = node(deep), degrees_of(deep)
    second, before, scale = node(deep - k + 2), node(deep - 2), (k * (k - 1.0)) ** -0.5
    stages[node(singles)], stages[nodes] = 1, (k + 1) // 2
    one, late = k == 4, k > 4  # H_4 takes one square, and centring supplies its H_0
    squares.append((nodes[one], 6**-0.5, second[one], 1.0, second[one], 0.0, False, False))
    multiply(nodes[~one], second[~one], 0.0, before[~one], 2**0.5 * scale[~one], aligned=True)
    sums: _Parts = [
        (nodes, before, -2 * (k - 2) * scale),
        (nodes[late], node(deep[late] - 4), -(np.sqrt((k - 2) * (k - 3)) * scale)[late]),
    ]
    influences: _Parts = [(nodes, before, 1.0, 2 * k), (nodes, second, 1.0, 2 * k + 1)]
    flat = np.setdiff1d(singles[degrees_of(singles) > 2], deep)
    shallow = Shallow(node(flat), np.ones(len(flat)), modes_of(flat), degrees_of(flat))

    # Products. For two inputs, 2 x y = (x + y)^2 - x^2 - y^2.
    nodes, products = np.arange(dim + len(singles), len(keys)), factoring.products
    stages[nodes] = stages.max() + np.count_nonzero(products, axis=1)
    pair = degrees[nodes] == 2
    x, y = products[pair, :2].T
    squares.append((nodes[pair], 1.0, modes_of(x), half, modes_of(y), half, False, False))
    diagonals: _Parts = [(nodes[pair], node(factors + 1), -half) for factors in (x, y)]
    influences += [(nodes[pair], node(factors + 1), 0.5, 0) for factors in (x, y)]
    nodes, left = nodes[~pair], node(factoring.splits[~pair])
    right = find(keys, keys[nodes] - keys[left])
    multiply(nodes, left, 0.0, right, 1.0, aligned=False)
    influences += [(nodes, left, 1.0, 0), (nodes, right, 1.0, 0)]

    # A gate's node is its linear combination without its own factor, scaled to norm 1.
    stages[gate_nodes], stages[outputs] = stages.max() + 1, stages.max() + 2
    owners, left = outputs[gates >> 32], node(gates & 0xFFFFFFFF)
    sources, targets = find(keys, leaves.keys), outputs[leaves.outputs]
    weights, itself = leaves.weights.copy(), sources[gated] == left[gate_of]
    own, rest = np.bincount(gate_of, weights[gated] * itself, len(gates)), weights[gated] * ~itself
    norms = np.sqrt(np.bincount(gate_of, rest**2, len(gates)))
    targets[gated], weights[gated] = gate_nodes[gate_of], rest / norms[gate_of]
    shares = weights**2 * energy[sources, degrees[sources]]
    np.add.at(energy, (targets[gated], degrees[sources[gated]]), shares[gated])
    multiply(owners, left, own, gate_nodes, norms, aligned=False)
    influences += [(targets, sources, weights**2, 0)]
    influences += [(owners, nodes, norms**2, 0) for nodes in (left, gate_nodes)]

    def matrix(parts: _Parts, n_columns: int) -> sparse.csr_array:
        rows, columns, values = _columns(parts)
        result = sparse.csr_array((values, (rows, columns)), shape=(len(stages), n_columns))
        result.eliminate_zeros()
        return result

    # A sum meets the error of x^2 once for each x y in it, so add the cross terms of its square.
    n = len(stages)
    direct, through = matrix([(targets, sources, weights)], n), matrix(diagonals, n)
    indirect = direct @ through
    cross = (indirect * (indirect + 2 * direct) - direct.power(2) @ through.power(2)).tocoo()
    influences += [(cross.row, cross.col, cross.data, 0)]

    raw, inputs = sources < dim, np.arange(dim)
    return Circuit(
        matrix([(inputs, inputs, 1.0), (targets[raw], sources[raw], weights[raw])], dim),
        matrix([*sums, *diagonals, (targets[~raw], sources[~raw], weights[~raw])], len(stages)),
        Squares(*_columns(squares)),
        shallow,
        Influences(*_columns(influences)),
        energy,
        stages,
        outputs,
    )
