"""One refit on the solves so far, with the transforms and equations that serve them best."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ...chaos.regression import Hints
from ...core.arrays import Array, BoolArray, IntArray
from ...core.blas import serial_blas
from . import pace
from .encoding import Encoding
from .learner import Learner
from .oracle import Oracle
from .progress import ALLOWED, BARRED, CONFIRMED, Progress, Round
from .replay import Replay
from .task import Options
from .transform import choose_signs

_FEW_MODES = 16


@dataclass(frozen=True, eq=False)
class Refit:
    """Without an `Oracle`, no sign can be probed."""

    options: Options
    hints: Hints
    round_off: Callable[[Array], Array]
    replay: Replay
    oracle: Oracle | None

    def constants(self, values: Array) -> BoolArray:
        """Return which outputs vary by no more than the round-off in computing them."""
        return np.ptp(values, axis=0) <= 2 * self.round_off(values)

    def encoded(self, progress: Progress) -> Progress:
        """Bring the encoding up to date."""
        constant = self.constants(progress.learner.sample.values)
        signs, progress = choose_signs(progress, self.options, self.hints.b, constant, self.oracle)
        return self._with_signs(progress, signs, constant)

    def _with_signs(self, progress: Progress, signs: IntArray, constant: BoolArray) -> Progress:
        """Add the components that the error needs; new transforms or constants start afresh."""
        learner = progress.learner
        encoding, components, tilts = learner.encoding, learner.components, learner.tilts
        woken = (encoding.constant & ~constant).any() or encoding.constant.all()
        if woken or (signs != encoding.signs).any():
            encoding = Encoding.of(learner.sample, learner.outputs, signs, constant)
            components, tilts = [], tilts[:0]
        level = progress.history[-1].error if progress.history else 0.1 * (self.oracle is not None)
        allowed = 0.25 * pace.within(self.options, pace.FIT_MARGIN) / progress.caution
        if learner.outputs.are_many:  # a component costs a gradient in every later solve
            allowed = max(allowed, 0.03 * level)
        with serial_blas():
            encoding = encoding.extended(
                learner.batches, learner.outputs, max(allowed, pace.ROUND_OFF)
            )
        return replace(
            progress, learner=Learner(learner.outputs, learner.batches, encoding, components, tilts)
        )

    def _regressed(self, progress: Progress) -> Progress:
        goal = pace.goal(progress, self.options) / progress.optimism
        is_last = progress.solves >= self.options.max_solves
        with serial_blas():
            learner = progress.learner.refitted(self.hints, goal, is_last, self.replay)
        return replace(progress, learner=learner)

    def _without_gradients(self, progress: Progress) -> Progress:
        batches = [batch.values_alone for batch in progress.learner.batches]
        learner = replace(progress.learner, batches=batches, components=[])
        return self._regressed(replace(progress, learner=learner, gradients=False))

    def _doubts_logarithm(self, progress: Progress) -> bool:
        """Return whether a logarithm converges so slowly that G itself deserves a trial.

        With few modes G may be entire, while log G is singular near the real axis.
        """
        is_open = (progress.learner.encoding.signs != 0) & (progress.trust == ALLOWED)
        if self.options.transform != "auto" or not is_open.any():
            return False
        is_slow = progress.rate is None or progress.rate < 1.5
        is_cheap = len(self.hints.b) <= _FEW_MODES and len(progress.history) > 1
        return (is_slow and is_cheap) or pace.is_stalled(progress)

    def _after_trial(self, progress: Progress) -> Progress:
        """Fit without logarithms, and keep the better form of each output."""
        encoding, groups = progress.learner.encoding, progress.learner.outputs.groups
        plain = self._with_signs(progress, 0 * encoding.signs, encoding.constant)
        plain = self._regressed(self._regressed(plain))
        # An exponent's estimate misses its overshoot in the tails, so it must win clearly.
        gain = (plain.errors / progress.errors.clip(1e-300))[groups]
        logs = encoding.signs != 0
        trust = np.where(
            logs & (gain < 1.3), BARRED, np.where(logs & (gain > 10), CONFIRMED, progress.trust)
        )
        kept = encoding.signs * (trust != BARRED)
        if not kept.any():
            return replace(plain, trust=trust)
        progress = replace(progress, trust=trust)
        if (kept == encoding.signs).all():
            return progress
        return self._regressed(self._regressed(self._with_signs(progress, kept, encoding.constant)))

    def __call__(self, progress: Progress) -> Progress:
        """Return the progress with a new fit, and with its `Round` in the history."""
        history = progress.history

        def recorded(progress: Progress) -> Progress:
            terms = sum(len(part.c) for part in progress.learner.components)
            record = Round(progress.solves, terms, float(progress.errors.max()))
            return replace(progress, history=(*history, record))

        progress = recorded(self._regressed(self.encoded(progress)))
        if progress.history[-1].error <= pace.goal(progress, self.options):
            return progress
        if progress.learner.gradients_mislead:
            progress = recorded(self._without_gradients(progress))
        return (
            recorded(self._after_trial(progress)) if self._doubts_logarithm(progress) else progress
        )
