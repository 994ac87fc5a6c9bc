"""The solves that a fit has paid for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ...chaos import TailMixture
from ...core.arrays import Array, State


def _nothing() -> Array:
    return np.empty((0, 0, 0))


@dataclass(frozen=True, eq=False)
class Batch:
    """Samples y (n, dim) from one proposal, with values (n, n_outputs).

    `slopes` (n, m, dim) is empty, or the Jacobian, or where `directions` (m, n_outputs) is not
    empty, directions @ the Jacobian.
    """

    y: Array
    values: Array
    proposal: TailMixture
    slopes: Array = field(default_factory=_nothing)
    directions: Array = field(default_factory=_nothing)

    @property
    def has_jacobians(self) -> bool:
        """Whether `slopes` is the whole Jacobian."""
        return self.slopes.size > 0 and self.directions.size == 0

    @property
    def values_alone(self) -> Batch:
        """The batch without its slopes."""
        return Batch(self.y, self.values, self.proposal)

    def head(self, n: int) -> Batch:
        """Return the first n samples."""
        return Batch(self.y[:n], self.values[:n], self.proposal, self.slopes[:n], self.directions)

    def state(self) -> State:
        """Return the batch as plain data."""
        return vars(self) | {"proposal": self.proposal.state()}

    @classmethod
    def from_state(cls, state: State) -> Batch:
        """Invert `state`."""
        parts: State = {"proposal": TailMixture(**state["proposal"])}
        return cls(**state | parts)


@dataclass(frozen=True, eq=False)
class Sample:
    """Points y, values, and the weights that make their averages those of the standard Gaussian."""

    y: Array
    values: Array
    weights: Array

    @classmethod
    def of(cls, batches: Sequence[Batch]) -> Sample:
        """Join batches, weighting each point by the mixture of all their proposals."""
        y = np.concatenate([batch.y for batch in batches])
        values = np.concatenate([batch.values for batch in batches])
        if not len(y):
            return cls(y, values, np.empty(0))
        proposals, counts = [b.proposal for b in batches], [len(b.y) for b in batches]
        weights = np.maximum(TailMixture.pooled(proposals, counts).weights(y), 1e-290)
        return cls(y, values, weights / weights.mean())

    def mean(self, values: Array) -> Array:
        """Return the weighted mean over the first axis."""
        return np.tensordot(self.weights, values, 1) / len(values)

    def centred(self, values: Array) -> Array:
        """Return the values less their mean, which is exactly zero for equal values."""
        shifted = values - values[self.weights.argmax()]
        return shifted - self.mean(shifted)
