"""Writing a result so that a failure leaves the earlier one in place."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..storage import StrPath, exclusive, publish


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Yield a path beside `path` to write to, which takes its place if the block succeeds."""
    if Path(path).exists() and not (Path(path).is_file() or Path(path).is_dir()):
        yield Path(path)  # a pipe or device cannot be replaced
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name}.writing")
    with exclusive(path):
        draft.unlink(missing_ok=True)
        try:
            yield draft
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
            publish(draft, target)
        finally:
            draft.unlink(missing_ok=True)
