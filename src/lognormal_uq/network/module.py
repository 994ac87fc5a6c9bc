"""A network as a torch module."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ..chaos import HermiteChaos, OutputMap
from ..core.arrays import Array
from ..core.kernel_module import KernelModule, as_array
from .compiler import compile_layers
from .layers import Layers

_STRUCTURE = ("widths", "pointers", "columns", "bias_rows", "output_groups", "power")


def _from_tensors(state: Mapping[str, Tensor]) -> Layers:
    """Return the checked network that a state_dict describes."""
    if missing := {*_STRUCTURE, "weight", "bias"} - set(state):
        raise ValueError(f"the state_dict is not a Network's: it lacks {sorted(missing)}.")
    widths, pointers, columns, bias_rows, groups, power = (
        state[n].cpu().numpy() for n in _STRUCTURE
    )
    biases = np.zeros(len(pointers) - 1)
    biases[bias_rows] = as_array(state["bias"])
    activation = f"relu{power}" if power != 1 else "relu"
    return Layers(widths, pointers, columns, as_array(state["weight"]), biases, groups, activation)


class Network(KernelModule):
    """The network of eq. 1.1. Its parameters `weight` and `bias` hold only the nonzero entries.

    Training therefore keeps the sparsity. On the CPU, values and gradients come from a compiled
    kernel, in memory that does not grow with the batch.
    """

    columns: Tensor
    bias_rows: Tensor
    rows: Tensor

    def __init__(self, layers: Layers) -> None:
        super().__init__()
        bias_rows = np.flatnonzero(layers.biases)
        self.weight = torch.nn.Parameter(torch.tensor(layers.weights))
        self.bias = torch.nn.Parameter(torch.tensor(layers.biases[bias_rows]))
        arrays = (
            layers.widths,
            layers.pointers,
            layers.columns,
            bias_rows,
            layers.groups,
            layers.power,
        )
        for name, array in zip(_STRUCTURE, arrays, strict=True):
            self.register_buffer(name, torch.tensor(array, dtype=torch.int64))
        self.register_buffer("rows", None, persistent=False)
        self._adopt(layers, bias_rows)
        self.register_load_state_dict_post_hook(_after_loading)

    def _adopt(self, layers: Layers, bias_rows: Any) -> None:
        self._structure, self._bias_rows = layers, bias_rows
        self.n_inputs, self.n_outputs, self.groups = (
            layers.n_inputs,
            layers.n_outputs,
            layers.groups,
        )
        self._first_rows = layers.first_rows.tolist()
        self._first_entries = layers.pointers[layers.first_rows].tolist()
        self.work = int(max(np.diff(self._first_entries).max(), layers.widths.max(), 1))
        local = np.arange(len(layers.biases)) - layers.first_rows[:-1].repeat(layers.widths[1:])
        self.rows = torch.tensor(local.repeat(np.diff(layers.pointers)), device=self.weight.device)

    @classmethod
    def from_state_dict(cls, state: Mapping[str, Tensor]) -> Network:
        """Return the network that `state_dict()` describes, with no need to compile it again."""
        return cls(_from_tensors(state))

    @property
    def size(self) -> int:
        """The number of nonzero weights and biases."""
        if self.weight.is_meta:
            return self.weight.numel() + self.bias.numel()
        return int(self.weight.count_nonzero() + self.bias.count_nonzero())

    @property
    def depth(self) -> int:
        """The number of times that the activation is applied."""
        return self._structure.depth

    @property
    def activation(self) -> str:
        """ "relu", or "reluk" for its k-th power."""
        return self._structure.activation

    def extra_repr(self) -> str:
        """Describe the network when it is printed."""
        return repr(self._structure).removeprefix("Layers(").removesuffix(")")

    def frozen(self) -> Layers:
        """Return a copy with the present weights that needs no torch."""
        return _from_tensors(self.state_dict())

    def layers(self) -> list[tuple[sparse.csr_array, Array]]:
        """Return every (W, b). The activation follows each of them but the last."""
        return self.frozen().layers()

    def export_onnx(self, path: str | os.PathLike[str]) -> None:
        """Write the network as an ONNX model; see `Layers.export_onnx`."""
        self.frozen().export_onnx(path)

    def tensors(self) -> Sequence[Tensor]:
        return self.weight, self.bias

    def _with(self, parameters: Sequence[Tensor]) -> Layers:
        biases = np.zeros(self._first_rows[-1])
        biases[self._bias_rows] = as_array(parameters[1])
        return self._structure.reweighted(as_array(parameters[0]), biases)

    def kernel(self, y: Array, parameters: Sequence[Tensor]) -> Array:
        return self._with(parameters)(y)

    def pull_back(
        self, y: Array, w: Array, parameters: Sequence[Tensor], for_parameters: bool
    ) -> Sequence[Array]:
        slopes, weights, biases = self._with(parameters).pull_back(y, w, for_parameters)
        return slopes, weights, biases[self._bias_rows] if for_parameters else biases

    def plain(self, y: Tensor, parameters: Sequence[Tensor]) -> Tensor:
        weight, bias = (parameter.to(y.dtype) for parameter in parameters)
        biases = bias.new_zeros(self._first_rows[-1]).index_add(0, self.bias_rows, bias)
        x, power = y.T, self._structure.power
        bounds = zip(pairwise(self._first_rows), pairwise(self._first_entries), strict=True)
        for layer, ((top, bottom), (start, stop)) in enumerate(bounds):
            if layer:
                x = x.relu() if power == 1 else x.relu() ** power
            products = weight[start:stop, None] * x.index_select(0, self.columns[start:stop])
            x = biases[top:bottom, None].expand(-1, y.shape[0])
            x = x.scatter_add(0, self.rows[start:stop, None].expand_as(products), products)
        return x.T


def _after_loading(network: Network, keys: Any) -> None:
    if not network.weight.is_meta:
        network._adopt(network.frozen(), network.bias_rows.cpu().numpy().copy())


def compile_network(
    chaos: HermiteChaos,
    tol: float,
    activation: str = "relu",
    *,
    output_map: OutputMap | None = None,
) -> Network:
    """Return a small torch network within `tol` of the chaos; see `compile_layers`."""
    return Network(compile_layers(chaos, tol, activation, output_map))
