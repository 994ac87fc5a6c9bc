"""The map from a latent expansion to the observable: components, scaling and exp."""

from __future__ import annotations

import math
from collections.abc import Callable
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

    With a `ceiling`, the first half of z is the linear part of the expansion and the second half
    the rest, and what the rest adds to z @ components is at most the ceiling (inf for no limit).
    That keeps a polynomial's overshoot in the far tails out of the exponent.
    """

    offset: Array
    scale: Array
    signs: IntArray
    lower: Array
    upper: Array
    groups: IntArray
    components: Array | None = None
    ceiling: Array | None = None
    _table: Array = field(init=False, repr=False)

    def __post_init__(self) -> None:
        kinds = {"signs": np.int8, "groups": np.int64}
        for name, value in self.state().items():
            array = read_only(value, kinds.get(name, np.float64))
            if array.shape[name == "components" :] != np.shape(self.offset):
                raise ValueError(f"{name} has shape {array.shape}; it needs one entry an output.")
            object.__setattr__(self, name, array)
        if self.ceiling is not None and (self.components is None or len(self.components) % 2):
            raise ValueError("a ceiling needs components for the linear part and for the rest.")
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

    def _parts(self, z: Array) -> tuple[Array, Array]:
        """Return what the linear part and the rest add to z @ components."""
        assert self.components is not None
        half = len(self.components) // 2
        return z[:, :half] @ self.components[:half], z[:, half:] @ self.components[half:]

    def _mixed(self, z: Array) -> Array:
        if self.ceiling is None:
            return self.mix(z)
        linear, rest = self._parts(z)
        return linear + np.minimum(rest, self.ceiling)

    def apply(self, z: Array) -> Array:
        """Map a contiguous (n, n_latent) array, unchecked; z may be overwritten."""
        values = self._mixed(z)
        _finish(values, self._table)
        return values

    def _slopes(self, z: Array) -> tuple[Array, list[tuple[slice, Array]]]:
        """Return G, and its derivative by what each part of z adds to z @ components."""
        t = self.offset + self.scale * self._mixed(z)
        values = self.apply(z.copy())
        inside = (self.lower <= t) & (t <= self.upper)
        slope = self.scale * np.where(self.signs == 0, 1.0, values * inside)
        if self.ceiling is None:
            return values, [(slice(None), slope)]
        half, free = self.n_latent // 2, self._parts(z)[1] < self.ceiling
        return values, [(slice(half), slope), (slice(half, None), slope * free)]

    def push_forward(self, z: Array, dz: Array) -> tuple[Array, Array]:
        """Return G and dG/dy, given z (n, n_latent) and dz/dy (n, n_latent, dim)."""
        values, slopes = self._slopes(z)
        parts = [
            dz if self.components is None else self.components[rows].T @ dz[:, rows]
            for rows, _ in slopes
        ]
        for part, (_, slope) in zip(parts, slopes, strict=True):
            part *= slope[:, :, None]
        return values, sum(parts[1:], parts[0])

    def pull_back(self, z: Array, weigh: Callable[[Array], Array]) -> tuple[Array, Array]:
        """Return G and w^T dG/dz, (n, n_latent), for weights w = weigh(G)."""
        values, slopes = self._slopes(z)
        w = weigh(values)
        if self.components is None:
            return values, w * slopes[0][1]
        return values, np.hstack([w * slope @ self.components[rows].T for rows, slope in slopes])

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
