"""A UM-Bridge model as a batched function."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array, as_samples
from ..core.weights import misfit_weights


def is_umbridge(model: object) -> bool:
    """Return whether `model` has the interface of `umbridge.Model`."""
    return hasattr(model, "get_input_sizes") and hasattr(model, "supports_evaluate")


def _split(values: Array, sizes: list[int]) -> list[list[float]]:
    return [part.tolist() for part in np.split(values, np.cumsum(sizes)[:-1])]


class UMBridgeFunction:
    """A `umbridge.Model`, such as an `HTTPModel`, as a map from (n, n_modes) to (n, n_outputs).

    Its input vectors, end to end, are y, and its output vectors, end to end, the outputs.
    `config` goes with every request. `value_and_jacobian` is None if the model has no derivatives.
    """

    def __init__(self, model: Any, config: dict[str, Any] | None = None) -> None:
        if not model.supports_evaluate():
            raise ValueError(f"The UM-Bridge model {model.name!r} does not support Evaluate.")
        self._model, self._config = model, config or {}
        self._inputs = [int(size) for size in model.get_input_sizes(self._config)]
        self._outputs = [int(size) for size in model.get_output_sizes(self._config)]
        self.n_modes, self.n_outputs = sum(self._inputs), sum(self._outputs)
        reverse, forward = model.supports_gradient(), model.supports_apply_jacobian()
        fewer_rows = self.n_outputs * len(self._inputs) <= self.n_modes * len(self._outputs)
        self._by_rows = reverse and (fewer_rows or not forward)
        self.value_and_jacobian = self._value_and_jacobian if reverse or forward else None
        self.value_and_misfit_gradient = self._value_and_misfit_gradient if reverse else None

    def _block(self, output: int, input_: int, vectors: list[list[float]]) -> Array:
        """The derivative of one output vector by one input vector: a request a row, or a column."""
        if self._by_rows:
            request, units = self._model.gradient, np.eye(self._outputs[output])
        else:
            request, units = self._model.apply_jacobian, np.eye(self._inputs[input_])
        block = np.array(
            [request(output, input_, vectors, e, self._config) for e in units.tolist()]
        )
        return block if self._by_rows else block.T

    def __call__(self, y: ArrayLike) -> Array:
        samples, single = as_samples(y, self.n_modes)
        values = np.empty((len(samples), self.n_outputs))
        for row, sample in zip(values, samples, strict=True):
            row[:] = np.concatenate(self._model(_split(sample, self._inputs), self._config))
        return values[0] if single else values

    def _value_and_misfit_gradient(
        self, y: Array, data: Array, precision: Array
    ) -> tuple[Array, Array]:
        """Return G and J^T precision (G - data) for rows y, without forming the Jacobian."""
        weigh = misfit_weights(data, precision, (len(y), self.n_outputs))
        values, gradients = np.empty((len(y), self.n_outputs)), np.zeros(y.shape)
        for i, sample in enumerate(y):
            values[i], vectors, row = self(sample), _split(sample, self._inputs), slice(i, i + 1)
            for output, w in enumerate(_split(weigh(row, values[row])[0], self._outputs)):
                request = self._model.gradient
                parts = [request(output, j, vectors, w, self._config) for j in range(len(vectors))]
                gradients[i] += np.concatenate(parts)
        return values, gradients

    def _value_and_jacobian(self, y: ArrayLike) -> tuple[Array, Array]:
        samples, single = as_samples(y, self.n_modes)
        values = np.empty((len(samples), self.n_outputs))
        jacobians = np.empty((len(samples), self.n_outputs, self.n_modes))
        inputs, outputs = range(len(self._inputs)), range(len(self._outputs))
        for i, sample in enumerate(samples):  # one point at a time, as servers cache the last solve
            values[i], vectors = self(sample), _split(sample, self._inputs)
            jacobians[i] = np.block([[self._block(o, j, vectors) for j in inputs] for o in outputs])
        return (values[0], jacobians[0]) if single else (values, jacobians)
