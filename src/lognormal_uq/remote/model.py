"""A `ResponseMap` or `Surrogate` behind the interface of `umbridge.Model`."""

from __future__ import annotations

from typing import Any

from ..core.arrays import Array, finite

Vectors = list[list[float]]


def _vector(values: Any, size: int, name: str) -> Array:
    vector = finite(values, name)
    if vector.shape != (size,):
        raise ValueError(f"{name} has shape {vector.shape}, but must be a list of {size} numbers.")
    return vector


class UMBridgeModel:
    """One input vector, y, and one output vector; with Evaluate, Gradient and ApplyJacobian."""

    def __init__(self, model: Any, name: str = "forward") -> None:
        if not hasattr(model, "value_and_vjp"):
            raise ValueError(f"model={model!r:.60} is not a Surrogate or a ResponseMap.")
        self.model, self.name = model, name

    def _y(self, parameters: Vectors, *indices: int) -> Array:
        if any(index != 0 for index in indices):
            raise ValueError(
                "outWrt and inWrt must be 0: there is one input and one output vector."
            )
        if not isinstance(parameters, list) or len(parameters) != 1:
            raise ValueError("The input must be a list that holds one vector, y.")
        return _vector(parameters[0], self.model.n_modes, "y")

    def get_input_sizes(self, config: Any = None) -> list[int]:
        """Return [n_modes]."""
        return [int(self.model.n_modes)]

    def get_output_sizes(self, config: Any = None) -> list[int]:
        """Return [n_outputs]."""
        return [int(self.model.n_outputs)]

    def __call__(self, parameters: Vectors, config: Any = None) -> Vectors:
        """Return [G(y)]."""
        return [self.model(self._y(parameters)).tolist()]

    def gradient(
        self, out_wrt: int, in_wrt: int, parameters: Vectors, sens: list[float], config: Any = None
    ) -> list[float]:
        """Return J^T sens."""
        y = self._y(parameters, out_wrt, in_wrt)
        return self.model.value_and_vjp(y, _vector(sens, self.model.n_outputs, "sens"))[1].tolist()

    def apply_jacobian(
        self, out_wrt: int, in_wrt: int, parameters: Vectors, vec: list[float], config: Any = None
    ) -> list[float]:
        """Return J vec."""
        y, direction = self._y(parameters, out_wrt, in_wrt), _vector(vec, self.model.n_modes, "vec")
        return (self.model.value_and_jacobian(y)[1] @ direction).tolist()

    def supports_evaluate(self) -> bool:
        return True

    supports_gradient = supports_apply_jacobian = supports_evaluate

    def supports_apply_hessian(self) -> bool:
        return False
