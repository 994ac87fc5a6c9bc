"""Progress bars."""

from __future__ import annotations

import sys
from typing import Any

from tqdm.auto import tqdm


def progress_bar(progress: bool | None, total: int | None, label: str, unit: str) -> Any:
    """Return a tqdm bar on standard error.

    True always shows it and False never. None shows it once the work has taken two seconds.
    """
    return tqdm(
        total=total,
        desc=label,
        unit=unit,
        disable=progress is False,
        delay=2.0 if progress is None else 0.0,
        mininterval=0.1 if progress or sys.stderr.isatty() else 5.0,  # spare a log file
        leave=False,
    )
