"""Errors that several stages raise."""

from __future__ import annotations

import math


class AccuracyError(ValueError):
    """An accuracy that floating point cannot deliver; `attainable` is one that it can."""

    def __init__(self, message: str, attainable: float = math.inf) -> None:
        super().__init__(message)
        self.attainable = attainable
