"""Progress bars."""

from __future__ import annotations

from typing import Any

from tqdm.auto import tqdm


def progress_bar(progress: bool | None, total: int | None, label: str, unit: str) -> Any:
    """Return a tqdm bar on standard error.

    True always shows it and False never. None shows it once the work has taken two seconds.
    """
    delay = 2.0 if progress is None else 0.0
    return tqdm(
        total=total, desc=label, unit=unit, disable=progress is False, delay=delay, leave=False
    )
