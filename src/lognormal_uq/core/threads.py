"""Threads over kernels that release the GIL.

Plain Python threads, unlike numba's parallel layers, survive a fork and calls from several threads.
"""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

from .arrays import count

T = TypeVar("T")
R = TypeVar("R")

_limit: ContextVar[int | None] = ContextVar("thread_limit", default=None)


def thread_count() -> int:
    """Return how many threads a call may use: see `threads`."""
    if (limit := _limit.get()) is not None:
        return limit
    for name in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS"):
        if (value := os.environ.get(name, "")).isdigit() and int(value) > 0:
            return int(value)
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


@contextmanager
def threads(n: int) -> Iterator[None]:
    """Use n threads for this library's kernels inside the block.

    The default is NUMBA_NUM_THREADS, else OMP_NUM_THREADS, else every core that the process may
    run on.
    """
    token = _limit.set(count(n, "n"))
    try:
        yield
    finally:
        _limit.reset(token)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool a process: a forked child inherits none of its parent's threads."""
    return ThreadPoolExecutor(max_workers=1024, thread_name_prefix="lognormal_uq")


def thread_map(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Return [function(item) for item in items], each thread taking the next free item."""
    n_threads = min(thread_count(), len(items)) if len(items) > 1 else 1
    if n_threads == 1:
        return [function(item) for item in items]
    results: dict[int, R] = {}
    queue, lock, failed = iter(range(len(items))), threading.Lock(), threading.Event()

    def work() -> None:
        try:
            with threads(1):
                while not failed.is_set():
                    with lock:
                        i = next(queue, None)
                    if i is None:
                        return
                    results[i] = function(items[i])
        except BaseException:
            failed.set()
            raise

    futures = [_pool(os.getpid()).submit(work) for _ in range(n_threads - 1)]
    try:
        work()
    finally:
        wait(futures)
    for future in futures:
        future.result()
    return [results[i] for i in range(len(items))]


def spans(n: int, size: int) -> list[slice]:
    """Cut range(n) into consecutive slices of `size` items; the last may be shorter."""
    return [slice(start, min(start + size, n)) for start in range(0, n, size)]
