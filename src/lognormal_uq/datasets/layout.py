"""Laying out a dataset's file before its first row.

Each array gets one contiguous stretch of the file. Rows then go to known offsets as plain bytes, so
HDF5's own records never change again and no crash can damage them. `/n_written` counts the rows
that are safely on disk.
"""

from __future__ import annotations

import errno
import os
import shutil
from pathlib import Path

import h5py

from ..core.arrays import State
from ..storage import add_dimension, add_variable, create, publish, write_state
from ..stored_model import source_of
from .recipe import Recipe

_MEANINGS = {
    "y": "standard Gaussian weights of the modes",
    "observations": "outputs of the model, without noise",
    "noisy_observations": "observations plus Gaussian noise",
    "jacobians": "derivatives of the observations by y",
    "log_coefficient": "natural logarithm of the coefficient in each cell",
    "solution": "finite-element solution, always from the solver",
}


class DiskTooSmallError(OSError, ValueError):
    """A file that needs more space than its disk has free."""


def _require_space(n_bytes: int, folder: Path) -> None:
    if n_bytes > (free := shutil.disk_usage(folder).free):
        raise DiskTooSmallError(
            errno.ENOSPC,
            f"The dataset needs about {n_bytes / 1e9:,.2f} GB, but {folder} has {free / 1e9:,.2f} "
            "GB free; lower n_samples, leave out Jacobians or fields, or free some space.",
        )


def _describe(file: h5py.File, recipe: Recipe) -> None:
    """Write the attributes, the dimensions, and the variables, as yet without storage."""
    model, solver, n_samples = recipe.model, recipe.solver, recipe.n_samples
    file.attrs.update(source=source_of(model), seed=str(recipe.seed), n_samples=n_samples)
    if solver is not None:
        file.attrs["equation"] = solver.description
    if source_of(model) == "surrogate":
        file.attrs["surrogate_error"] = model.report.error
        file.attrs["surrogate_error_interval"] = model.report.error_interval
    lengths = {name: n for axes in recipe.dimensions.values() for name, n in axes.items()}
    for name, labels in ({"sample": n_samples} | lengths | {"output": model.names}).items():
        add_dimension(file, name, labels if name == "output" else int(labels))
    for name, axes in recipe.dimensions.items():
        variable = add_variable(file, name, ("sample", *axes), dtype="<f8")
        variable.attrs["long_name"] = _MEANINGS[name]
    if recipe.noise is not None and recipe.noise.ndim == 1:
        add_variable(file, "noise_std", ("output",), data=recipe.noise)
    elif recipe.noise is not None:
        add_dimension(file, "output_bis", model.names)
        add_variable(file, "noise_covariance", ("output", "output_bis"), data=recipe.noise)
    if recipe.fields:
        nodes, cells = solver.nodes, solver.kl_modes.mesh.t.T
        add_dimension(file, "axis", nodes.shape[1])
        add_dimension(file, "corner", cells.shape[1])
        add_variable(file, "nodes", ("node", "axis"), data=nodes)
        add_variable(file, "cells", ("cell", "corner"), data=cells)
    file.create_dataset("n_written", data=0, dtype="<i8")


def lay_out(path: Path, recipe: Recipe, model: State, identity: str) -> None:
    """Create the whole file at `path`, with room for every row, or leave nothing behind."""
    n_bytes = 8 * recipe.n_samples * recipe.row_size
    _require_space(n_bytes, path.parent)
    draft = path.with_name(f".{path.name}.layout")
    try:
        with create(draft, "dataset") as file:
            file.attrs["identity"] = identity
            _describe(file, recipe)
            write_state(file.create_group("model", track_order=True), model)
        # Meet any limit on the file's size here, and not inside HDF5, which would crash.
        _require_space(n_bytes, path.parent)
        size = draft.stat().st_size
        os.truncate(draft, size + n_bytes + 4096)
        os.truncate(draft, size)
        with h5py.File(draft, "r+") as file:
            for name in recipe.dimensions:
                file[name][(0,) * file[name].ndim] = 0.0  # the first write reserves all the room
        with open(draft, "r+b") as stream:
            os.fsync(stream.fileno())
        publish(draft, path)
    finally:
        draft.unlink(missing_ok=True)
