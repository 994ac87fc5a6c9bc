"""Adaptive sparse regression of one scalar function on Hermite polynomials."""

from .component import Component, Hints, absorb, refine, start
from .design import Points, to_lanes
from .overlap import Overlap

__all__ = ["Component", "Hints", "Overlap", "Points", "absorb", "refine", "start", "to_lanes"]
