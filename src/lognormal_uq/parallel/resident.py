"""What runs on a worker: it keeps the models that it has been sent, known by their digest."""

from __future__ import annotations

import hashlib
import pickle
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..core.blas import serial_blas
from ..core.threads import threads

_KEPT = 2
_models: dict[str, Any] = {}
_lock = threading.Lock()


class ModelMissingError(LookupError):
    """The worker does not hold the model, so the task must come again with it."""


def digest(payload: bytes) -> str:
    """Return the name under which workers keep this pickled model."""
    return hashlib.sha256(payload).hexdigest()


def receive(key: str, source: bytes | Path | None) -> Any:
    """Return the model named `key`, unpickling it from `source` if this process lacks it."""
    with _lock:
        if key not in _models:
            if isinstance(source, Path):
                source = source.read_bytes() if source.is_file() else None
            if source is None or digest(source) != key:
                raise ModelMissingError(key)
            _models[key] = pickle.loads(source)
            if len(_models) > _KEPT:
                del _models[next(iter(_models))]
        return _models[key]


def forget(key: str) -> None:
    """Free the model named `key`."""
    with _lock:
        _models.pop(key, None)


def run(function: Callable[[Any, Any], Any], model: Any, item: Any) -> Any:
    """Return function(model, item), on one core: the executor decides how many tasks run."""
    with threads(1), serial_blas():
        return function(model, item)


def run_resident(
    function: Callable[[Any, Any], Any], key: str, source: bytes | Path | None, item: Any
) -> Any:
    """`run` with the model named `key`."""
    return run(function, receive(key, source), item)
