"""The calculus of networks (section 1.3.3): affine maps, composition, stacking and padding."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ..core.arrays import count
from .errors import check_activation
from .graph import ragged
from .layers import Layers
from .rectified_powers import PowerLayers


def affine(weights: Any, bias: ArrayLike = 0.0, activation: str = "relu") -> Layers:
    """Return x -> W x + b, of depth 0. `activation` is that of the networks that it will join."""
    matrix = sparse.csr_array(weights)
    biases = np.full(matrix.shape[0], bias) if np.ndim(bias) == 0 else bias
    return Layers.from_pairs([(matrix, biases)], activation)


def identity(n: int, depth: int = 1, activation: str = "relu") -> Layers:
    """Return the identity on n values with this depth; for ReLU, x = sigma(x) - sigma(-x)."""
    n, depth, power = count(n, "n"), count(depth, "depth", 0), check_activation(activation)
    if power > 1 or depth == 0:
        builder, values = PowerLayers(power), sparse.eye_array(n, n + 1, format="csr")
        for _ in range(depth):
            values = builder.layer((values, 1))
        builder.affine(values)
        return Layers.from_pairs(builder.pairs, activation)
    # The two parts pass through further ReLUs unchanged.
    both, i = np.tile(np.arange(n), 2), np.arange(2 * n)
    return Layers(
        np.array([n, *[2 * n] * depth, n]),
        np.append(np.arange(2 * n * depth), 2 * n * depth + 2 * np.arange(n + 1)),
        np.concatenate([both, np.tile(i, depth - 1), i.reshape(2, n).T.ravel()]),
        np.concatenate([np.repeat([1, -1], n), np.ones(2 * n * (depth - 1)), np.tile([1, -1], n)]),
        np.zeros(2 * n * depth + n),
        np.arange(n),
    )


def _common_activation(networks: Sequence[Layers]) -> str:
    if not networks or not all(isinstance(network, Layers) for network in networks):
        raise ValueError("pass one or more Layers; `network.frozen()` gives those of a Network.")
    names = {network.activation for network in networks if network.depth}
    if len(names) > 1:
        raise ValueError(f"the networks have activations {sorted(names)}; they need the same one.")
    return names.pop() if names else networks[0].activation


def compose(*networks: Layers) -> Layers:
    """Return networks[0] o networks[1] o ...: the last is applied first, and the depths add up.

    Where two meet, their affine maps are multiplied into one. Put `identity` between them to keep
    the size within twice the sum of theirs, whatever those maps are.
    """
    activation = _common_activation(networks)
    for outer, inner in pairwise(networks):
        if outer.n_inputs != inner.n_outputs:
            raise ValueError(f"{inner} cannot feed {outer}: outputs and inputs differ in number.")
    result = networks[-1]
    for outer in networks[-2::-1]:
        (w, b), (v, c) = outer.pair(0), result.pair(result.depth)
        joint = Layers.from_pairs([(w @ v, w @ c + b)])
        rows, skipped = result.first_rows[-2], outer.first_rows[1]
        head, tail = slice(result.pointers[rows]), slice(outer.pointers[skipped], None)
        lengths = result.pointers[: rows + 1], joint.pointers, outer.pointers[skipped:]
        result = Layers(
            np.append(result.widths[:-1], outer.widths[1:]),
            np.concatenate([[0], *map(np.diff, lengths)]).cumsum(),
            np.concatenate([result.columns[head], joint.columns, outer.columns[tail]]),
            np.concatenate([result.weights[head], joint.weights, outer.weights[tail]]),
            np.concatenate([result.biases[:rows], joint.biases, outer.biases[skipped:]]),
            outer.groups,
        )
    return replace(result, activation=activation)


def pad(network: Layers, depth: int) -> Layers:
    """Return the same function with this depth, by carrying its outputs on."""
    extra = count(depth, "depth", network.depth) - network.depth
    if extra == 0:
        return network
    padded = compose(identity(network.n_outputs, extra, network.activation), network)
    return replace(padded, groups=network.groups)


def parallel(*networks: Layers, shared_input: bool = False) -> Layers:
    """Return the networks side by side, padded to one depth; their outputs follow each other.

    Their inputs follow each other too, unless `shared_input` gives all of them the same one.
    """
    activation = _common_activation(networks)
    if shared_input and len({network.n_inputs for network in networks}) > 1:
        raise ValueError("networks that share their input need the same number of inputs.")
    depth = max(network.depth for network in networks)
    padded = {n: pad(replace(n, activation=activation), depth) for n in set(networks)}
    parts = [padded[network] for network in networks]
    widths = np.array([part.widths for part in parts])
    shifts, total = widths.cumsum(axis=0) - widths, widths.sum(axis=0)
    if shared_input:
        shifts[:, 0], total[0] = 0, widths[0, 0]
    block = ragged(widths[:, 1:].ravel())[0]  # for each row: its network, then its layer
    lengths = np.concatenate([np.diff(part.pointers) for part in parts])
    columns = np.concatenate([part.columns for part in parts])
    columns = columns + shifts[:, :-1].ravel()[block].repeat(lengths)
    layer = block % (depth + 1)
    rows, entries = (
        np.argsort(layer, kind="stable"),
        np.argsort(layer.repeat(lengths), kind="stable"),
    )
    return Layers(
        total,
        np.append(0, lengths[rows].cumsum()),
        columns[entries],
        np.concatenate([part.weights for part in parts])[entries],
        np.concatenate([part.biases for part in parts])[rows],
        np.arange(total[-1]),
        activation,
    )
