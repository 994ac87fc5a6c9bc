"""The map from a latent expansion to the observable: components, scaling and exp."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, fields

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array, IntArray, State, finite, read_only
from ..core.jit import kernel


@dataclass(frozen=True, eq=False)
class OutputMap:
    """t = offset + scale * (z @ components); G = t, or signs * exp(clip(t, lower, upper)).

    `components` is (n_latent, n_outputs), or None for the identity; the other arrays have one entry
    an output. Sign 0 means no exp, and scale 0 a constant output. The exponent is bounded since
    exp(polynomial) is not square-integrable. Outputs with one label in `groups` pool their error.
    """

    offset: Array
    scale: Array
    signs: IntArray
    lower: Array
    upper: Array
    groups: IntArray
    components: Array | None = None
    _table: Array = field(init=False, repr=False)

    def __post_init__(self) -> None:
        kinds = {"signs": np.int8, "groups": np.int64}
        for name, value in self.state().items():
            array = read_only(value, kinds.get(name, np.float64))
            if array.shape[name == "components" :] != np.shape(self.offset):
                raise ValueError(f"{name} has shape {array.shape}; it needs one entry an output.")
            object.__setattr__(self, name, array)
        table = np.column_stack([self.offset, self.scale, self.signs, self.lower, self.upper])
        object.__setattr__(self, "_table", table)

    @classmethod
    def identity(cls, n_outputs: int) -> OutputMap:
        """Return the map that changes nothing."""
        zeros = np.zeros(n_outputs)
        return cls(zeros, zeros + 1, zeros.astype(int), zeros, zeros, np.arange(n_outputs))

    @property
    def n_outputs(self) -> int:
        """The number of outputs."""
        return len(self.offset)

    @property
    def n_latent(self) -> int:
        """The number of latent values."""
        return len(self.offset if self.components is None else self.components)

    def __call__(self, z: ArrayLike) -> Array:
        """Map latent values (..., n_latent) to outputs (..., n_outputs)."""
        latent = finite(z, "z")
        if latent.shape[-1:] != (self.n_latent,):
            raise ValueError(f"z has shape {latent.shape}; its last axis must be {self.n_latent}.")
        values = self.apply(latent.reshape(-1, self.n_latent).copy())
        return values.reshape(*latent.shape[:-1], self.n_outputs)

    def restricted(self, outputs: IntArray | slice) -> OutputMap:
        """Return the map from the same latent values to some of the outputs."""
        parts = {name: value[..., outputs] for name, value in self.state().items()}
        every = np.arange(self.n_outputs)
        parts.setdefault("components", every[:, None] == every[outputs])
        return OutputMap(**parts)

    def mix(self, z: Array) -> Array:
        """Return z @ components."""
        return z if self.components is None else z @ self.components

    def apply(self, z: Array) -> Array:
        """Map a contiguous (n, n_latent) array, unchecked; z may be overwritten."""
        values = self.mix(z)
        _finish(values, self._table)
        return values

    def value_and_slope(self, z: Array) -> tuple[Array, Array]:
        """Return G and its derivative with respect to z @ components, both (n, n_outputs)."""
        t = self.offset + self.scale * self.mix(z)
        values = self.apply(z.copy())
        inside = (self.lower <= t) & (t <= self.upper)
        return values, self.scale * np.where(self.signs == 0, 1.0, values * inside)

    def state(self) -> State:
        """Return the map as plain data."""
        state = {f.name: getattr(self, f.name) for f in fields(self) if f.init}
        return {name: value for name, value in state.items() if value is not None}

    @classmethod
    def from_state(cls, state: State) -> OutputMap:
        """Invert `state`."""
        return cls(**state)


@kernel
def _finish(values: Array, table: Array) -> None:
    for i in range(values.shape[0]):
        for k in range(values.shape[1]):
            t = table[k, 0] + table[k, 1] * values[i, k]
            if table[k, 2] != 0:
                t = table[k, 2] * math.exp(min(max(t, table[k, 3]), table[k, 4]))
            values[i, k] = t
