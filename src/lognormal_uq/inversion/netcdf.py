"""Posterior files: ArviZ's netCDF groups, and one more group for what else we need."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import h5py
import numpy as np

from .. import __version__
from ..core.arrays import State
from ..core.memory import require_memory
from ..storage import (
    StrPath,
    add_dimension,
    add_variable,
    create,
    open_checked,
    read_state,
    write_state,
)
from ..stored_model import model_from_state, model_state
from .gaussian import LowRankGaussian
from .noise import Observations


def _add_group(
    file: h5py.File,
    name: str,
    dimensions: dict[str, Any],
    variables: Mapping[str, tuple[tuple[str, ...], np.ndarray]],
) -> None:
    group = file.create_group(name, track_order=True)
    group.attrs.update(inference_library="lognormal_uq", inference_library_version=__version__)
    for dimension, labels in dimensions.items():
        add_dimension(group, dimension, labels)
    for key, (axes, values) in variables.items():
        if values.dtype == bool:  # netCDF has no such type; this is how xarray marks one
            add_variable(group, key, axes, data=values.astype(np.int8)).attrs["dtype"] = "bool"
        else:
            add_variable(group, key, axes, data=values, fletcher32=True)


def write_posterior(path: StrPath, posterior: Any) -> None:
    """Write a `Posterior`."""
    samples, observations, laplace = posterior.samples, posterior.observations, posterior.laplace
    chains, draws, modes = map(np.arange, samples.shape)
    by_draw, by_mode = {"chain": chains, "draw": draws}, {"mode": modes}
    by_output = {"output": observations.names}
    noise_axes = ("output", "output_bis")[: observations.noise.ndim]
    noise = {observations.noise_name: (noise_axes, observations.noise)}
    y = (("chain", "draw", "mode"), samples)
    stats = {key: (("chain", "draw"), values) for key, values in posterior.stats.items()}
    with create(path, "posterior") as file:
        _add_group(file, "posterior", by_draw | by_mode, {"y": y})
        _add_group(file, "sample_stats", by_draw, stats)
        _add_group(file, "observed_data", by_output, {"data": (("output",), observations.values)})
        _add_group(file, "constant_data", dict.fromkeys(noise_axes, observations.names), noise)
        extras = {
            "run": vars(posterior.run),
            "laplace": {key: getattr(laplace, key) for key in ("mean", "directions", "scales")},
            "model": model_state(posterior.model),
        }
        write_state(file.create_group("lognormal_uq", track_order=True), extras)


def read_posterior(path: StrPath) -> State:
    """Return the fields of a `Posterior`, with `run` as a dict."""
    with open_checked(path, "posterior") as file:
        samples, constants = file["posterior/y"], file["constant_data"]
        require_memory(samples.nbytes, f"Reading {path}", "open it in xarray, which reads lazily")
        noise = constants["noise_std" if "noise_std" in constants else "noise_covariance"]
        names = file["observed_data/output"].asstr()[...].tolist()
        stats = read_state(
            file["sample_stats"], skip=("chain", "draw", *file["sample_stats"].attrs)
        )
        extras = read_state(file["lognormal_uq"])
        return {
            "samples": samples[...],
            "laplace": LowRankGaussian(**extras["laplace"]),
            "observations": Observations(names, file["observed_data/data"][...], noise[...]),
            "stats": stats | {"diverging": stats["diverging"].astype(bool)},
            "run": extras["run"],
            "model": model_from_state(extras["model"]),
        }
