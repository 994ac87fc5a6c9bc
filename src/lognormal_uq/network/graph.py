"""Laying out a ReLU network in any order, many neurons at a time."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

from ..core.arrays import Array, IntArray
from .layers import Layers


def ragged(counts: IntArray) -> tuple[IntArray, IntArray]:
    """Return the pairs (i, k) with k < counts[i], in order."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) - (counts.cumsum() - counts)[owners]


def sums_by(labels: IntArray, values: Array, n: int) -> Array:
    """Return the sum of the values for each of the labels 0 to n - 1."""
    return np.bincount(labels, values, n).astype(np.float64, copy=False)  # integer if empty


def selection(rows: IntArray, n: int, factors: Array | float = 1.0) -> sparse.csr_array:
    """Return the matrix that picks these of n rows, each times its factor."""
    entries = factors * np.ones(len(rows))
    return sparse.csr_array((entries, (np.arange(len(rows)), rows)), (len(rows), n))


class Graph:
    """Neurons, each in a layer, and weights between neighbouring layers. The inputs come first."""

    def __init__(self, n_inputs: int) -> None:
        self.n_inputs = self._count = n_inputs
        self._layers: list[IntArray] = [np.zeros(n_inputs, int)]
        self._biases: list[Array] = [np.zeros(n_inputs)]
        self._edges: list[tuple[IntArray, IntArray, Array]] = []

    def neurons(self, layers: ArrayLike, biases: ArrayLike) -> IntArray:
        """Add a neuron for each layer and bias, and return their numbers."""
        layers, biases = np.broadcast_arrays(layers, biases)
        self._layers.append(layers.ravel())
        self._biases.append(biases.ravel())
        self._count += layers.size
        return np.arange(self._count - layers.size, self._count).reshape(layers.shape)

    def connect(self, targets: ArrayLike, sources: ArrayLike, weights: ArrayLike) -> None:
        """Add weights; those between the same two neurons add up."""
        targets, sources, weights = np.broadcast_arrays(targets, sources, weights)
        self._edges.append((targets.ravel(), sources.ravel(), weights.ravel()))

    def finish(self, outputs: IntArray) -> Layers:
        """Return the network with these outputs, without the neurons that do not reach them."""
        n = self._count
        layers, biases = np.concatenate(self._layers), np.concatenate(self._biases)
        root = (np.full(len(outputs), n), outputs, np.ones(len(outputs)))
        targets, sources, weights = map(np.concatenate, zip(*self._edges, root, strict=True))
        matrix = sparse.csr_array((weights, (targets, sources)), shape=(n + 1, n + 1))
        matrix.eliminate_zeros()
        hidden = np.zeros(n + 1, bool)
        hidden[breadth_first_order(matrix, n, return_predecessors=False)] = True
        hidden[: self.n_inputs] = hidden[outputs] = hidden[n] = False
        kept = np.flatnonzero(hidden)
        # Rows of one length go together, so that the processor predicts where they end.
        kept = kept[np.lexsort((np.diff(matrix.indptr)[kept], layers[kept]))]
        kept = np.concatenate([kept, outputs])
        widths = np.bincount(layers[kept])
        position = np.arange(n)
        position[kept] = ragged(widths)[1]
        widths[0] = self.n_inputs
        rows = matrix[kept]
        rows = sparse.csr_array((rows.data, position[rows.indices], rows.indptr), rows.shape)
        rows.sort_indices()
        groups = np.arange(len(outputs))
        return Layers(widths, rows.indptr, rows.indices, rows.data, biases[kept], groups)


@dataclass(frozen=True)
class Signals:
    """Values that are affine in some neurons: constants[i] plus weights * neurons where rows == i.

    `layers` gives the layer of each of those neurons.
    """

    constants: Array
    rows: IntArray
    neurons: IntArray
    layers: IntArray
    weights: Array


@dataclass(frozen=True, eq=False)
class Affine:
    """The values matrix @ neurons + constants, for neurons of one layer."""

    matrix: sparse.csr_array
    neurons: IntArray
    constants: Array
    layer: int

    @classmethod
    def of(cls, neurons: IntArray, layer: int) -> Affine:
        """Return the values of these neurons."""
        n = len(neurons)
        return cls(sparse.eye_array(n, format="csr"), neurons, np.zeros(n), layer)

    def __add__(self, other: Affine) -> Affine:
        matrix = sparse.hstack([self.matrix, other.matrix], "csr")
        neurons = np.append(self.neurons, other.neurons)
        return Affine(matrix, neurons, self.constants + other.constants, self.layer)

    def mapped(self, matrix: sparse.sparray, constants: Array | float = 0.0) -> Affine:
        """Return matrix @ self + constants."""
        matrix = sparse.csr_array(matrix)
        shifts = matrix @ self.constants + constants
        return Affine(matrix @ self.matrix, self.neurons, shifts, self.layer)

    def carried(self, graph: Graph, layer: int) -> Affine:
        """Return the same values in a later layer."""
        copies = graph.neurons(np.arange(self.layer, layer)[:, None] + 1, 0.0 * self.neurons)
        chain = np.vstack([self.neurons, copies])
        graph.connect(chain[1:], chain[:-1], 1.0)
        return Affine(self.matrix, chain[-1], self.constants, layer)

    def feed(self, graph: Graph) -> IntArray:
        """Add a neuron to the next layer for each value, and return their numbers."""
        neurons, entries = graph.neurons(self.layer + 1, self.constants), self.matrix.tocoo()
        graph.connect(neurons[entries.row], self.neurons[entries.col], entries.data)
        return neurons

    def activated(self, graph: Graph) -> Affine:
        """Return the positive parts of the values."""
        return Affine.of(self.feed(graph), self.layer + 1)
