"""Sending a model to every Dask worker, including those that join or restart later."""

from __future__ import annotations

from typing import Any

from distributed import WorkerPlugin

from . import resident


class ModelPlugin(WorkerPlugin):
    """The scheduler keeps this and hands it to each worker once."""

    def __init__(self, key: str, payload: bytes) -> None:
        self.key, self.payload = key, payload

    def setup(self, worker: Any) -> None:
        resident.receive(self.key, self.payload)

    def teardown(self, worker: Any) -> None:
        resident.forget(self.key)
