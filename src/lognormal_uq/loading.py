"""Opening any of this library's files."""

from __future__ import annotations

from typing import Any

from .storage import StrPath, kind_of


def load(path: StrPath) -> Any:
    """Return the `Surrogate`, `Dataset` or `Posterior` that the file holds. No code is executed."""
    match kind_of(path):
        case "surrogate":
            from .surrogate import Surrogate

            return Surrogate.load(path)
        case "dataset":
            from .datasets import Dataset

            return Dataset(path)
        case "posterior":
            from .inversion import Posterior

            return Posterior.load(path)
        case kind:
            raise ValueError(f"{path} holds a {kind}, not a surrogate, a dataset or a posterior.")
