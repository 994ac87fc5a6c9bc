"""The finite-element map from the modes' weights to the observables, and its derivatives."""

from .equation import Diffusion
from .errors import SolveError
from .observables import Average, Field, Functional, Observable, Outflow, PointValues
from .response import Evaluation, ResponseMap

__all__ = [
    "Average",
    "Diffusion",
    "Evaluation",
    "Field",
    "Functional",
    "Observable",
    "Outflow",
    "PointValues",
    "ResponseMap",
    "SolveError",
]
