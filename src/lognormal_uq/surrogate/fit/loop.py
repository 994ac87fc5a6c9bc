"""The loop: solve a batch, refit, and when the estimate allows, check on held-out solves."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ...chaos import MappedChaos, TailMixture
from ...chaos.regression import Hints
from ...core.arrays import Array, BoolArray
from ...core.blas import serial_blas
from ...core.streams import gaussian_rows
from . import proposal
from .assessment import Assessment, Judge, distances, free_sample
from .encoding import Encoding
from .learner import Learner
from .progress import Progress, Round
from .replay import Replay
from .samples import Batch, Sample
from .task import MANY_OUTPUTS, Options, Outputs
from .transform import choose_signs

SUPPORTED = "held-out solves support tol"

_ROUND_OFF = 3e-14
_PILOT = 32
_FIT_MARGIN, _PRUNING_MARGIN = 0.68, 0.8  # the error of pruning is measured more sharply


class Draft(NamedTuple):
    """A fit before and after pruning, where to test it, and free samples from there."""

    mapped: MappedChaos
    unpruned: MappedChaos
    q: TailMixture
    free: Sample


class Outcome(NamedTuple):
    """A pruned fit and its assessment."""

    progress: Progress
    mapped: MappedChaos
    test: Batch
    judge: Judge
    assessment: Assessment
    converged: bool
    reason: str


@dataclass(frozen=True, eq=False)
class Fit:
    """The steps of a fit. Without an `Oracle`, only given samples can be fitted."""

    options: Options
    hints: Hints
    describe: Callable[[int], Outputs]
    round_off: Callable[[Array], Array]
    replay: Replay
    oracle: Any = None

    def _constants(self, values: Array) -> BoolArray:
        """Return which outputs vary by no more than the round-off in computing them."""
        return np.ptp(values, axis=0) <= 2 * self.round_off(values)

    def _within(self, margin: float) -> float:
        """Return this share of tol, less what few held-out solves cannot resolve."""
        return margin * self.options.tol / (1 + 16 / max(self.options.test_solves, 8))

    def _goal(self, progress: Progress) -> float:
        """The error to fit to. It is lower while solves are few beside those of a failed check."""
        cost = progress.solves * (1 + len(progress.learner.encoding.basis)) / 2
        share = float(np.interp(cost / max(self.options.test_solves, 1), [0.5, 4], [0.45, 1.0]))
        if self.options.max_solves - progress.solves <= self.options.test_solves:
            share = 0.6  # a failed check could not be followed by another
        return share * self._within(_FIT_MARGIN) / progress.caution

    def _encoded(self, progress: Progress) -> Progress:
        """Bring the encoding up to date, starting afresh if the transforms or constants change."""
        learner = progress.learner
        encoding, components = learner.encoding, learner.components
        constant = self._constants(learner.sample.values)
        signs, progress = choose_signs(progress, self.options, self.hints.b, constant, self.oracle)
        if (
            (signs != encoding.signs).any()
            or (encoding.constant & ~constant).any()
            or encoding.constant.all()
        ):
            encoding, components = Encoding.of(learner.sample, learner.outputs, signs, constant), []
        level = progress.history[-1].error if progress.history else 0.1 * (self.oracle is not None)
        # Whole Jacobians serve any later component, so those need not be chosen before the solves.
        allowed = max(
            0.25 * self._within(_FIT_MARGIN) / progress.caution,
            0.03 * level * learner.outputs.are_many,
            _ROUND_OFF,
        )
        with serial_blas():
            encoding = encoding.extended(learner.batches, learner.outputs, allowed)
        return replace(progress, learner=replace(learner, encoding=encoding, components=components))

    def _begin(self, batch: Batch, solves: int) -> Progress:
        n = batch.values.shape[1]
        outputs = self.describe(n)
        blank = Encoding(np.zeros(n, np.int8), np.zeros(n), np.zeros(n), np.empty((0, n)))
        return Progress(
            Learner(outputs, [batch], blank, [], np.empty((0, batch.y.shape[1]))),
            np.abs(outputs.signs),
            solves,
        )

    def _refitted(self, progress: Progress) -> Progress:
        progress = self._encoded(progress)
        goal, last = (
            self._goal(progress) / progress.optimism,
            progress.solves >= self.options.max_solves,
        )
        with serial_blas():
            learner = progress.learner.refitted(self.hints, goal, last, self.replay)
        progress = replace(progress, learner=learner)
        terms = sum(len(part.c) for part in learner.components)
        record = Round(progress.solves, terms, float(progress.errors.max()))
        return replace(progress, history=(*progress.history, record))

    def _draw(self, q: TailMixture, purpose: str, start: int, n: int) -> Array:
        return q.place(
            gaussian_rows(self.options.seed, purpose, start, start + n, len(self.hints.b))
        )

    @property
    def _first_proposal(self) -> TailMixture:
        guess = self.hints.b**1.5
        degrees = proposal.Degrees(2.5 * guess / guess.sum(), 0 * guess)
        return proposal.for_fitting(degrees, np.empty((0, len(guess))))

    def _pilot(self, n_outputs: int | None) -> Progress:
        """Solve the first samples. Many outputs get values first, to find their components."""
        reduce_first = self.oracle.has_gradients and (n_outputs or 0) > MANY_OUTPUTS
        jacobians = self.oracle.has_gradients and not reduce_first
        q, n = (
            self._first_proposal,
            min(_PILOT * (2 - jacobians), max(self.options.max_solves // 2, 4)),
        )
        progress = self._begin(self.oracle.batch(self._draw(q, "fit", 0, n), q, jacobians), n)
        if reduce_first and (more := min(_PILOT, self.options.max_solves - n)):
            return self._extended(self._encoded(progress), more)
        return progress

    def _extended(self, progress: Progress, n: int) -> Progress:
        """Add n solves, and see how the fit does on them before it has used them."""
        learner, optimism = progress.learner.aimed(), progress.optimism
        encoding = learner.encoding
        q = (
            proposal.for_fitting(learner.degrees, learner.tilts)
            if learner.components
            else self._first_proposal
        )
        y = self._draw(q, "fit", progress.solves, n)
        gradients = self.oracle.has_gradients and len(encoding.basis) > 0
        if gradients and learner.outputs.are_many:
            batch = self.oracle.projected(y, q, encoding.directions, encoding.signs != 0)
        else:
            batch = self.oracle.batch(y, q, gradients)
        if (
            learner.components
            and (np.sign(batch.values) == encoding.signs)[:, encoding.signs != 0].all()
        ):
            optimism = float(np.sqrt(optimism * np.clip(learner.optimism(batch), 1, 4)))
        learner = replace(learner, batches=[*learner.batches, batch])
        return replace(progress, learner=learner, solves=progress.solves + n, optimism=optimism)

    def _drafted(self, progress: Progress) -> Draft:
        """Prune the fit as far as should still pass the check."""
        learner, fixed = progress.learner, self.hints.fixed
        errors = progress.errors * progress.caution * _PRUNING_MARGIN / _FIT_MARGIN
        goal = self._within(_PRUNING_MARGIN) / progress.caution**0.25
        with serial_blas():
            unpruned = mapped = learner.expansion(errors, 0 * errors, fixed)
            q = proposal.for_testing(learner.degrees, unpruned)
            free = free_sample(unpruned, q)
            # Under exp, dropped terms may cost more than their energy says: measure, and correct.
            room, scale = np.sqrt(np.maximum(goal**2 - errors**2, 0)), 1.0
            for _ in range(4 if fixed is None and room.max() > 0.3 * errors.max() else 0):
                pruned = learner.expansion(errors, scale * room, fixed)
                excess = (
                    distances(pruned, free, learner.outputs) / np.maximum(room, 0.2 * errors.max())
                ).max()
                if excess <= 1.02:
                    mapped = pruned
                    break
                scale /= min(1.02 * excess, 3)
        return Draft(mapped, unpruned, q, free)

    def _judged(self, progress: Progress, draft: Draft, test: Batch, reason: str) -> Outcome:
        learner = progress.learner
        constant = self._constants(np.concatenate([learner.sample.values, test.values]))
        constant &= learner.encoding.constant
        judge = Judge(
            Sample.of([test]), draft.free, draft.unpruned(test.y), learner.outputs, constant
        )
        assessment = judge(draft.mapped)
        converged = assessment.worst_interval[1] <= self.options.tol
        reason = SUPPORTED if converged else reason
        return Outcome(progress, draft.mapped, test, judge, assessment, converged, reason)

    def _tested(self, progress: Progress, reason: str) -> Outcome:
        n, draft = self.options.test_solves, self._drafted(progress)
        y = self._draw(draft.q, "test", progress.tests_drawn, n)
        test = self.oracle.batch(y, draft.q, False) if n else Batch(y, draft.mapped(y), draft.q)
        return self._judged(
            replace(progress, tests_drawn=progress.tests_drawn + n), draft, test, reason
        )

    def _after_failed_check(self, outcome: Outcome) -> Progress:
        """Count the check's solves as the fit's own, since they have now steered it; aim lower."""
        progress = outcome.progress
        excess = outcome.assessment.worst_interval[1] / self.options.tol
        return replace(
            progress,
            learner=replace(progress.learner, batches=[*progress.learner.batches, outcome.test]),
            caution=progress.caution * min(1.15 * excess, 4),
            solves=progress.solves + self.options.test_solves,
        )

    def _obstacle(self, progress: Progress) -> str:
        """Return why more solves are not possible or would not help, or nothing."""
        now = progress.history[-1]
        if progress.solves >= self.options.max_solves:
            return f"max_solves={self.options.max_solves:,} is spent"
        before = [old.error for old in progress.history if 128 <= old.solves <= now.solves / 8]
        if self.options.tol > 0 and before:
            if now.error < _ROUND_OFF:
                return "the error is at the level of round-off"
            if min(old.error for old in progress.history[-3:]) > 0.8 * min(before):
                return "eight times more solves hardly lowered the error"
        return ""

    def _next_size(self, progress: Progress) -> int:
        """Return a batch that should about reach the goal, and at most doubles the samples."""
        batches, goal = progress.learner.batches, self._goal(progress)
        used = sum(len(batch.y) for batch in batches if batch.slopes.size) or progress.solves
        factor = min(progress.history[-1].error / goal, 2) ** 1.5 if goal > 0 else 2
        n = -(-int(np.clip(factor - 1, 0.25, 1) * used) // 16) * 16
        left = self.options.max_solves - progress.solves
        return left if n > left - n // 4 else n

    def run(self, progress: Progress | None, n_outputs: int | None) -> Outcome:
        """Fit until held-out solves support the tolerance, or something stands in the way."""
        options = self.options
        progress = progress or self._pilot(n_outputs)
        while True:
            progress = self._refitted(progress)
            obstacle = self._obstacle(progress)
            if obstacle or (
                options.tol > 0 and progress.history[-1].error <= 1.05 * self._goal(progress)
            ):
                final = options.max_solves - progress.solves <= options.test_solves
                outcome = self._tested(
                    progress, obstacle or "max_solves leaves no room for another check"
                )
                if options.test_solves < 2 and not obstacle:
                    return outcome._replace(reason="no solves are held out to support it")
                if outcome.converged or obstacle or final:
                    return outcome
                progress = self._after_failed_check(outcome)
            progress = self._extended(progress, self._next_size(progress))

    def given(self, training: Batch, test: Batch) -> Outcome:
        """Fit samples that exist already. Several passes stand in for the growing batches."""
        progress = self._begin(training, len(training.y))
        for _ in range(2):
            progress = self._refitted(replace(progress, history=()))
        return self._judged(
            progress, self._drafted(progress), test, "all the given samples are used"
        )
