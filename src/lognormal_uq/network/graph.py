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

    def carry(self, sources: IntArray, layer: int, steps: int) -> IntArray:
        """Copy neurons of one layer through `steps` more, and return the last copies."""
        copies = self.neurons(layer + 1 + np.arange(steps)[:, None], np.zeros(len(sources)))
        chain = np.vstack([sources, copies])
        self.connect(chain[1:], chain[:-1], 1.0)
        return chain[-1]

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
