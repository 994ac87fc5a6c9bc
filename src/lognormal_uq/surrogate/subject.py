"""The thing that is fitted: a finite-element map or a plain function, and what is known of it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..chaos.regression import Hints
from ..chaos.terms import Terms
from ..core.arrays import Array
from ..core.streams import generator
from .fit.functions import Function
from .fit.task import Outputs

_OVERLAP_CELLS = 2048


@dataclass(frozen=True, eq=False)
class Subject:
    """`model` is a `ResponseMap`, a `Function`, or None where only samples are given."""

    model: Any
    b: Array
    names: list[str] | None = None
    groups: Any = None

    @property
    def is_pde(self) -> bool:
        """Whether the model is a `ResponseMap`."""
        return self.model is not None and not isinstance(self.model, Function)

    @property
    def n_outputs(self) -> int | None:
        """The number of outputs, if it is known before the first solve."""
        return self.model.n_outputs if self.is_pde else None

    def outputs(self, n: int) -> Outputs:
        """Describe the n outputs."""
        model = self.model
        if self.is_pde:
            return Outputs.of(n, self.names or model.names, model.groups, model.signs)
        return Outputs.of(n, self.names, self.groups, np.zeros(n))

    def round_off(self, values: Array) -> Array:
        """Return the size of the round-off in each output."""
        if self.is_pde:
            return self.model.round_off(values)
        return 8 * np.finfo(float).eps * np.abs(values).max(axis=0)

    def hints(self, fixed: Terms | None, plain: bool = False) -> Hints:
        """Return what guides the regression."""
        b = np.maximum(self.b / (self.b.max() or 1.0), 1e-12)
        if not self.is_pde:
            return Hints(b, np.empty((len(b), 0)), fixed, plain)
        psi = self.model.kl_modes.psi
        n = min(psi.shape[1], _OVERLAP_CELLS)
        # One cell from each run of neighbours: even, and not in step with a regular mesh.
        cells = (np.arange(n) + generator(0, "cells").random(n)) * psi.shape[1] / n
        return Hints(b, psi[:, cells.astype(int)], fixed, plain)
