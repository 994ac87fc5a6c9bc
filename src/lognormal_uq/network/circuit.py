"""A factored chaos as sums and squares, before any accuracy or layer is chosen."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..chaos.terms import Keys, degrees_of, find, keys_of, modes_of, unit_keys
from ..core.arrays import Array, BoolArray, IntArray
from .factoring import CHAIN_DEGREE, Factoring, Leaves
from .polynomials import Polynomials
from .tails import SAME_MODE, UNRELATED, Tails


class Squares(NamedTuple):
    """Node `owners` holds weights * (u^2 - E u^2), where u = a * node `left` + b * node `right`.

    The two nodes are orthogonal. An `optional` square may be left out if it is small.
    """

    owners: IntArray
    weights: Array
    left: IntArray
    a: Array
    right: IntArray
    b: Array
    optional: BoolArray


class Influences(NamedTuple):
    """A squared error in node `sources` reaches node `targets` times factors * tails.gains[kinds]."""

    targets: IntArray
    sources: IntArray
    factors: Array
    kinds: IntArray


@dataclass(frozen=True, eq=False)
class Circuit:
    """Node i is linear[i] @ x + sums[i] @ nodes + its squares, and needs only earlier stages.

    The nodes are the inputs, the features, the gates' linear combinations and the outputs, in this
    order. Each has mean 0, and `energy[i, d]` is its sum of squares in degree d.
    """

    linear: sparse.csr_array
    sums: sparse.csr_array
    squares: Squares
    influences: Influences
    energy: Array
    stages: IntArray
    outputs: IntArray

    @property
    def argument_energy(self) -> Array:
        """The sum of squares in each degree of each square's argument."""
        q = self.squares
        return q.a[:, None] ** 2 * self.energy[q.left] + q.b[:, None] ** 2 * self.energy[q.right]


def _columns(parts: list[tuple[Any, ...]]) -> list[Any]:
    """Join tuples of arrays or numbers, column by column."""
    return [np.concatenate(c) for c in zip(*(np.broadcast_arrays(*p) for p in parts), strict=True)]


def build_circuit(polynomials: Polynomials, factoring: Factoring, tails: Tails) -> Circuit:
    """Write out the products of a factoring as differences of squares."""
    dim, n_outputs, top = len(polynomials.centre), len(polynomials.mean), polynomials.degree
    features = dict(sorted(factoring.features.items()))
    inputs = np.arange(dim)
    keys = np.concatenate([unit_keys(inputs), *(keys_of(f.terms) for f in features.values())])
    degrees = np.repeat([1, *features], [dim, *(len(f.terms) for f in features.values())])
    leaves = Leaves(*_columns(list(factoring.leaves)))
    sources, gated = find(keys, leaves.keys), leaves.modes >= 0
    gates, gate_of = np.unique((leaves.outputs * dim + leaves.modes)[gated], return_inverse=True)
    gate_nodes = len(keys) + np.arange(len(gates))
    outputs = len(keys) + len(gates) + np.arange(n_outputs)
    stages = np.concatenate([degrees, [top + 1] * len(gates), [top + 2] * n_outputs]).astype(int)
    energy = np.zeros((len(stages), top + 1))
    energy[np.arange(len(keys)), degrees] = 1.0
    energy[outputs] = polynomials.energy
    squares: list[tuple[Any, ...]] = []

    def multiply(owners: IntArray, modes: IntArray, own: Any, nodes: IntArray, other: Any) -> None:
        """x g = s ((x + g/s)^2 - (x - g/s)^2) / 4, for g = own * x + other * node."""
        parts = np.square(other)[:, None] * energy[nodes]
        parts[:, 1] += own**2
        s = tails.balance(parts / parts.sum(axis=1, keepdims=True)) * np.sqrt(parts.sum(axis=1))
        for sign in (1, -1):
            a, b = 1 + sign * own / s, sign * other / s
            squares.append((owners, sign * s / 4, modes, a, nodes, b, True))

    def node(wanted: Keys) -> IntArray:
        return find(keys, wanted)

    # 2 x_i x_j = (x_i + x_j)^2 - x_i^2 - x_j^2, and x^2 = 1 + sqrt(2) H_2(x).
    terms, nodes, half = features[2].terms, np.flatnonzero(degrees == 2), np.sqrt(0.5)
    pair = degrees_of(terms[:, 0]) == 1
    i, j = modes_of(terms[:, 0]), modes_of(terms.max(axis=1))
    squares.append(
        (nodes, np.where(pair, 1, half), i, np.where(pair, half, 1), j, half * pair, False)
    )
    sums: list[tuple[Any, ...]] = [
        (nodes[pair], node(2 * unit_keys(m[pair])), -half) for m in (i, j)
    ]
    influences: list[tuple[Any, ...]] = [(*part[:2], 0.5, UNRELATED) for part in sums]
    stages[nodes[pair]] += 1
    stages[degrees.searchsorted(3) :] += 1

    for degree in range(3, top + 1):
        (terms, columns), nodes = features[degree], np.flatnonzero(degrees == degree)
        factors = terms[np.arange(len(terms)), columns]
        modes, powers = modes_of(factors), degrees_of(factors)
        parents, twice = node(keys[nodes] - unit_keys(modes)), powers > 1
        multiply(nodes, modes, 0.0, parents, powers**-0.5)
        below = node(keys[nodes[twice]] - 2 * unit_keys(modes[twice]))
        sums.append((nodes[twice], below, -np.sqrt(1 - 1 / powers[twice])))
        if degree < CHAIN_DEGREE:
            influences.append((nodes, parents, 1 / powers, np.where(twice, SAME_MODE, UNRELATED)))
        else:
            influences.append((nodes, parents, 1.0, np.where(twice, degree, UNRELATED)))
        if degree < CHAIN_DEGREE + 2:
            influences.append((nodes[twice], below, 1 - 1 / powers[twice], UNRELATED))

    # A gate's node is its linear combination without its own mode, scaled to norm 1.
    targets, weights = outputs[leaves.outputs], leaves.weights.copy()
    kinds = np.where(leaves.repeated, SAME_MODE, UNRELATED)
    influences.append((outputs[leaves.outputs], sources, leaves.weights**2, kinds))
    itself = (leaves.repeated & (leaves.degrees == 1))[gated]
    own = np.bincount(gate_of, weights[gated] * itself, len(gates))
    rest = weights[gated] * ~itself
    norms = np.sqrt(np.bincount(gate_of, rest**2, len(gates)))
    targets[gated], weights[gated] = gate_nodes[gate_of], rest / norms[gate_of].clip(1e-300)
    np.add.at(energy, (targets[gated], leaves.degrees[gated]), weights[gated] ** 2)
    multiply(outputs[gates // dim], gates % dim, own, gate_nodes, norms)
    influences.append((outputs[gates // dim], gate_nodes, norms**2, UNRELATED))

    def matrix(parts: list[tuple[Any, ...]], n_columns: int) -> sparse.csr_array:
        rows, columns, values = _columns(parts)
        result = sparse.csr_array((values, (rows, columns)), shape=(len(stages), n_columns))
        result.eliminate_zeros()
        return result

    raw = leaves.degrees == 1
    return Circuit(
        matrix([(inputs, inputs, 1.0), (targets[raw], sources[raw], weights[raw])], dim),
        matrix([*sums, (targets[~raw], sources[~raw], weights[~raw])], len(stages)),
        Squares(*_columns(squares)),
        Influences(*_columns(influences)),
        energy,
        stages,
        outputs,
    )
