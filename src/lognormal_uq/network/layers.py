"""A network as in eq. 1.1: sparse affine maps with one activation between them."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ..chaos.batches import NotFiniteError, over_samples
from ..core.arrays import Array, IntArray, State, as_samples, finite, read_only
from ..core.simd import aligned_empty
from ..core.threads import spans, thread_count, thread_map
from . import kernels
from .errors import check_activation
from .kernels import W
from .onnx_model import onnx_model

_KINDS = {
    "widths": np.int64,
    "pointers": np.int64,
    "columns": np.int32,
    "weights": np.float64,
    "biases": np.float64,
    "groups": np.int64,
}


def _frozen(array: Array) -> Array:
    """Return a contiguous read-only view, so that the kernels need one signature."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


@dataclass(frozen=True, eq=False, repr=False)
class Layers:
    """A_L o sigma o ... o sigma o A_0, with A_l x = W_l x + b_l. It needs no torch.

    `widths` runs from the inputs to the outputs. The rows of all W_l follow each other in one set
    of compressed rows (`pointers`, `columns`, `weights`), and `biases` has one entry a row. Outputs
    with one label in `groups` pool their error.
    """

    widths: IntArray
    pointers: IntArray
    columns: IntArray
    weights: Array
    biases: Array
    groups: IntArray
    activation: str = "relu"

    def __post_init__(self) -> None:
        check_activation(self.activation)
        for name, kind in _KINDS.items():
            object.__setattr__(self, name, read_only(getattr(self, name), kind))
        finite(self.weights, "weights")
        finite(self.biases, "biases")
        widths, pointers = self.widths, self.pointers
        if not (  # the kernels check no bounds
            all(getattr(self, name).ndim == 1 for name in _KINDS)
            and len(widths) > 1
            and widths.min() >= 0
            and widths[1:].sum() == len(self.biases) == len(pointers) - 1
            and len(self.groups) == widths[-1]
            and pointers[0] == 0
            and pointers[-1] == len(self.columns) == len(self.weights)
            and (np.diff(pointers) >= 0).all()
            and (self.columns >= 0).all()
            and (self.columns < widths[:-1].repeat(np.diff(pointers[self.first_rows]))).all()
        ):
            raise ValueError("the arrays do not describe a network: their sizes or indices clash.")
        _ = self._alternating, self.power  # cached here, so that `reweighted` copies share them

    @classmethod
    def from_pairs(cls, pairs: Iterable[tuple[Any, ArrayLike]], activation: str = "relu") -> Layers:
        """Return the network of a list of (W, b); each W is dense or SciPy sparse."""
        matrices: list[sparse.csr_array] = []
        biases = []
        for matrix, bias in pairs:
            matrix, bias = sparse.csr_array(matrix, copy=True), finite(bias, "b")
            columns = matrices[-1].shape[0] if matrices else matrix.shape[-1]
            if matrix.shape != (*bias.shape, columns):
                raise ValueError(
                    f"layer {len(matrices)} has W of shape {matrix.shape} and b of shape "
                    f"{bias.shape}; they need shapes (n, {columns}) and (n,)."
                )
            matrix.sum_duplicates()
            matrix.eliminate_zeros()
            matrices.append(matrix)
            biases.append(bias)
        if not matrices:
            raise ValueError("a network needs at least one pair (W, b).")
        return cls(
            np.array([matrices[0].shape[1], *map(len, biases)]),
            np.concatenate([[0], *(np.diff(m.indptr) for m in matrices)]).cumsum(),
            np.concatenate([m.indices for m in matrices]),
            np.concatenate([m.data for m in matrices]),
            np.concatenate(biases),
            np.arange(len(biases[-1])),
            activation,
        )

    def __repr__(self) -> str:
        return (
            f"Layers({self.n_inputs} inputs, {self.n_outputs} outputs, {self.activation}, "
            f"size {self.size:,}, depth {self.depth})"
        )

    @cached_property
    def n_inputs(self) -> int:
        """The number of inputs."""
        return int(self.widths[0])

    @cached_property
    def n_outputs(self) -> int:
        """The number of outputs."""
        return int(self.widths[-1])

    @property
    def size(self) -> int:
        """The number of nonzero weights and biases."""
        return int(np.count_nonzero(self.weights) + np.count_nonzero(self.biases))

    @property
    def depth(self) -> int:
        """The number of times that the activation is applied."""
        return len(self.widths) - 2

    @cached_property
    def power(self) -> int:
        """The k of the activation max(x, 0)^k."""
        return check_activation(self.activation)

    @cached_property
    def first_rows(self) -> IntArray:
        """The first row of each W_l, and last the number of rows."""
        return np.concatenate([[0], self.widths[1:].cumsum()])

    def pair(self, layer: int) -> tuple[sparse.csr_array, Array]:
        """Return copies of W_l and b_l."""
        start, stop = self.first_rows[layer : layer + 2]
        pointers = self.pointers[start : stop + 1]
        entries = slice(pointers[0], pointers[-1])
        parts = self.weights[entries], self.columns[entries], pointers - pointers[0]
        matrix = sparse.csr_array(parts, shape=(stop - start, self.widths[layer]), copy=True)
        return matrix, self.biases[start:stop].copy()

    def layers(self) -> list[tuple[sparse.csr_array, Array]]:
        """Return every (W, b). The activation follows each of them but the last."""
        return [self.pair(layer) for layer in range(self.depth + 1)]

    def reweighted(self, weights: Array, biases: Array) -> Layers:
        """Return the same structure over these float64 arrays, which are not copied or checked."""
        if weights.shape != self.weights.shape or biases.shape != self.biases.shape:
            raise ValueError(f"pass {len(self.weights)} weights and {len(self.biases)} biases.")
        other = object.__new__(Layers)
        vars(other).update(vars(self), weights=_frozen(weights), biases=_frozen(biases))
        return other

    @property
    def _program(self) -> tuple[Any, ...]:
        return self.widths, self.pointers, self.columns, self.weights, self.biases, self.power

    @cached_property
    def _alternating(self) -> tuple[IntArray, int]:
        """Places in which each layer overwrites the last but one, and the room that they take."""
        even, odd = int(self.widths[::2].max()), int(self.widths[1::2].max())
        return np.arange(len(self.widths)) % 2 * even * W, (even + odd) * W

    def _values(self, y: Array, rows: slice, zeros: Array | None) -> tuple[Array]:
        places, room = self._alternating
        values = np.empty((len(y), self.n_outputs))
        if not kernels.forward(*self._program, places, aligned_empty(room), _frozen(y), values):
            raise NotFiniteError("y holds NaN or infinity.")
        return (values,)

    def __call__(self, y: ArrayLike) -> Array:
        """Map (n, n_inputs) to (n, n_outputs); one sample (n_inputs,) drops the first axis."""
        work = (len(self.weights) + self.n_inputs + 8 * self.n_outputs) // 2 + 1
        return over_samples(self._values, y, self.n_inputs, work)[0]

    def pull_back(
        self, y: ArrayLike, w: ArrayLike, parameters: bool = False
    ) -> tuple[Array, Array, Array]:
        """Return the gradients of sum(w * self(y)) with respect to y, `weights` and `biases`.

        The last two are empty unless `parameters` is true. y is (n, n_inputs), w (n, n_outputs).
        """
        samples = _frozen(as_samples(y, self.n_inputs)[0])
        pulls = _frozen(np.ascontiguousarray(w, np.float64).reshape(len(samples), self.n_outputs))
        slopes = np.empty(samples.shape)
        ends = self.widths.cumsum() * W
        places = ends - self.widths * W

        def piece(rows: slice) -> tuple[Array, Array]:
            state, adjoint = aligned_empty(ends[-1]), aligned_empty(ends[-1])
            sums = np.zeros(len(self.weights) * parameters), np.zeros(len(self.biases) * parameters)
            values = np.empty((W, self.n_outputs))
            arrays = samples[rows], pulls[rows], values, slopes[rows], *sums
            kernels.pull_back(*self._program, places, state, adjoint, *arrays)
            return sums

        share = (len(samples) // (W * thread_count()) + 1) * W
        parts = thread_map(piece, spans(len(samples), share) or [slice(0, 0)])
        weight_slopes, bias_slopes = (np.sum(part, axis=0) for part in zip(*parts, strict=True))
        return slopes, weight_slopes, bias_slopes

    def export_onnx(self, path: str | os.PathLike[str]) -> None:
        """Write a sparse ONNX model from "y", (batch, n_inputs), to "values", both float64."""
        Path(path).write_bytes(onnx_model(self).SerializeToString())

    def __reduce__(self) -> tuple[Any, ...]:
        return Layers.from_state, (self.state(),)

    def state(self) -> State:
        """Return the network as plain data."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_state(cls, state: State) -> Layers:
        """Invert `state`."""
        return cls(**state)
