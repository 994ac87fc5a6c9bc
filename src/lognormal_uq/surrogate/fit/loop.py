"""The loop: solve a batch, refit, and when the estimate allows, check on held-out solves."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...chaos import MappedChaos, TailMixture
from ...core.arrays import Array
from ...core.blas import serial_blas
from ...core.streams import gaussian_rows
from . import pace, proposal
from .assessment import Assessment, Judge, distances
from .draft import Draft, draft_of
from .encoding import Encoding
from .learner import Learner
from .oracle import Oracle
from .progress import Progress
from .refit import Refit
from .samples import Batch, Sample
from .task import MANY_OUTPUTS, Options, Outputs

SUPPORTED = "held-out solves support tol"

_PILOT = 32
_FEWEST_TESTS = 8
_SIZES = 1e-100, 1e100


class Outcome(NamedTuple):
    """A pruned fit and its assessment."""

    progress: Progress
    mapped: MappedChaos
    test: Batch
    judge: Judge
    assessment: Assessment
    converged: bool
    reason: str


def _begin(batch: Batch, outputs: Outputs, solves: int) -> Progress:
    sizes = np.abs(batch.values).max(axis=0)
    if (bad := np.flatnonzero((sizes > 0) & (sizes != sizes.clip(*_SIZES)))).size:
        raise ValueError(
            f"{outputs.names[bad[0]]} is as large as {sizes[bad[0]]:.1e}; an output's size must "
            f"lie between {_SIZES[0]:g} and {_SIZES[1]:g}, so change its unit."
        )
    n, dim = len(sizes), batch.y.shape[1]
    blank = Encoding(np.zeros(n, np.int8), np.zeros(n), np.zeros(n), np.empty((0, n)))
    learner = Learner(outputs, [batch], blank, [], np.empty((0, dim)))
    return Progress(learner, np.abs(outputs.signs), solves)


def _drafted(refit: Refit, progress: Progress) -> Draft:
    with serial_blas():
        return draft_of(progress, refit.options, refit.hints)


def _judged(
    refit: Refit,
    progress: Progress,
    draft: Draft,
    test: Batch,
    reason: str,
    unseen: Array | None = None,
) -> Outcome:
    learner = progress.learner
    constant = refit.constants(np.concatenate([learner.sample.values, test.values]))
    constant &= learner.encoding.constant
    control = draft.unpruned(test.y)
    judge = Judge(Sample.of([test]), draft.free, control, learner.outputs, constant, unseen)
    assessment = judge(draft.mapped)
    converged = assessment.worst_interval[1] <= refit.options.tol
    reason = SUPPORTED if converged else reason
    return Outcome(progress, draft.mapped, test, judge, assessment, converged, reason)


def fit_given(refit: Refit, outputs: Outputs, training: Batch, test: Batch) -> Outcome:
    """Fit plain samples that exist already, doubling their number as a fit that draws them does.

    Neither they nor the held-out ones reach the tails, where the expansion is extrapolated. How
    far the last doubling moved it there, which costs no solves to measure, bounds that error.
    """
    n = len(training.y)
    sizes = [max(n >> k, 2) for k in range(max(n // _PILOT, 2).bit_length())][::-1]
    progress = before = _begin(training, outputs, 0)
    for size in sizes:
        learner = replace(progress.learner, batches=[training.head(size)])
        before, progress = progress, refit(replace(progress, learner=learner, solves=size))
    draft = _drafted(refit, progress)
    earlier = before.learner.expansion(before.errors, 0 * before.errors, refit.hints.fixed)
    unseen = distances(earlier, draft.free, outputs)
    return _judged(refit, progress, draft, test, "all the given samples are used", unseen)


@dataclass(frozen=True, eq=False)
class Fit:
    """The steps of a fit that draws its own samples. `describe` takes the number of outputs."""

    refit: Refit
    oracle: Oracle
    describe: Callable[[int], Outputs]

    @property
    def _options(self) -> Options:
        return self.refit.options

    def _draw(self, q: TailMixture, purpose: str, start: int, n: int) -> Array:
        dim = len(self.refit.hints.b)
        return q.place(gaussian_rows(self._options.seed, purpose, start, start + n, dim))

    def _pilot(self, n_outputs: int | None) -> Progress:
        """Solve the first samples. Many outputs get values first, to find their components."""
        reduce_first = self.oracle.has_gradients and (n_outputs or 0) > MANY_OUTPUTS
        jacobians = self.oracle.has_gradients and not reduce_first
        n = min(_PILOT * (2 - jacobians), max(self._options.max_solves // 2, 4))
        q = proposal.for_pilot(self.refit.hints.b)
        batch = self.oracle.batch(self._draw(q, "fit", 0, n), q, jacobians)
        progress = _begin(batch, self.describe(batch.values.shape[1]), n)
        if reduce_first and (more := min(_PILOT, self._options.max_solves - n)):
            return self._extended(self.refit.encoded(progress), more)
        return progress

    def _extended(self, progress: Progress, n: int) -> Progress:
        """Add n solves, and see how the fit does on them before it has used them."""
        learner, optimism = progress.learner.aimed(), progress.optimism
        encoding, logs = learner.encoding, learner.encoding.signs != 0
        if learner.components:
            q = proposal.for_fitting(learner.degrees, learner.tilts)
        else:
            q = proposal.for_pilot(self.refit.hints.b)
        y = self._draw(q, "fit", progress.solves, n)
        gradients = self.oracle.has_gradients and progress.gradients and len(encoding.basis) > 0
        if gradients and learner.outputs.are_many:
            batch = self.oracle.projected(y, q, encoding.directions, logs)
        else:
            batch = self.oracle.batch(y, q, gradients)
        if learner.components and (np.sign(batch.values) == encoding.signs)[:, logs].all():
            optimism = float(np.sqrt(optimism * np.clip(learner.optimism(batch), 1, 4)))
        learner = replace(learner, batches=[*learner.batches, batch])
        return replace(progress, learner=learner, solves=progress.solves + n, optimism=optimism)

    def _tested(self, progress: Progress, reason: str) -> Outcome:
        n, draft = self._options.test_solves, _drafted(self.refit, progress)
        y = self._draw(draft.q, "test", progress.tests_drawn, n)
        test = self.oracle.batch(y, draft.q, False) if n else Batch(y, draft.mapped(y), draft.q)
        progress = replace(progress, tests_drawn=progress.tests_drawn + n)
        return _judged(self.refit, progress, draft, test, reason)

    def _after_failed_check(self, outcome: Outcome) -> Progress:
        """Count the check's solves as the fit's own, since they have now steered it; aim lower."""
        progress = outcome.progress
        excess = outcome.assessment.worst_interval[1] / self._options.tol
        return replace(
            progress,
            learner=replace(progress.learner, batches=[*progress.learner.batches, outcome.test]),
            caution=progress.caution * min(1.15 * excess, 4),
            solves=progress.solves + self._options.test_solves,
        )

    def _with_the_rest(self, outcome: Outcome) -> Outcome:
        """Spend the solves that are too few to pay for another check, and repeat the last one."""
        progress, options = replace(outcome.progress, caution=4.0), self._options
        progress = self.refit(self._extended(progress, options.max_solves - progress.solves))
        draft, reason = _drafted(self.refit, progress), pace.obstacle(progress, options)
        return _judged(self.refit, progress, draft, outcome.test, reason)

    def run(self, progress: Progress | None, n_outputs: int | None) -> Outcome:
        """Fit until held-out solves support the tolerance, or something stands in the way."""
        options = self._options
        progress = progress or self._pilot(n_outputs)
        while True:
            progress = self.refit(progress)
            is_near = progress.history[-1].error <= 1.05 * pace.goal(progress, options)
            if (reason := pace.obstacle(progress, options)) or (options.tol > 0 and is_near):
                if not reason and options.test_solves < _FEWEST_TESTS:
                    reason = f"test_solves={options.test_solves} is too few to support it"
                outcome = self._tested(progress, reason)
                if outcome.converged or reason:
                    return outcome
                if pace.is_last_check(progress, options):
                    return self._with_the_rest(outcome)
                progress = self._after_failed_check(outcome)
            progress = self._extended(progress, pace.next_size(progress, options))
