"""Running tasks that share one model on a `concurrent.futures` executor or a Dask client."""

from __future__ import annotations

import itertools
import os
import tempfile
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from ..core.blas import serial_blas
from . import resident

Task = Callable[[Any, Any], Any]


def _is_dask(executor: Any) -> bool:
    return hasattr(executor, "register_plugin")


def check_executor(executor: Any) -> None:
    """Refuse anything but None, a `concurrent.futures` executor or a Dask client."""
    if executor is not None and (isinstance(executor, type) or not hasattr(executor, "submit")):
        raise ValueError(
            f"executor={executor!r:.60} cannot run tasks; pass a concurrent.futures executor, "
            "a distributed.Client or None."
        )


class Workers:
    """An executor whose workers hold `model`. Made by `workers`."""

    def __init__(self, model: Any, executor: Any, cleanup: ExitStack) -> None:
        self._model, self._executor, self._broken = model, executor, False
        self._source: Path | None = None
        if isinstance(executor, ThreadPoolExecutor):
            return
        import cloudpickle

        self._payload = cloudpickle.dumps(model)
        self._key = resident.digest(self._payload)
        if _is_dask(executor):
            from .dask_plugin import ModelPlugin

            name = f"lognormal-uq-{uuid.uuid4().hex}"
            executor.register_plugin(ModelPlugin(self._key, self._payload), name=name)
            cleanup.callback(executor.unregister_worker_plugin, name)
        else:  # an executor cannot address its workers, but those on this machine can read a file
            folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="lognormal-uq-"))
            self._source = Path(folder) / "model"
            self._source.write_bytes(self._payload)

    def _slots(self) -> int:
        """How many tasks can run at once just now."""
        if _is_dask(self._executor):
            return max(1, sum(self._executor.nthreads().values()))
        return getattr(self._executor, "_max_workers", None) or os.cpu_count() or 1

    def _submit(self, task: Task, item: Any, source: bytes | Path | None) -> Any:
        options = {"pure": False} if _is_dask(self._executor) else {}
        try:
            if isinstance(self._executor, ThreadPoolExecutor):
                return self._executor.submit(resident.run, task, self._model, item)
            return self._executor.submit(
                resident.run_resident, task, self._key, source, item, **options
            )
        except BrokenExecutor as error:
            failed: Future[Any] = Future()
            failed.set_exception(error)
            return failed

    def _resend(self, task: Task, pending: deque[tuple[Any, Any]]) -> None:
        """Submit again the tasks whose worker lacked the model, with one copy for each worker."""
        copies = self._slots()
        for i, (item, future) in enumerate(list(pending)):
            if isinstance(future.exception(), resident.ModelMissingError):
                pending[i] = item, self._submit(task, item, self._payload if copies > 0 else None)
                copies -= 1

    def _next_result(self, task: Task, pending: deque[tuple[Any, Any]]) -> Any:
        while isinstance(pending[0][1].exception(), resident.ModelMissingError):
            self._resend(task, pending)
        item, future = pending.popleft()
        try:
            return future.result()
        except BrokenExecutor:
            if not self._broken:
                self._broken = True
                warnings.warn(
                    "A worker died and its executor accepts no more tasks; "
                    "the remaining batches run in this process.",
                    RuntimeWarning,
                    stacklevel=2,
                )
            with serial_blas():
                return task(self._model, item)

    def map(self, task: Task, items: Iterable[Any]) -> Generator[Any, None, None]:
        """Yield task(model, item) for each item, in order, with a few tasks a worker in flight.

        Close the iterator to cancel what is left.
        """
        pending: deque[tuple[Any, Any]] = deque()
        items = iter(items)
        try:
            while True:
                slots = self._slots()  # a cluster may grow or shrink
                for _ in range(max(slots, 8)):
                    for item in itertools.islice(items, max(0, 3 * slots - len(pending))):
                        pending.append((item, self._submit(task, item, self._source)))
                    if not pending:
                        return
                    yield self._next_result(task, pending)
        finally:
            for _, future in pending:
                future.cancel()


@contextmanager
def workers(model: Any, executor: Any) -> Iterator[Workers]:
    """Yield `Workers` that each receive `model` once. The executor stays open afterwards."""
    check_executor(executor)
    with ExitStack() as cleanup:
        yield Workers(model, executor, cleanup)
