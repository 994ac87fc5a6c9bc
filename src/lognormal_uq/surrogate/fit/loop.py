"""The loop: solve a batch, refit, and when the estimate allows, check on held-out solves."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ...chaos import MappedChaos, TailMixture
from ...chaos.regression import Hints
from ...chaos.regression.knobs import K
from ...core.arrays import Array, BoolArray, IntArray, State
from ...core.blas import serial_blas
from ...core.streams import gaussian_rows
from . import proposal
from .assessment import Assessment, assess
from .encoding import Encoding
from .learner import Learner
from .replay import Replay
from .samples import Batch, Sample
from .task import Options, Outputs
from .transform import common_signs, log_advantage, probe_signs, varies_enough

_MANY_OUTPUTS = 128
_ROUND_OFF = 3e-14


class Round(NamedTuple):
    """The fit after so many solves: its terms before pruning, and its own estimate of its error."""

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
    """For each output: 1 if its sign can be trusted, -1 if not, 0 if it has not been probed."""
    solves: int
    tests_drawn: int = 0
    optimism: float = 1.0
    """The held-out error over the leave-one-out estimate."""
    history: tuple[Round, ...] = ()

    @property
    def estimate(self) -> float:
        return self.optimism * float(self.learner.errors.max())

    def state(self) -> State:
        """Return the progress as plain data."""
        history = np.array(self.history, float).reshape(-1, 3)
        return vars(self) | {"learner": self.learner.state(), "history": history}

    @classmethod
    def from_state(cls, state: State) -> Progress:
        """Invert `state`."""
        history = Round.from_table(state["history"])
        return cls(**state | {"learner": Learner.from_state(state["learner"]), "history": history})


class Outcome(NamedTuple):
    progress: Progress
    mapped: MappedChaos
    held_out: Sample
    constant: BoolArray
    assessment: Assessment
    converged: bool
    reason: str


@dataclass(frozen=True, eq=False)
class Fit:
    """The steps of a fit. Without an oracle, only given samples can be fitted."""

    options: Options
    hints: Hints
    describe: Callable[[int], Outputs]
    round_off: Callable[[Array], Array]
    replay: Replay
    oracle: Any = None

    def constants(self, values: Array) -> BoolArray:
        """Return which outputs vary by no more than the round-off in computing them."""
        return np.ptp(values, axis=0) <= 2 * self.round_off(values)

    def _goal(self, optimism: float) -> float:
        """The leave-one-out error at which a held-out check should pass."""
        margin = K.margin / (1 + 16 / max(self.options.test_solves, 8))
        return margin * self.options.tol / optimism

    def _signs(self, progress: Progress) -> tuple[IntArray, Progress]:
        """Return the sign of each output that is fitted in the logarithm, and 0 for the others."""
        learner, trust = progress.learner, progress.trust.copy()
        sample, outputs = learner.sample, learner.outputs
        constant = self.constants(sample.values)
        signs = common_signs(sample.values) * ~constant
        if self.options.transform == "log":
            if (bad := np.flatnonzero((signs == 0) & ~constant)).size:
                values = sample.values[:, bad[0]]
                raise ValueError(
                    f'transform="log" needs outputs that keep their sign, but {outputs.names[bad[0]]} '
                    f'ranges from {values.min():.3g} to {values.max():.3g}; use "auto" or "none".'
                )
            return signs, progress
        if self.options.transform == "none" or _is_many(outputs):
            return 0 * signs, progress
        using = learner.encoding.signs != 0
        which = np.flatnonzero((signs != 0) & (trust >= 0) & (using | varies_enough(sample)))
        better = using.copy()
        if which.size and len(sample.y) <= 512:
            bar = np.where(using[which], 0.7, 1.5 if learner.components else 1.02)
            better[which] = log_advantage(learner.batches, self.hints.b, which) > bar
        unproven = which[better[which] & (trust[which] == 0)]
        spent = 0
        if unproven.size and self.oracle is not None:
            limit = self.options.max_solves
            budget = min(max(2, limit // 16), limit - progress.solves)
            kept, spent = probe_signs(
                learner.batches, unproven, self.options.tol, budget,
                lambda y: self.oracle.probe(y, len(signs)),
            )
            trust[unproven] = np.where(kept, 1, -1)
        elif unproven.size:
            trust[unproven] = 1
        return signs * (better & (trust > 0)), replace(progress, trust=trust, solves=progress.solves + spent)

    def encoded(self, progress: Progress) -> Progress:
        """Bring the encoding up to date, starting afresh if the transforms or constants change."""
        signs, progress = self._signs(progress)
        learner = progress.learner
        encoding, components = learner.encoding, learner.components
        constant = self.constants(learner.sample.values)
        if (signs != encoding.signs).any() or (encoding.constant & ~constant).any() or not progress.history and not len(encoding.basis):
            encoding, components = Encoding.of(learner.sample, learner.outputs, signs, constant), []
        level = progress.history[-1].error / progress.optimism if progress.history else 0.05
        error = max(0.3 * self._goal(progress.optimism), (0.03 if _is_many(learner.outputs) else 0.0) * level, _ROUND_OFF)
        encoding = encoding.extended(learner.batches, learner.outputs, error)
        return replace(progress, learner=replace(learner, encoding=encoding, components=components))

    def begin(self, batch: Batch, solves: int) -> Progress:
        """Return the state with this first batch and no fit."""
        n = batch.values.shape[1]
        outputs = self.describe(n)
        blank = Encoding(np.zeros(n, np.int8), np.zeros(n), np.zeros(n), np.empty((0, n)))
        return Progress(Learner(outputs, [batch], blank, []), np.abs(outputs.signs), solves)

    def refitted(self, progress: Progress, thorough: bool) -> Progress:
        """Fit the samples so far."""
        with serial_blas():
            learner = progress.learner.refitted(self.hints, self._goal(progress.optimism), thorough, self.replay)
        progress = replace(progress, learner=learner)
        record = Round(progress.solves, sum(len(part.c) for part in learner.components), progress.estimate)
        if K.verbose: print(record, progress.optimism, np.sqrt(1 + 2 * learner.error_degrees[:8]).round(2))
        return replace(progress, history=(*progress.history, record))

    def _draw(self, q: TailMixture, purpose: str, start: int, n: int) -> Array:
        return q.place(gaussian_rows(self.options.seed, purpose, start, start + n, len(self.hints.b)))

    def _pilot(self, n_outputs: int | None, many: bool) -> Progress:
        b = self.hints.b
        jacobians = self.oracle.has_gradients and not many
        n = min(32 if jacobians else 64, max(self.options.max_solves // 2, 4))
        q = proposal.for_fitting(b**2 / (b @ b))
        return self.begin(self.oracle.batch(self._draw(q, "fit", 0, n), q, jacobians), n)

    def _extended(self, progress: Progress, n: int) -> Progress:
        """Add n solves."""
        learner = progress.learner
        b = self.hints.b
        q = proposal.for_fitting(learner.error_degrees if learner.components else b**2 / (b @ b))
        y = self._draw(q, "fit", progress.solves, n)
        encoding = learner.encoding
        gradients = self.oracle.has_gradients and len(encoding.basis) > 0
        if gradients and _is_many(learner.outputs):
            batch = self.oracle.projected(y, q, encoding.directions, encoding.signs != 0)
        else:
            batch = self.oracle.batch(y, q, gradients)
        learner = replace(learner, batches=[*learner.batches, batch])
        return replace(progress, learner=learner, solves=progress.solves + n)

    def judged(self, progress: Progress, draw: Callable[[MappedChaos], Batch], reason: str) -> tuple[Outcome, Batch]:
        """Prune the fit and assess it on the held-out batch that `draw` returns."""
        learner = progress.learner
        mapped = learner.expansion(self._goal(progress.optimism), self.hints)
        batch = draw(mapped)
        sample = Sample.of([batch])
        constant = learner.encoding.constant & self.constants(np.concatenate([learner.sample.values, sample.values]))
        assessment = assess(sample, mapped(sample.y), learner.outputs, constant)
        converged = assessment.worst_interval[1] <= self.options.tol
        reason = "held-out solves support tol" if converged else reason
        return Outcome(progress, mapped, sample, constant, assessment, converged, reason), batch

    def _tested(self, progress: Progress, reason: str) -> tuple[Outcome, Batch]:
        n = self.options.test_solves

        def draw(mapped: MappedChaos) -> Batch:
            logs = np.flatnonzero(mapped.output_map.signs)
            logs = logs[:: len(logs) // 8 + 1]
            tilts = 2 * mapped.linear_slopes()[logs]
            q = proposal.for_testing(progress.learner.error_degrees, tilts)
            y = self._draw(q, "test", progress.tests_drawn, n)
            return self.oracle.batch(y, q, False) if n else Batch(y, np.empty((0, mapped.n_outputs)), q)

        return self.judged(replace(progress, tests_drawn=progress.tests_drawn + n), draw, reason)

    def given(self, training: Batch, test: Batch) -> Outcome:
        """Fit samples that exist already."""
        progress = self.refitted(self.encoded(self.begin(training, len(training.y))), thorough=True)
        return self.judged(progress, lambda _: test, "all the given samples are used")[0]

    def _obstacle(self, progress: Progress) -> str:
        """Return why more solves are not possible or would not help, or nothing."""
        if progress.solves >= self.options.max_solves:
            return f"max_solves={self.options.max_solves:,} is spent"
        if self.options.tol > 0:
            now = progress.history[-1]
            if now.error < _ROUND_OFF:
                return "the error is at the level of round-off"
            before = [old.error for old in progress.history if 128 <= old.solves <= now.solves / 8]
            if before and min(old.error for old in progress.history[-3:]) > 0.9 * min(before):
                return "eight times more solves did not lower the error"
        return ""

    def run(self, progress: Progress | None, n_outputs: int | None) -> Outcome:
        """Fit until held-out solves support the tolerance, or something stands in the way."""
        options, many = self.options, (n_outputs or 0) > _MANY_OUTPUTS
        if progress is None:
            progress = self.encoded(self._pilot(None, many))
            if many and self.oracle.has_gradients and (n := min(32, options.max_solves - progress.solves)):
                progress = self._extended(progress, n)
        while True:
            progress = self.encoded(progress) if progress.history or many else progress
            left = options.max_solves - progress.solves
            progress = self.refitted(progress, thorough=left <= 0)
            goal = self._goal(progress.optimism) * progress.optimism
            if left <= options.test_solves:  # a failed check could not be followed by another
                goal *= 0.7
            obstacle = self._obstacle(progress)
            if obstacle or progress.estimate <= goal and options.tol > 0:
                outcome, batch = self._tested(progress, obstacle or "too few solves are left for another check")
                if K.verbose: print("test", outcome.assessment.errors.max(), outcome.assessment.worst_interval)
                if outcome.converged or obstacle or left <= options.test_solves or options.test_solves < 2:
                    return outcome
                learner = replace(progress.learner, batches=[*progress.learner.batches, batch])
                excess = outcome.assessment.worst_interval[1] / options.tol
                optimism = max(progress.optimism * min(1.15 * excess, 4), outcome.assessment.errors.max() / max(progress.learner.errors.max(), self._goal(progress.optimism)))
                progress = replace(outcome.progress, learner=learner, optimism=optimism, solves=progress.solves + options.test_solves)
                left -= options.test_solves
            used = sum(len(b.y) for b in progress.learner.batches if b.slopes.size or not self.oracle.has_gradients) or progress.solves
            growth = np.clip((progress.estimate / max(goal, 1e-300)) ** K.rate - 1 if goal else 1, 0.25, 1)
            n = -(-int(growth * used) // 16) * 16
            progress = self._extended(progress, left if n > left - n // 4 else n)


def _is_many(outputs: Outputs) -> bool:
    """Whether the outputs are too many for whole Jacobians."""
    return len(outputs.groups) > _MANY_OUTPUTS
