"""What error to aim for, how many solves to ask for next, and when to give up."""

from __future__ import annotations

import numpy as np

from .progress import Progress
from .task import Options

ROUND_OFF = 3e-14
_LONG = 4000
FIT_MARGIN, PRUNING_MARGIN = 0.68, 0.8  # the error of pruning is measured more sharply


def within(options: Options, margin: float) -> float:
    """Return this share of tol, less what few held-out solves cannot resolve."""
    return margin * options.tol / (1 + 16 / max(options.test_solves, 8))


def is_last_check(progress: Progress, options: Options) -> bool:
    """Return whether a failed check would leave no solves to go on with."""
    return options.max_solves - progress.solves <= options.test_solves


def goal(progress: Progress, options: Options) -> float:
    """Return the error to fit to: as much lower as a part of a failed check's cost would buy."""
    cost = progress.solves * (1 + len(progress.learner.encoding.basis)) / 2
    rate = 2.0 if progress.rate is None else np.clip(progress.rate, 0.5, 4)
    share = max(float((1 + 0.5 * options.test_solves / cost) ** -rate), 0.45)
    if is_last_check(progress, options):
        share = 0.6
    return share * within(options, FIT_MARGIN) / progress.caution


def next_size(progress: Progress, options: Options) -> int:
    """Return a batch that should about reach the goal.

    It at most doubles the samples, or quadruples them once the rate of convergence is known.
    """
    used = sum(len(batch.y) for batch in progress.learner.batches if batch.slopes.size)
    used, factor = used or progress.solves, 2.0
    if options.tol > 0:
        gap = progress.history[-1].error / goal(progress, options)
        factor = float(np.clip(min(gap, 2) ** 1.5, 1.25, 2))
        if gap > 2 and progress.rate is not None:
            factor = float(np.clip(gap ** (1 / max(progress.rate, 1)), 2, 4))
    n = -(-int((factor - 1) * used) // 16) * 16
    left = options.max_solves - progress.solves
    return left if n > left - n // 2 else n


def is_stalled(progress: Progress) -> bool:
    """Return whether eight times more solves have hardly lowered the error."""
    history = progress.history
    before = [old.error for old in history if 128 <= old.solves <= history[-1].solves / 8]
    return bool(before) and min(new.error for new in history[-2:]) > 0.8 * min(before)


def _is_hopeless(progress: Progress, options: Options) -> bool:
    """Return whether tol is beyond max_solves even if the error falls much faster than it has.

    Only a long fit asks: the regression's cost grows with the solves times the terms.
    """
    if progress.solves < _LONG or progress.rate is None:
        return False
    gain = (options.max_solves / progress.solves) ** (np.clip(progress.rate, 0.5, 10) + 0.5)
    return progress.history[-1].error > 2 * gain * options.tol


def obstacle(progress: Progress, options: Options) -> str:
    """Return why more solves are not possible or would not help, or nothing."""
    if progress.solves >= options.max_solves:
        return f"max_solves={options.max_solves:,} is spent"
    if options.tol == 0:
        return ""
    if progress.solves >= 1024 and progress.history[-1].error < 100 * ROUND_OFF:
        return "the error is near the level of round-off"
    if is_stalled(progress):
        return "eight times more solves hardly lowered the error"
    if _is_hopeless(progress, options):
        return f"the error falls too slowly to get there within max_solves={options.max_solves:,}"
    return ""
