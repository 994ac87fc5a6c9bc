"""Refusing work that cannot fit in memory."""

from __future__ import annotations

import psutil


class TooLargeError(MemoryError, ValueError):
    """A request that needs more memory than the machine has free."""


def available_bytes() -> int:
    """Return the memory that can be used without swapping."""
    return int(psutil.virtual_memory().available)


def require_memory(n_bytes: float, what: str, remedy: str) -> None:
    """Raise at once, with the estimate, if `what` needs more memory than is free."""
    if n_bytes > 2**27 and n_bytes > (free := available_bytes()):
        raise TooLargeError(
            f"{what} needs about {n_bytes / 1e9:,.1f} GB of memory, "
            f"but {free / 1e9:,.1f} GB are free; {remedy}."
        )
