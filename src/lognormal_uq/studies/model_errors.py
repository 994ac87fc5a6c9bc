"""The two errors that a surrogate's own figure leaves out: the mesh's, and the modes cut off."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.arrays import Array, count
from ..core.memory import require_memory
from ..core.progress import progress_bar
from ..core.streams import gaussian_rows
from ..core.threads import spans
from ..fem import Field, PointValues, ResponseMap
from ..fields.expansion import expand
from ..fields.transfer import refined_modes
from ..meshes import cell_sizes
from ..meshes.refine import refine_mesh
from ..plots.style import model_of
from .summary import group_names


@dataclass(frozen=True, eq=False)
class ModelError:
    """The model against a better one, as sqrt(E |G - G_better|^2 / Var G), like a fit's error.

    The arrays have one entry for each output; a field counts as one, and a constant output has 0.
    """

    source: str
    """What the error comes from: "mesh" or "mode"."""
    method: str
    names: list[str]
    change: Array
    """What was measured: the distance to the better model."""
    errors: Array
    """That distance, extrapolated to the exact model."""

    @property
    def error(self) -> float:
        """The estimate for the worst output."""
        return float(self.errors.max())

    @property
    def worst(self) -> str:
        """The name of that output."""
        return self.names[self.errors.argmax()]

    def __repr__(self) -> str:
        return f"{self.source} error {self.error:.2e}, largest in {self.worst}; {self.method}"


def mesh_error(source: Any, n_samples: int = 128, seed: int = 0) -> ModelError:
    """Estimate the mesh's error in a surrogate or `ResponseMap`, by halving every edge.

    The change is extrapolated for second-order convergence. Near a well or a re-entrant corner
    convergence is slower, and the error can be up to twice the estimate.
    """
    model, n = _model(source), count(n_samples, "n_samples", 8)
    if model.pde is None or model.observable is None:
        raise ValueError(
            "The equation or observable held a function, which a checkpoint cannot keep, so it "
            "cannot be solved on another mesh; call mesh_error on the model before saving it."
        )
    coarse = model.kl_modes.mesh
    cells = coarse.nelements * 2 ** coarse.dim()
    needed = cells * (32 * model.n_modes + 2000)
    require_memory(needed, f"The finer mesh of {cells:,} cells", "estimate it on a coarser study")
    modes = refined_modes(model.kl_modes, *refine_mesh(coarse))
    observables = [
        PointValues(model.nodes) if isinstance(o, Field) else o for o in model.observable
    ]
    fine = ResponseMap(modes, observables, model.pde)
    change = _distance(model, lambda y: (model(y), fine(y)), model.n_modes, n, seed)
    method = f"from {n:,} solves on {cells:,} cells instead of {coarse.nelements:,}"
    return ModelError("mesh", method, group_names(model), change, change * 4 / 3)


def mode_error(
    source: Any, n_samples: int = 128, seed: int = 0, n_modes: int | None = None
) -> ModelError:
    """Estimate the error from the modes cut off, by solving with `n_modes`, four times as many.

    The change is extrapolated as if all the variance that is cut off acted as the added modes do.
    Finer modes act less, so this tends to err on the high side.
    """
    model, n = _model(source), count(n_samples, "n_samples", 8)
    few, cells = model.kl_modes, model.kl_modes.mesh.nelements
    if few.prior is None or few.eigenvalues is None or few.captured is None:
        raise ValueError(
            "More modes can be made only for a field from karhunen_loeve and, after loading, only "
            "for a built-in covariance; call mode_error on such a model before saving it."
        )
    wanted = 4 * few.n_modes if n_modes is None else count(n_modes, "n_modes", few.n_modes + 1)
    many = expand(few.mesh, few.prior, min(wanted, cells))
    better, sizes = model.with_modes(many), cell_sizes(few.mesh)
    # The two expansions may turn a repeated eigenvalue's modes differently, so project.
    scale = np.where(few.eigenvalues > 0, few.eigenvalues, np.inf)
    projection = many.psi @ (few.psi * sizes).T / scale
    change = _distance(model, lambda y: (model(y @ projection), better(y)), many.n_modes, n, seed)
    share = many.captured or 1.0
    added = share - few.captured
    factor = np.sqrt((1 - few.captured) / added) if added > 1e-12 else 1.0
    method = (
        f"from {n:,} solves with {many.n_modes:,} modes instead of {few.n_modes:,}, which hold "
        f"{100 * share:.1f} % of the variance instead of {100 * few.captured:.1f} %"
    )
    return ModelError("mode", method, group_names(model), change, factor * change)


def _model(source: Any) -> ResponseMap:
    if (model := model_of(source)) is None:
        raise ValueError(
            f"This {type(source).__name__} has no finite-element model; pass a ResponseMap, or a "
            "surrogate from fit_surrogate."
        )
    return model


def _distance(
    model: ResponseMap, pair: Callable[[Array], tuple[Array, Array]], dim: int, n: int, seed: int
) -> Array:
    """Return the relative distance between the two results of `pair`, for each output group."""
    centre = model(np.zeros((1, model.n_modes)))
    gap, total, squares = np.zeros((3, model.n_outputs))
    with progress_bar(None, n, "estimate", " solves") as bar:
        for rows in spans(n, 64):
            own, better = pair(gaussian_rows(seed, "model error", rows.start, rows.stop, dim))
            gap += ((own - better) ** 2).sum(axis=0)
            total += (own - centre).sum(axis=0)
            squares += ((own - centre) ** 2).sum(axis=0)
            bar.update(len(own))
    varies = squares - total**2 / n > n * model.round_off(centre) ** 2
    spread = np.bincount(model.groups, varies * (squares - total**2 / n) * n / (n - 1))
    return np.sqrt(np.bincount(model.groups, varies * gap) / np.where(spread > 0, spread, 1))
