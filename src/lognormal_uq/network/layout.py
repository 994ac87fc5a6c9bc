"""Putting a circuit into layers.

Each node is one running sum: a chain of neurons that takes in each summand as soon as it exists and
carries the total to its last use. The sum is shifted to be non-negative, so that a step costs one
weight. Where the shift would swamp the usual values, as it does at high degree, the node is
*signed*: two chains hold its positive and negative parts.

The inputs enter only through linear forms that are clamped in the first two layers, so the network
is bounded.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ..core.arrays import Array, BoolArray, IntArray
from .accuracy import LEFT_OUT, Accuracy
from .circuit import Circuit, Shallow, Squares
from .errors import ROUND_OFF
from .graph import Affine, Graph, Signals, ragged, selection
from .sawtooth import add_squares
from .tails import Tails

_HINGES = 3  # the layer after the clamps
_MOST_SHIFT = 1e5  # of a node's norm: beyond this, float32 would keep no digit


@dataclass(frozen=True, eq=False)
class Chains:
    """In layer l, node i is neuron base[0, i] + l, less offsets[i].

    If it is signed, neuron base[1, i] + l is subtracted too.
    """

    base: IntArray
    signed: BoolArray
    offsets: Array

    def read(self, matrix: sparse.sparray, layers: IntArray) -> Signals:
        """Return matrix @ nodes, taking each entry of the COO matrix from the given layer."""
        rows, nodes = matrix.coords
        two = self.signed[nodes]
        return Signals(
            -(matrix @ self.offsets).reshape(-1),
            np.concatenate([rows, rows[two]]),
            np.concatenate([self.base[0, nodes] + layers, (self.base[1, nodes] + layers)[two]]),
            np.concatenate([layers, layers[two]]),
            np.concatenate([matrix.data, -matrix.data[two]]),
        )

    def add(
        self, graph: Graph, nodes: IntArray, terms: Signals, factors: Array | float = 1.0
    ) -> None:
        """Add the variable part of signal i, times factors[i], to node nodes[i]."""
        weights = terms.weights * np.broadcast_to(factors, nodes.shape)[terms.rows]
        nodes, layers = nodes[terms.rows], terms.layers + 1
        two = self.signed[nodes]
        graph.connect(self.base[0, nodes] + layers, terms.neurons, weights)
        graph.connect((self.base[1, nodes] + layers)[two], terms.neurons[two], -weights[two])


def add_chains(
    graph: Graph, first: IntArray, last: IntArray, biases: Array, signed: BoolArray
) -> IntArray:
    """Add running sums that start at `biases` and live in layers first to last; return `base`."""
    two = np.flatnonzero(signed)
    nodes, signs = np.append(np.arange(len(first)), two), np.repeat([1, -1], [len(first), len(two)])
    chain, k = ragged((last - first + 1)[nodes])
    neurons = graph.neurons(first[nodes][chain] + k, (signs * biases[nodes])[chain] * (k == 0))
    graph.connect(neurons[k > 0], neurons[k > 0] - 1, 1.0)
    base = np.zeros((2, len(first)), int)
    base[(1 - signs) // 2, nodes] = neurons[k == 0] - first[nodes]
    steps = (k > 0) & signed[nodes][chain]
    others = base[(1 + signs) // 2, nodes] + first[nodes]
    graph.connect(neurons[steps], (others[chain] + k - 1)[steps], -1.0)
    return base


def _inlined(circuit: Circuit, squares: Squares) -> tuple[sparse.csr_array, Squares, Shallow]:
    """Let a feature that only one sum reads add its parts straight to that sum."""
    sums, shallow, n = circuit.sums, circuit.shallow, len(circuit.stages)
    movable = np.diff(circuit.linear.indptr) == 0
    movable[squares.left] = movable[squares.right[squares.b != 0]] = False
    owners, factors = np.arange(n), np.ones(n)
    while True:
        single = movable & (np.bincount(sums.indices, minlength=n) == 1)
        moves = (sums @ sparse.diags_array(single * 1.0)).tocoo()
        ripe = ~single[moves.row]  # the reader stays in this round
        if not ripe.any():
            break
        nodes, readers, weights, stay = moves.col[ripe], np.arange(n), np.ones(n), np.ones(n)
        readers[nodes], weights[nodes], stay[nodes] = moves.row[ripe], moves.data[ripe], 0.0
        sums = selection(readers, n, weights).T.tocsr() @ sums @ sparse.diags_array(stay)
        owners, factors = readers[owners], factors * weights[owners]

    def moved(blocks: Any) -> Any:
        weights = blocks.weights * factors[blocks.owners]
        return blocks._replace(owners=owners[blocks.owners], weights=weights)

    return sums, moved(squares), moved(shallow)


def lay_out(
    graph: Graph, circuit: Circuit, accuracy: Accuracy, tails: Tails, centre: Array
) -> Affine:
    """Add the circuit for x = y - centre, and return its outputs."""
    used = accuracy.levels != LEFT_OUT
    levels, spacing, knots = accuracy.levels[used], accuracy.spacing[used], accuracy.knots
    matrix, squares, shallow = _inlined(circuit, Squares(*(part[used] for part in circuit.squares)))
    sums, n, owners = matrix.tocoo(), len(circuit.stages), squares.owners
    operands = np.stack([squares.left, np.where(squares.b != 0, squares.right, squares.left)])
    clamp = (tails.r[-1] + np.linalg.norm(centre)) * np.sqrt(circuit.linear.power(2).sum(axis=1))
    reach = np.maximum(accuracy.reach, clamp)

    # A node is the sum of its weights times neurons, plus `constants`. `shifts` is the most that
    # the negative weights can take away. A linear form l enters as clamp - (clamp - l)_+.
    tops = (accuracy.largest[used] + spacing) ** 2
    shifts = 2 * clamp + np.bincount(owners, (-squares.weights).clip(0) * tops, n)
    centring = squares.weights * (spacing**2 / 12 - squares.a**2 - squares.b**2)
    constants = clamp + np.bincount(owners, centring, n)
    np.add.at(shifts, shallow.owners, abs(shallow.weights) * (reach[circuit.shallow.owners] + 1))
    np.add.at(constants, shallow.owners, shallow.weights * knots.bends()[0])
    ready, start = np.where(clamp > 0, 2, 1), np.zeros(len(owners), int)
    ready[shallow.owners] = _HINGES + 1
    offsets, signed = np.zeros(n), np.zeros(n, bool)
    offsets[: len(centre)] = clamp[: len(centre)]
    for stage in np.unique(circuit.stages)[1:]:
        nodes, reads = circuit.stages == stage, circuit.stages[sums.row] == stage
        rows, sources, weights = sums.row[reads], sums.col[reads], sums.data[reads]
        np.add.at(constants, rows, -weights * offsets[sources])
        lows = np.where(signed[sources], abs(weights), (-weights).clip(0))
        np.add.at(shifts, rows, lows * (offsets + reach)[sources])
        top = shifts + abs(constants) + reach
        signed |= nodes & (
            (np.sqrt(accuracy.node_prices) * ROUND_OFF * top > 0.01) | (top > _MOST_SHIFT)
        )
        offsets[nodes] = ((shifts - constants) * ~signed)[nodes]
        mine = nodes[owners]
        start[mine] = ready[operands[:, mine]].max(axis=0) + 1
        ready[nodes & signed & (ready == 2)] = 3
        np.maximum.at(ready, owners[mine], start[mine] + levels[mine] + 1)
        np.maximum.at(ready, rows, ready[sources] + 1)

    # A sum reads each operand as late as that costs nothing, and starts with its first summand.
    last, depth = ready.copy(), int(ready[circuit.outputs].max())
    last[circuit.outputs] = depth
    for side in operands:
        np.maximum.at(last, side, start - 1)
    read = np.minimum(last[sums.col], ready[sums.row] - 1)
    first = np.where(clamp > 0, 2 + signed, ready)
    np.minimum.at(first, sums.row, read + 1)
    np.minimum.at(first, owners, start + 1 + (levels > 1))
    np.minimum.at(first, shallow.owners, _HINGES + 1)
    biases = np.where(signed, constants - 2 * clamp, shifts)
    chains = Chains(add_chains(graph, first, last, biases, signed), signed, offsets)

    _add_linear_forms(graph, chains, circuit.linear, clamp, centre)
    chains.add(graph, np.arange(n), chains.read(sums, read))
    inputs = chains.base[0, shallow.modes] + _HINGES - 1
    hinges = knots.add(graph, inputs, offsets[shallow.modes], _HINGES)
    chains.add(graph, shallow.owners, hinges, shallow.weights)
    rows = np.tile(np.arange(len(owners)), 2)
    arguments = sparse.coo_array(
        (np.append(squares.a, squares.b), (rows, operands.ravel())), (len(owners), n)
    )
    results = add_squares(graph, chains.read(arguments, start[rows] - 1), start, levels, spacing)
    chains.add(graph, owners, results, squares.weights)
    latent = chains.read(
        selection(circuit.outputs, n).tocoo(), np.full(len(circuit.outputs), depth)
    )
    picks = selection(latent.rows, len(circuit.outputs), latent.weights).T.tocsr()
    return Affine(picks, latent.neurons, latent.constants, depth)


def _add_linear_forms(
    graph: Graph, chains: Chains, linear: sparse.csr_array, clamp: Array, centre: Array
) -> None:
    """Clamp each form from above in layer 1. A shifted chain's first ReLU clamps it from below."""
    entries, nodes = linear.tocoo(), np.flatnonzero(clamp)
    room = graph.neurons(1, clamp + linear @ centre)
    graph.connect(room[entries.row], entries.col, -entries.data)
    signed = chains.signed[nodes]
    clamped = graph.neurons(2, 2 * clamp[nodes])
    graph.connect(clamped, room[nodes], -1.0)
    sources = np.where(signed, clamped, room[nodes])
    terms = Signals(0 * clamp[nodes], np.arange(len(nodes)), sources, 1 + signed, 2.0 * signed - 1)
    chains.add(graph, nodes, terms)
