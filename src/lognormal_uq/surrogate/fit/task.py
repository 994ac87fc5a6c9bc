"""What a fit is asked to do."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from ...chaos.terms import Terms
from ...core.arrays import Array, IntArray, State, count
from ...network import check_activation

MANY_OUTPUTS = 128
MAX_SOLVES = 20_000


@dataclass(frozen=True, eq=False)
class Options:
    """The settings that `fit_surrogate` documents."""

    tol: float
    max_solves: int
    test_solves: int
    transform: str
    activation: str | None
    seed: int
    terms: Terms | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.tol, Real) and 0 <= self.tol < np.inf):
            raise ValueError(f"tol={self.tol!r} must be a number, zero or more, such as 1e-2.")
        object.__setattr__(self, "tol", float(self.tol))
        for name, least in (("max_solves", 4), ("test_solves", 0), ("seed", 0)):
            object.__setattr__(self, name, count(getattr(self, name), name, least))
        if self.transform not in ("auto", "log", "none"):
            raise ValueError(f'transform={self.transform!r} must be "auto", "log" or "none".')
        if self.activation is not None:
            check_activation(self.activation)

    def state(self) -> State:
        """Return the options as plain data; a seed may be too long for a stored integer."""
        state = vars(self) | {"seed": str(self.seed)}
        return {name: value for name, value in state.items() if value is not None}

    @classmethod
    def from_state(cls, state: State) -> Options:
        """Invert `state`."""
        parts: State = {"activation": state.get("activation"), "seed": int(state["seed"])}
        return cls(**state | parts)


@dataclass(frozen=True, eq=False)
class Outputs:
    """What is known of the outputs before any solve."""

    names: list[str]
    groups: IntArray
    """Labels 0, 1, ...; outputs with one label pool their error."""
    signs: IntArray
    """+1 or -1 where the sign is proven, else 0."""

    @classmethod
    def of(
        cls, n: int, names: list[str] | None, groups: ArrayLike | None, signs: ArrayLike
    ) -> Outputs:
        """Describe n outputs; by default they are numbered, and each is a group of its own."""
        if names is not None and (isinstance(names, str) or len(names) != n):
            raise ValueError(f"names={names!r:.60} must list one name for each of the {n} outputs.")
        if groups is not None and np.shape(groups) != (n,):
            raise ValueError(
                f"groups has shape {np.shape(groups)}; give each of the {n} outputs a label."
            )
        return cls(
            [f"G{i}" for i in range(n)] if names is None else list(map(str, names)),
            np.arange(n) if groups is None else np.unique(groups, return_inverse=True)[1],
            np.array(signs, np.int8),
        )

    @property
    def are_many(self) -> bool:
        """Whether the outputs are too many for whole Jacobians."""
        return len(self.groups) > MANY_OUTPUTS

    def pool(self, values: Array) -> Array:
        """Sum the last axis within each group."""
        order = np.argsort(self.groups, kind="stable")
        starts = np.flatnonzero(np.diff(self.groups[order], prepend=-1))
        return np.add.reduceat(values[..., order], starts, axis=-1)

    @property
    def group_names(self) -> list[str]:
        """One name for each group."""
        _, first, sizes = np.unique(self.groups, return_index=True, return_counts=True)
        return [
            self.names[i] if size == 1 else f"{self.names[i]} and {size - 1:,} more, pooled"
            for i, size in zip(first, sizes, strict=True)
        ]
