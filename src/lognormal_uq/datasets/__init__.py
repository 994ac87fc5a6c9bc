"""Samples of a solver or surrogate in self-describing HDF5 files."""

from .dataset import Dataset
from .writer import write_dataset

__all__ = ["Dataset", "write_dataset"]
