"""How kernels are compiled."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numba

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile `function` on first call, without the GIL, and cache it on disk where possible."""
    try:
        return numba.njit(cache=True, **_OPTIONS, **options)(function)
    except RuntimeError:  # numba found no writable folder, in the package or in the user's home
        return numba.njit(**_OPTIONS, **options)(function)


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a small helper that only kernels call, to be inlined into them by LLVM."""
    options: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True}
    return numba.njit(**options, **_OPTIONS)(function)
