"""What a dataset's rows are, as a function of their numbers."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.memory import available_bytes
from ..core.streams import gaussian_rows
from ..core.threads import thread_count
from ..stored_model import source_of

_BATCH_WORK = 2**22  # cells times samples: about a tenth of a second on a 2-D mesh
_SOLVER_BYTES = 8192  # a generous bound on what one thread's solves take for each cell
_BATCH_NUMBERS = 2**20
_LEAST_BATCHES = 32  # of a short dataset, so that the threads end together


def _gaussians(seed: int, purpose: str, batch: slice, dim: int) -> Array:
    """Return these rows of a stream. Short rows are drawn side by side, as seeding is slow."""
    k = max(1, 256 // dim)
    first = batch.start // k
    rows = gaussian_rows(seed, purpose, first, -(-batch.stop // k), k * dim).reshape(-1, dim)
    return rows[batch.start - first * k : batch.stop - first * k]


@dataclass(frozen=True, eq=False)
class Recipe:
    """Everything that decides the rows. `noise` is None, standard deviations or a covariance."""

    model: Any
    n_samples: int
    seed: int
    jacobians: bool
    fields: bool
    noise: Array | None

    @property
    def solver(self) -> Any:
        """The `ResponseMap` that the model is or was fitted to, if there is one."""
        solver = self.model if source_of(self.model) == "solver" else self.model.model
        return solver if source_of(solver) == "solver" else None

    @cached_property
    def dimensions(self) -> dict[str, dict[str, int]]:
        """For each variable, the names and lengths of its axes after the first."""
        modes, outputs = {"mode": self.model.n_modes}, {"output": self.model.n_outputs}
        variables = {"y": modes, "observations": outputs}
        if self.noise is not None:
            variables["noisy_observations"] = outputs
        if self.jacobians:
            variables["jacobians"] = outputs | modes
        if self.fields:
            variables["log_coefficient"] = {"cell": self.solver.kl_modes.psi.shape[1]}
            variables["solution"] = {"node": len(self.solver.nodes)}
        return variables

    @property
    def row_size(self) -> int:
        """The numbers that one sample adds to the file."""
        return sum(int(np.prod(list(axes.values()))) for axes in self.dimensions.values())

    @property
    def _cells(self) -> int:
        """The cells of the mesh, if the rows need solves, and else 0."""
        solves = self.fields or source_of(self.model) == "solver"
        return self.solver.kl_modes.psi.shape[1] if solves else 0

    @property
    def batch_size(self) -> int:
        """The samples in a batch, in whole SIMD groups.

        It follows from the recipe alone: matrix products round differently in batches of other
        sizes, and neither the workers nor an interruption may change a bit of the result.
        """
        size = _BATCH_NUMBERS // self.row_size
        if self._cells:
            adjoints = self.model.n_outputs * (self.jacobians and self.solver is self.model)
            work = self._cells * (1 + adjoints // 16)
            size = min(size, max(_BATCH_WORK // work, min(64, 4 * _BATCH_WORK // work)))
            size = min(size, max(self.n_samples // _LEAST_BATCHES, _BATCH_WORK // (4 * work), 16))
        return max(8, size // 8 * 8)

    @property
    def n_threads(self) -> int:
        """How many batches this machine can work on at once."""
        return max(1, min(thread_count(), available_bytes() // (_SOLVER_BYTES * self._cells + 1)))

    @cached_property
    def _noise_root(self) -> Array:
        noise = np.asarray(self.noise)
        return noise if noise.ndim == 1 else np.linalg.cholesky(noise).T

    def _responses(self, y: Array) -> dict[str, Array]:
        if source_of(self.model) == "solver":
            results = self.model.evaluate(y, self.jacobians, self.fields)
        else:
            pair = self.model.value_and_jacobian(y) if self.jacobians else (self.model(y), None)
            results = (*pair, self.solver.solution(y) if self.fields else None)
        named = zip(("observations", "jacobians", "solution"), results, strict=True)
        return {name: values for name, values in named if values is not None}

    def rows(self, batch: slice) -> dict[str, Array]:
        """Return every variable for the samples numbered `batch`."""
        y = _gaussians(self.seed, "dataset", batch, self.model.n_modes)
        try:
            rows = {"y": y, **self._responses(y)}
        except ValueError as error:
            if not hasattr(error, "rows"):
                raise
            raise ValueError(
                f"The solver failed on sample {batch.start + error.rows[0]} of the dataset. "
                f"In the batch that starts at sample {batch.start}: {error}"
            ) from error
        if self.fields:
            rows["log_coefficient"] = self.solver.kl_modes.log_coefficient(y)
        if self.noise is not None:
            z = _gaussians(self.seed, "noise", batch, self.model.n_outputs)
            noise = z * self._noise_root if self.noise.ndim == 1 else z @ self._noise_root
            rows["noisy_observations"] = rows["observations"] + noise
        return rows
