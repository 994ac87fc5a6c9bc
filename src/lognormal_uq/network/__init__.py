"""Networks as in eq. 1.1: the paper's blocks, and a compiler from a chaos to a small network."""

from .compiler import compile_layers
from .errors import AccuracyError, check_activation
from .layers import Layers

__all__ = ["AccuracyError", "Layers", "check_activation", "compile_layers"]
