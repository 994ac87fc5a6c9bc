"""Evaluating a model elsewhere: on an executor's workers, or behind a UM-Bridge server."""

from .bridge import UMBridgeFunction, is_umbridge
from .distributed_model import distribute
from .workers import Workers, check_executor, workers

__all__ = ["UMBridgeFunction", "Workers", "check_executor", "distribute", "is_umbridge", "workers"]
