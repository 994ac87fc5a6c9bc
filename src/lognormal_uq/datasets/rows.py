"""Filling in a laid-out file, so that its counter never runs ahead of the disk."""

from __future__ import annotations

import os
import time
from concurrent.futures import Future, ThreadPoolExecutor
from io import FileIO
from pathlib import Path

import numpy as np

from ..core.arrays import Array

_SAVE_SECONDS = 0.25


def _write(stream: FileIO, offset: int, values: np.ndarray) -> None:
    stream.seek(offset)
    rest = values.reshape(-1).data.cast("B")
    while rest:
        rest = rest[stream.write(rest) :]


class RowWriter:
    """Appends batches from row `n_written` on. Another thread waits for the disk meanwhile.

    `offsets` says where in the file each variable, and the counter "n_written", begins.
    """

    def __init__(self, path: Path, offsets: dict[str, int], n_written: int) -> None:
        self._path, self._offsets, self._n_written = path, offsets, n_written
        self._stream, self._saver = FileIO(path, "r+"), ThreadPoolExecutor(1)
        self._saving: Future[None] = self._saver.submit(lambda: None)
        self._due = time.monotonic() + _SAVE_SECONDS

    def _save(self, n_rows: int) -> None:
        os.fsync(self._stream.fileno())
        with FileIO(self._path, "r+") as stream:
            _write(stream, self._offsets["n_written"], np.array(n_rows, "<i8"))

    def append(self, rows: dict[str, Array]) -> None:
        """Write the next rows of every variable."""
        for name, values in rows.items():
            offset = self._offsets[name] + self._n_written * values[0].nbytes
            _write(self._stream, offset, np.ascontiguousarray(values, "<f8"))
        self._n_written += len(rows["y"])
        late = time.monotonic() - self._due
        if late > 0 and (self._saving.done() or late > 10):
            self._saving.result()
            self._saving = self._saver.submit(self._save, self._n_written)
            self._due = time.monotonic() + _SAVE_SECONDS

    def close(self) -> None:
        """Save every batch that was wholly written."""
        with self._stream, self._saver:
            self._saving.result()
            self._save(self._n_written)
            os.fsync(self._stream.fileno())
