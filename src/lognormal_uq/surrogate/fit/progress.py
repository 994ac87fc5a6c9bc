"""The state of a fit between batches."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, IntArray, State
from .learner import Learner

BARRED, UNKNOWN, ALLOWED, CONFIRMED = range(-1, 3)


class Round(NamedTuple):
    """The fit after so many solves: its coefficients before pruning, and its estimated error."""

    solves: int
    terms: int
    error: float

    @classmethod
    def from_table(cls, table: Array) -> tuple[Round, ...]:
        """Return the rounds in the rows of an array."""
        return tuple(cls(int(solves), int(terms), float(error)) for solves, terms, error in table)


@dataclass(frozen=True, eq=False)
class Progress:
    """All that a fit needs to go on."""

    learner: Learner
    trust: IntArray
    """For each output: `UNKNOWN`, `BARRED`, `ALLOWED` or `CONFIRMED`, for the logarithm."""
    solves: int
    tests_drawn: int = 0
    optimism: float = 1.4
    """The error on each new batch over the leave-one-out estimate before it, smoothed."""
    caution: float = 1.0
    """How much further below the tolerance to aim, after checks that failed."""
    history: tuple[Round, ...] = ()
    gradients: bool = True
    """False once the gradients have proved to be at odds with the values."""

    @property
    def errors(self) -> Array:
        """The estimate of each group's error."""
        return self.optimism * self.learner.errors

    @property
    def rate(self) -> float | None:
        """The r for which the error last fell like solves^-r, if that is known."""
        if len(self.history) < 2 or self.history[-1].solves == self.history[-2].solves:
            return None
        (n, _, before), (m, _, now) = self.history[-2:]
        return float(np.log((before + 1e-300) / (now + 1e-300)) / np.log(m / n))

    def state(self) -> State:
        """Return the progress as plain data."""
        history = np.array(self.history, float).reshape(-1, 3)
        return vars(self) | {"learner": self.learner.state(), "history": history}

    @classmethod
    def from_state(cls, state: State) -> Progress:
        """Invert `state`."""
        parts: State = {
            "learner": Learner.from_state(state["learner"]),
            "history": Round.from_table(state["history"]),
        }
        return cls(**state | parts)
