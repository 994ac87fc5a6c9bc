"""Solvers and surrogates as UM-Bridge models, for codes in other languages."""

from .model import UMBridgeModel
from .server import Server, serve

__all__ = ["Server", "UMBridgeModel", "serve"]
