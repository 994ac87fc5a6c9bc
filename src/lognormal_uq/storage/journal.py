"""The saved parts of unfinished work."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from ..core.arrays import State
from .files import create, open_checked, partial_path
from .locks import StrPath
from .state import read_state, write_state

_KIND = "part of an unfinished fit"


class OtherWorkError(ValueError):
    """A path's unfinished work belongs to another problem."""


class Journal:
    """Numbered states, each wholly saved or not at all, in the folder `<path>.partial`.

    `path` is the file that the work will end in; hold `exclusive(path)` while using its journal.
    `identity` names the problem, such as a `fingerprint`: another problem's parts are refused.
    """

    def __init__(self, path: StrPath, identity: str) -> None:
        self._folder, self._identity, self._length = partial_path(path), identity, 0
        while self._part(self._length).exists():
            self._length += 1
        foreign = self._folder.is_file()
        if self._length:
            with open_checked(self._part(0), _KIND) as file:
                foreign = file.attrs["identity"] != identity
        if foreign:
            raise OtherWorkError(
                f"{self._folder} holds unfinished work on another problem, or with other settings; "
                "repeat the call that began it, choose another path, or delete it."
            )

    def _part(self, number: int) -> Path:
        return self._folder / f"{number:06d}.h5"

    def __len__(self) -> int:
        return self._length

    def append(self, state: State) -> None:
        """Save the next part."""
        with create(self._part(self._length), _KIND) as file:
            file.attrs["identity"] = self._identity
            write_state(file.create_group("state", track_order=True), state)
        self._length += 1

    def parts(self) -> Iterator[State]:
        """Yield the parts saved so far, in order, reading one at a time."""
        for number in range(self._length):
            with open_checked(self._part(number), _KIND) as file:
                state = read_state(file["state"])
            yield state

    def discard(self) -> None:
        """Delete the parts, last first, so that an interruption leaves a valid journal."""
        for leftover in self._folder.glob(".*.h5.*"):
            leftover.unlink()
        while self._length:
            self._length -= 1
            self._part(self._length).unlink()
        if self._folder.is_dir() and not any(self._folder.iterdir()):
            self._folder.rmdir()
