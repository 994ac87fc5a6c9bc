"""Running a fit: on an executor, with a progress bar, and so that an interruption loses nothing."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from ..core.arrays import Array, State
from ..core.progress import progress_bar
from ..parallel import check_executor, distribute
from .finish import finish
from .fit.loop import Fit
from .fit.oracle import Oracle
from .fit.progress import Progress
from .fit.refit import Refit
from .fit.replay import Replay
from .fit.task import Options
from .report import Report
from .subject import Subject


class ConvergenceWarning(UserWarning):
    """A fit ended without reaching its tolerance."""


def warn_unless_converged(report: Report) -> None:
    """Warn the caller of the public function that calls this one."""
    if report.tol > 0 and not report.converged:
        warnings.warn(
            f"the fit stopped short of tol={report.tol:g}, as {report.reason}: its error is "
            f"{report.error:.2e}, and may be up to {report.error_interval[1]:.2e}. Raise "
            "max_solves or tol, or continue with Surrogate.grow.",
            ConvergenceWarning,
            stacklevel=3,
        )


def reproduces(subject: Subject, y: Array, values: Array) -> bool:
    """Return whether the model gives these values at y."""
    fresh = subject.model(y)
    return fresh.shape == values.shape and np.allclose(
        fresh, values, 1e-9, 1e-12 * np.abs(values).max(), True
    )


def continues(subject: Subject, record: State) -> bool:
    """Return whether the model gives the first value of a stored fit."""
    first = record["progress"]["learner"]["batches"]["batch0"]
    return reproduces(subject, first["y"][:1], first["values"][:1])


def run(
    subject: Subject,
    options: Options,
    record: State | None,
    executor: Any,
    progress: bool | None,
    replay: Replay,
) -> dict[str, Any]:
    """Fit, continuing from `record` if there is one, and return the `Surrogate`'s arguments."""
    check_executor(executor)
    start = None if record is None else Progress.from_state(record["progress"])
    total = (
        None
        if options.tol > 0
        else options.max_solves + options.test_solves - (start.solves if start else 0)
    )
    with (
        distribute(subject.model, executor) as remote,
        progress_bar(progress, total, "fit", " solves") as bar,
    ):
        oracle = Oracle(subject.model, remote, executor, replay, bar)
        refit = Refit(options, subject.hints(options.terms), subject.round_off, replay, oracle)
        fit = Fit(refit, oracle, subject.outputs)
        try:
            outcome = fit.run(start, subject.n_outputs)
        finally:
            replay.save()
        bar.set_postfix_str("compiling the network", refresh=False)
        return finish(outcome, subject, options)
