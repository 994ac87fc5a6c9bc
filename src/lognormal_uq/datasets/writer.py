"""`write_dataset`: streaming samples to a file, and continuing after an interruption."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array, count
from ..core.memory import require_memory
from ..core.progress import progress_bar
from ..parallel import check_executor, workers
from ..storage import StrPath, exclusive, fingerprint, open_checked, partial_path, publish
from ..stored_model import model_state, source_of
from .dataset import Dataset
from .layout import lay_out
from .recipe import Recipe
from .rows import RowWriter


def _checked_noise(model: Any, noise_std: Any, noise_covariance: ArrayLike | None) -> Array | None:
    if noise_std is None and noise_covariance is None:
        return None
    from ..inversion.noise import Observations

    zeros = np.zeros(model.n_outputs)
    return Observations.checked(model.names, zeros, noise_std, noise_covariance).noise


def _objection(path: Path, identity: str) -> str | None:
    """Return why the file at `path` is not this dataset, or None if it is."""
    if path.is_dir():
        return f"{path} holds an unfinished fit."
    try:
        with open_checked(path, "dataset") as file:
            found = file.attrs["identity"]
    except ValueError as error:
        return str(error)
    if found != identity:
        return f"{path} holds a dataset of another problem, seed, size or choice of variables."
    return None


def _fill(path: Path, recipe: Recipe, executor: Any, progress: bool | None) -> None:
    """Compute and write the rows that the laid-out file at `path` lacks."""
    with open_checked(path, "dataset") as file:
        offsets = {name: file[name].id.get_offset() for name in (*recipe.dimensions, "n_written")}
        start = int(file["n_written"][()])
    n_samples, size = recipe.n_samples, recipe.batch_size
    batches = (slice(i, min(i + size, n_samples)) for i in range(start, n_samples, size))
    with ExitStack() as stack:
        if executor is None:
            executor = stack.enter_context(ThreadPoolExecutor(recipe.n_threads))
        pool = stack.enter_context(workers(recipe, executor))
        results = stack.enter_context(closing(pool.map(Recipe.rows, batches)))
        writer = stack.enter_context(closing(RowWriter(path, offsets, start)))
        bar = stack.enter_context(progress_bar(progress, n_samples - start, "Writing", "sample"))
        for rows in results:
            writer.append(rows)
            bar.update(len(rows["y"]))


def write_dataset(
    path: StrPath,
    model: Any,
    n_samples: int,
    *,
    seed: int = 0,
    jacobians: bool = False,
    fields: bool = False,
    noise_std: Any = None,
    noise_covariance: ArrayLike | None = None,
    executor: Any = None,
    overwrite: bool = False,
    progress: bool | None = None,
) -> Dataset:
    """Write standard Gaussian samples `/y` and the model's `/observations` at them to HDF5.

    model: a `ResponseMap` or a `Surrogate`; it is stored in the file.
    jacobians: also write `/jacobians`.
    fields: also write `/log_coefficient` and `/solution`, which always comes from the solver.
    noise_std, noise_covariance: also write `/noisy_observations`, with noise as in `invert`.
    executor: a `concurrent.futures` executor or a Dask client. The file does not depend on it.
    overwrite: replace another file, or discard other unfinished work, instead of refusing.

    Until it is finished the file is `<path>.partial`. The same call continues it after any
    interruption, and returns at once if `path` is already this dataset.
    """
    n_samples, seed = count(n_samples, "n_samples"), count(seed, "seed", 0)
    check_executor(executor)
    if source_of(model) is None:
        raise ValueError(f"model={model!r:.60} is not a ResponseMap or a Surrogate.")
    noise = _checked_noise(model, noise_std, noise_covariance)
    recipe = Recipe(model, n_samples, seed, bool(jacobians), bool(fields), noise)
    if fields and recipe.solver is None:
        raise ValueError("fields=True needs a mesh, and this surrogate was fitted to a function.")
    require_memory(
        8 * recipe.row_size * min(n_samples, recipe.batch_size * (3 * recipe.n_threads + 1)),
        f"Writing samples of {recipe.row_size:,} numbers each",
        "leave out the Jacobians, or use fewer outputs or threads",
    )
    state = model_state(model)
    settings = {"n": n_samples, "seed": seed, "variables": list(recipe.dimensions)}
    identity = fingerprint(state | settings | ({} if noise is None else {"noise": noise}))

    target, partial = Path(path).resolve(), partial_path(path)
    with exclusive(path):
        objections = {p: _objection(p, identity) for p in (target, partial) if p.exists()}
        if objections.get(target, "absent") is None:
            return Dataset(path)
        for found, objection in objections.items():
            if objection is not None and (not overwrite or found.is_dir()):
                remedy = "delete it" if found.is_dir() else "pass overwrite=True (--overwrite)"
                raise ValueError(f"{objection} Choose another path, or {remedy}.")
        if objections.get(partial, "absent") is not None:
            lay_out(partial, recipe, state, identity)
        _fill(partial, recipe, executor, progress)
        publish(partial, target)
        return Dataset(path)
