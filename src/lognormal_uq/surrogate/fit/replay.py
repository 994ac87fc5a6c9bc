"""Resuming: a fit is deterministic, so it is run again with its costly steps read from a log."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator

from ...core.arrays import State
from ...storage import Journal

SAVE_SECONDS = 5.0


class Replay:
    """Hands back the steps that a journal holds, then computes further ones and saves them."""

    def __init__(self, journal: Journal | None = None) -> None:
        self._journal = journal
        self._saved = self._steps(journal) if journal is not None else iter(())
        self._pending: list[State] = []
        self._due = time.monotonic() + 1.0

    @staticmethod
    def _steps(journal: Journal) -> Iterator[State]:
        for part in journal.parts():
            yield from (part[f"step{i}"] for i in range(len(part)))

    def step(self, compute: Callable[[], State]) -> State:
        """Return the next step's result."""
        if (state := next(self._saved, None)) is not None:
            return state
        state = compute()
        if self._journal is not None:
            self._pending.append(state)
            if time.monotonic() > self._due:
                self.save()
        return state

    def save(self) -> None:
        """Write the steps that are not yet on disk."""
        pending, self._pending = self._pending, []
        if self._journal is not None and pending:
            self._journal.append({f"step{i}": state for i, state in enumerate(pending)})
        self._due = time.monotonic() + SAVE_SECONDS
