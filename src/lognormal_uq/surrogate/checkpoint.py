"""A fit that ends in a file, and picks up from whatever an earlier call left at that path."""

from __future__ import annotations

import os
from typing import Any

from .. import __version__
from ..core.arrays import State
from ..core.streams import gaussian_rows
from ..storage import Journal, exclusive, fingerprint
from ..storage.locks import StrPath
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


def fit_with_checkpoint(
    subject: Subject, options: Options, path: StrPath, executor: Any, progress: bool | None
) -> Surrogate:
    """Resume an unfinished fit; return a finished one, or grow it if more is asked."""
    problem = _problem(subject.b, options.state(), subject.model.state() if subject.is_pde else None)
    with exclusive(path):
        record, finished = None, False
        if os.path.exists(path):
            stored = Surrogate.load(path)
            record = stored.record
            if problem != _problem(record["b"], record["options"], stored.state().get("model")) or not (
                subject.is_pde or continues(subject, record)
            ):
                raise _refusal(path)
            finished = fingerprint(record["options"]) == fingerprint(options.state())
        journal = Journal(path, fingerprint({"problem": problem, "options": options.state(), "version": __version__}))
        if finished:
            journal.discard()
            return stored.with_model(subject.model)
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
        return surrogate
