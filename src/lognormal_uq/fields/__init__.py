"""Gaussian random fields for log a, as sums of modes."""

from .modes import KLModes

__all__ = ["KLModes"]
