"""A fit that ends in a file, and picks up from whatever an earlier call left at that path."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any

from .. import __version__
from ..core.arrays import State
from ..core.streams import gaussian_rows
from ..storage import Journal, exclusive, fingerprint
from ..storage.locks import StrPath
from .fit.loop import SUPPORTED
from .fit.replay import Replay
from .fit.task import Options
from .job import continues, reproduces, run
from .subject import Subject
from .surrogate import Surrogate

_EFFORT = ("tol", "max_solves", "test_solves", "activation")


def _problem(b: Any, options: State, model: State | None) -> str:
    """Return a digest of all that a fit cannot change as it grows."""
    fixed = {name: value for name, value in options.items() if name not in _EFFORT}
    return fingerprint({"b": b, "options": fixed, "model": model or {}})


def _refusal(path: StrPath) -> ValueError:
    return ValueError(
        f"{path} belongs to another problem, seed, transform or index set, and is left as it is; "
        "choose another checkpoint path, or delete it."
    )


def _stored(subject: Subject, problem: str, path: StrPath) -> Surrogate | None:
    """Return the finished fit at the path, if there is one."""
    if not os.path.exists(path):
        return None
    stored = Surrogate.load(path)
    record = stored.record
    same = problem == _problem(record["b"], record["options"], stored.state().get("model"))
    if not (same and (subject.is_pde or continues(subject, record))):
        raise _refusal(path)
    return stored


def _no_less(options: Options, stored: Surrogate) -> Options:
    """Return the options, with the stored effort if they ask for no more than was reached."""
    report, old = stored.report, Options.from_state(stored.record["options"])
    if report.error_interval[1] <= options.tol or report.solves >= options.max_solves:
        return replace(options, tol=old.tol, max_solves=old.max_solves)
    return options


def _verdict(surrogate: Surrogate, tol: float) -> Surrogate:
    """Judge a fit that was made for another tolerance by this one."""
    report = surrogate.report
    converged = report.error_interval[1] <= tol
    if converged != report.converged:
        report = replace(report, reason=SUPPORTED if converged else "max_solves is spent")
    surrogate.report = replace(report, tol=tol, converged=converged)
    return surrogate


def fit_with_checkpoint(
    subject: Subject, options: Options, path: StrPath, executor: Any, progress: bool | None
) -> Surrogate:
    """Resume an unfinished fit; return a finished one, or grow it if more is asked."""
    model = subject.model.state() if subject.is_pde else None
    problem, asked = _problem(subject.b, options.state(), model), options.tol
    with exclusive(path):
        record = None
        if (stored := _stored(subject, problem, path)) is not None:
            record, options = stored.record, _no_less(options, stored)
        identity = {"problem": problem, "options": options.state(), "version": __version__}
        journal = Journal(path, fingerprint(identity))
        if stored is not None and fingerprint(stored.record["options"]) == fingerprint(
            options.state()
        ):
            journal.discard()
            return _verdict(stored.with_model(subject.model), asked)
        replay = Replay(journal)
        if not subject.is_pde:  # a function has no fingerprint but its values
            y = gaussian_rows(0, "identity", 0, 1, len(subject.b))
            resumed = len(journal) > 0
            values = replay.step(lambda: {"values": subject.model(y)})["values"]
            if resumed and not reproduces(subject, y, values):
                raise _refusal(f"the unfinished {path}")
        surrogate = Surrogate(**run(subject, options, record, executor, progress, replay))
        surrogate.save(path)
        journal.discard()
        return _verdict(surrogate, asked)
