"""Asking the model for solves: in pieces short enough to save, and minding those that fail."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ...chaos import TailMixture
from ...core.arrays import Array, BoolArray, State
from ...parallel import distribute
from .functions import Projected
from .replay import Replay
from .samples import Batch

LARGEST = 1e140  # squares must not overflow

_PIECE_SECONDS = 4.0
_NEGLIGIBLE_WEIGHT = 1e-3


def _attempt(method: Callable[[Array], Any], y: Array, derivatives: bool) -> State:
    """Return the results for the rows that can be solved, and which those are."""
    good = np.ones(len(y), bool)
    try:
        result = method(y)
    except ValueError as error:
        if not hasattr(error, "rows"):
            raise
        good[error.rows] = False
        if not good.any():
            return {"good": good}
        result = method(y[good])
    parts = (
        dict(zip(("values", "slopes"), result, strict=True)) if derivatives else {"values": result}
    )
    finite = np.all(
        [(np.abs(p) < LARGEST).reshape(len(p), -1).all(axis=1) for p in parts.values()], axis=0
    )
    good[good] = finite
    return {"good": good} | {name: part[finite] for name, part in parts.items()}


class Oracle:
    """`model` is the model itself, and `remote` its stand-in on the executor's workers."""

    def __init__(self, model: Any, remote: Any, executor: Any, replay: Replay, bar: Any) -> None:
        self._model, self._remote, self._executor = model, remote, executor
        self._replay, self._bar = replay, bar
        self._piece = 32
        self.has_gradients = model.value_and_jacobian is not None

    def _run(self, method: Callable[[Array], Any], y: Array, derivatives: bool) -> State:
        def next_piece(start: int) -> State:
            size = self._piece if len(y) - start >= self._piece + 8 else len(y) - start
            began = time.monotonic()
            part = _attempt(method, y[start : start + size], derivatives)
            pace = size * _PIECE_SECONDS / max(time.monotonic() - began, 1e-6)
            least = 8 if self._executor is None else 64
            self._piece = max(least, min(int(pace), 4 * self._piece, 2**16) // 8 * 8)
            return part

        parts, done = [], 0
        while done < len(y):
            parts.append(self._replay.step(partial(next_piece, done)))
            done += len(parts[-1]["good"])
            self._bar.update(len(parts[-1]["good"]))
        names = {name for part in parts for name in part}
        return {name: np.concatenate([p[name] for p in parts if name in p]) for name in names}

    def probe(self, y: Array, n_outputs: int) -> Array:
        """Return the values at y, with NaN where the model fails."""
        with np.errstate(all="ignore"):
            result = self._run(self._remote, y, False)
        values = np.full((len(y), n_outputs), np.nan)
        values[result["good"]] = result.get("values", np.nan)
        return values

    def batch(self, y: Array, proposal: TailMixture, jacobians: bool) -> Batch:
        """Solve at y, with the whole Jacobian if asked."""
        method = self._remote.value_and_jacobian if jacobians else self._remote
        return _checked(y, proposal, self._run(method, y, jacobians))

    def projected(
        self, y: Array, proposal: TailMixture, directions: Array, logs: BoolArray
    ) -> Batch:
        """Solve at y, with the Jacobian along these directions only."""
        with distribute(Projected(self._model, directions, logs), self._executor) as remote:
            result = self._run(remote.value_and_jacobian, y, True)
        return _checked(y, proposal, result | {"directions": directions})


def _checked(y: Array, proposal: TailMixture, result: State) -> Batch:
    """Leave out failures so far in the tails that they carry no weight; raise for any other."""
    good = result.pop("good")
    if not good.all():
        weights = np.where(good, 0.0, proposal.weights(y))
        if weights.max() > _NEGLIGIBLE_WEIGHT or not good.any():
            sample = np.array2string(y[weights.argmax()], precision=3, threshold=8)
            raise ValueError(
                f"the model failed, or gave NaN or over {LARGEST:g}, for {np.sum(~good)} of "
                f"{len(y)} samples, such as y = {sample}; it must be finite for Gaussian inputs, "
                "so check its definition, and that the log-variance and log-mean are "
                "not far too large."
            )
    return Batch(y[good], proposal=proposal, **result)
