"""Gaussian random fields for log a, as sums of modes."""

from .boreholes import Boreholes
from .covariances import Exponential, Gaussian, Matern
from .expansion import karhunen_loeve
from .modes import KLModes

__all__ = ["Boreholes", "Exponential", "Gaussian", "KLModes", "Matern", "karhunen_loeve"]
