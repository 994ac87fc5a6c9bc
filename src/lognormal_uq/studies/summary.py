"""Meshes, models and surrogates as tables of text, for the terminal and the report."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from ..chaos import MappedChaos
from ..chaos.statistics import Distribution
from ..meshes import cell_sizes
from ..meshes.geometry import axes_of, cell_kind
from ..meshes.parts import ORIGINS, label_of

if TYPE_CHECKING:
    import skfem

    from ..fem import ResponseMap
    from ..surrogate import Surrogate


def mesh_facts(mesh: skfem.Mesh) -> list[tuple[str, str]]:
    """Return a mesh's size, and every name that a study file can use, as (label, text) pairs."""
    bounds = zip(axes_of(mesh), mesh.p.min(axis=1), mesh.p.max(axis=1), strict=True)
    facts = [
        ("cells", f"{mesh.nelements:,} ({cell_kind(mesh)}) on {mesh.nvertices:,} vertices"),
        ("extent", ", ".join(f"{axis} {low:.9g} to {high:.9g}" for axis, low, high in bounds)),
        (("length", "area", "volume")[mesh.dim() - 1], f"{cell_sizes(mesh).sum():.7g}"),
    ]
    for label, groups, unit in (
        ("region", mesh.subdomains, "cells"),
        ("boundary", mesh.boundaries, "facets"),
    ):
        facts += [(label, f"{label_of(k)}: {len(v):,} {unit}") for k, v in (groups or {}).items()]
    return facts + [("cell data", repr(k)) for k in mesh.cell_data if k not in ORIGINS]


def model_facts(model: ResponseMap) -> list[tuple[str, str]]:
    """Return `mesh_facts`, and what a study's field and equation are."""
    modes = model.kl_modes
    mean, spread = modes.log_mean / math.log(10), np.sqrt(modes.log_variance) / math.log(10)
    return [
        *mesh_facts(modes.mesh),
        ("modes", f"captured {100 * (modes.captured or 1):.1f} % of the variance of log a"),
        ("mean of log10 a", f"{mean.min():.3g} to {mean.max():.3g}"),
        ("std of log10 a", f"{spread.min():.3g} to {spread.max():.3g}"),
        ("equation", model.description),
    ]


def group_names(model: ResponseMap) -> list[str]:
    """Return the outputs' names, with one name for a whole field."""
    _, first, sizes = np.unique(model.groups, return_index=True, return_counts=True)
    pairs = zip(first, sizes, strict=True)
    return [model.names[i].rpartition("[")[0] if size > 1 else model.names[i] for i, size in pairs]


def centre_table(model: ResponseMap) -> list[list[str]]:
    """Return a header and each output at y = 0; for a field, its range."""
    parts = np.split(model(np.zeros(model.n_modes)), 1 + np.flatnonzero(np.diff(model.groups)))
    texts = [f"{v.min():.6g} to " * (len(v) > 1) + f"{v.max():.6g}" for v in parts]
    return [
        ["output", "at the mean of log a"],
        *map(list, zip(group_names(model), texts, strict=True)),
    ]


def output_table(surrogate: Surrogate, statistics: bool) -> list[list[str]]:
    """Return a header and a row for each output. A field has one row, without statistics."""
    report = surrogate.report
    _, first, sizes = np.unique(surrogate.output_map.groups, return_index=True, return_counts=True)
    rows = [
        [name, "constant" if constant else f"{error:.2e}"]
        for name, error, constant in zip(report.names, report.errors, report.constant, strict=True)
    ]
    if not statistics:
        return [["output", "error"], *rows]
    mean, spread = surrogate.mean, np.sqrt(surrogate.variance)
    quantiles, single, levels = np.empty((3, len(mean))), first[sizes == 1], [0.05, 0.5, 0.95]
    if len(single) == len(mean):
        quantiles = surrogate.quantile(levels)
    elif len(single):  # sorting samples for every node of a field would take far longer
        part = MappedChaos(surrogate.latent_chaos, surrogate.output_map.restricted(single))
        quantiles[:, single] = Distribution(part).quantile(levels)[0]
    for row, i, size in zip(rows, first, sizes, strict=True):
        values = [mean[i], spread[i], *quantiles[:, i]] if size == 1 else []
        row += [_to_resolve(value, spread[i]) for value in values] or [""] * 5
    return [["output", "error", "mean", "std", "5 %", "median", "95 %"], *rows]


def _to_resolve(value: float, spread: float) -> str:
    """Return a value with the digits that show a hundredth of the spread, and at least three."""
    if spread == 0 or value == 0:
        return f"{value:.6g}"
    extra = math.floor(math.log10(abs(value))) - math.floor(math.log10(spread))
    return f"{value:#.{3 + min(max(extra, 0), 12)}g}".rstrip(".")
