"""One writer for each file."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

StrPath = str | os.PathLike[str]

_held: set[tuple[int, int, Path]] = set()


@contextmanager
def exclusive(path: StrPath) -> Iterator[None]:
    """Be the only writer of `path` inside the block, or raise at once. A thread may nest blocks.

    The operating system holds the lock, so it ends with the process, however that ends.
    """
    import filelock

    target = Path(path).resolve()
    if target.is_dir():
        raise ValueError(f"{path} is a folder; give the name of a file.")
    owner = (os.getpid(), threading.get_ident(), target)
    if owner in _held:
        yield
        return
    lock = filelock.FileLock(target.with_name(f".{target.name}.lock"))
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise ValueError(
            f"{path} is being written by another process or thread; "
            "wait for that writer to end, or choose another path."
        ) from None
    try:
        _held.add(owner)
        yield
    finally:
        _held.discard(owner)
        with suppress(OSError):  # Windows cannot remove an open file; filelock does so on release
            os.unlink(lock.lock_file)
        lock.release()
