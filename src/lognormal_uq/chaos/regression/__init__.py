"""Adaptive sparse regression of one scalar function on Hermite polynomials."""

from .component import Component, Effort, Hints, absorb, refine, start
from .design import Points, to_lanes

__all__ = ["Component", "Effort", "Hints", "Points", "absorb", "refine", "start", "to_lanes"]
