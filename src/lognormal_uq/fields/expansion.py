"""The Karhunen-Loeve expansion of a Gaussian field on a mesh."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import skfem

from ..core.arrays import Array, IntArray, count, finite
from ..core.blas import serial_blas
from ..core.streams import generator
from ..core.threads import spans
from ..meshes import cell_sizes, centroids, locate, prepare_mesh, select_cells
from ..meshes.locate import as_points
from ..meshes.parts import label_of, require_cover, values_at
from .boreholes import Boreholes
from .eigenpairs import eigenpairs, require_room
from .logarithms import twin
from .modes import KLModes, mean_of
from .prior import Prior
from .zone import Data, Zone

Spectrum = tuple[Array, Array]


def karhunen_loeve(
    mesh: skfem.Mesh,
    covariance: Any,
    n_modes: int | None = None,
    captured: float | None = None,
    log_mean: Any = None,
    boreholes: Boreholes | None = None,
    *,
    log10_mean: Any = None,
) -> KLModes:
    """Return the leading modes psi_j = sqrt(lambda_j) phi_j of log a, at the cell centroids.

    The phi_j are orthonormal when cells are weighted by their size. Give `n_modes`, or the share
    of the variance to keep as `captured`. The field is conditioned on `boreholes` first and
    truncated after.

    `covariance` is that of ln a: a `Matern`, `Exponential` or `Gaussian`; a GSTools model; a
    function that maps point lists (n, dim) and (m, dim) to (n, m); or a dict of these by region,
    for independent zones, with None for a zone that is known. The mean is as in `KLModes`.
    The same arguments give the same modes, bit for bit, on any number of threads.
    """
    mesh = prepare_mesh(mesh)
    _check_truncation(n_modes, captured, mesh.nelements)
    mean, mean_function = mean_of(mesh, log_mean, log10_mean)
    zone_of_cell, covariances = _zones(mesh, covariance)
    mean_at_holes = None
    if boreholes is not None:
        if not isinstance(boreholes, Boreholes):
            raise ValueError(f"boreholes must be a Boreholes object, not {boreholes!r:.60}.")
        given, factor, name = twin("log_mean", log_mean, log10_mean, default=0.0)
        mean_at_holes = factor * _mean_at(mesh, given, boreholes, name)
    prior = Prior(covariances, zone_of_cell, mean, boreholes, mean_at_holes)
    modes = expand(mesh, prior, n_modes, captured)
    return modes if boreholes else KLModes._of(**vars(modes) | {"_mean_function": mean_function})


def expand(
    mesh: skfem.Mesh, prior: Prior, n_modes: int | None = None, captured: float | None = None
) -> KLModes:
    """Return the expansion of a checked prior on its mesh."""
    x, sizes = centroids(mesh).T, cell_sizes(mesh)
    members = [np.flatnonzero(prior.zone_of_cell == i) for i in range(len(prior.covariances))]
    data, pinned, pinned_values = _place_boreholes(mesh, prior, x, sizes)
    with serial_blas():
        zones = [
            Zone(covariance, x[cells], sizes[cells], holes)
            for covariance, cells, holes in zip(prior.covariances, members, data, strict=True)
        ]
        total = sum(float(zone.weights @ zone.variance) for zone in zones)
        if total <= 1e-12 * sum(zone.prior_trace for zone in zones):
            raise ValueError(
                "The field has no variance, so there are no modes; give the covariance a positive "
                "variance, and leave some cells without an exact borehole."
            )
        if captured is None:
            n_modes = count(n_modes, "n_modes")
            spectra = _spectra(zones, n_modes, len(x))
        else:
            spectra, n_modes = _capture(zones, captured * total, len(x))
        eigenvalues, psi = _merge(spectra, members, sizes, n_modes)
    mean = prior.log_mean.copy()
    for zone, cells in zip(zones, members, strict=True):
        mean[cells] += zone.shift
    psi[:, pinned], mean[pinned] = 0, pinned_values  # they are so already, but for round-off
    share = min(float(eigenvalues.sum() / total), 1.0)
    return KLModes._of(
        mesh=mesh, psi=psi, log_mean=mean, eigenvalues=eigenvalues, captured=share, prior=prior
    )


def _check_truncation(n_modes: int | None, captured: float | None, n_cells: int) -> None:
    if (n_modes is None) == (captured is None):
        raise ValueError(
            "Give either n_modes, or captured (the share of the variance to keep, such as 0.95); "
            f"got n_modes={n_modes} and captured={captured}."
        )
    if captured is not None and not (np.ndim(captured) == 0 < finite(captured, "captured") <= 1):
        raise ValueError(f"captured={captured} must be a share above 0 and at most 1, like 0.95.")
    if n_modes is not None and count(n_modes, "n_modes") > n_cells:
        raise ValueError(
            f"n_modes={n_modes} exceeds the mesh's {n_cells} cells; "
            "lower n_modes or refine the mesh."
        )


def _zones(mesh: skfem.Mesh, covariance: Any) -> tuple[IntArray, tuple[Any, ...]]:
    """Return each cell's zone, -1 where the field is known, and the zones' covariances."""
    if not isinstance(covariance, Mapping):
        return np.zeros(mesh.nelements, dtype=np.int32), (covariance,)
    zone_of_cell = np.full(mesh.nelements, -2, dtype=np.int32)
    covariances: list[Any] = []
    for region, model in covariance.items():
        cells = select_cells(mesh, region)
        if shared := np.count_nonzero(zone_of_cell[cells] != -2):
            raise ValueError(
                f"The covariance's region {label_of(region)} overlaps an earlier one in {shared} "
                "cells; independent zones must not overlap."
            )
        zone_of_cell[cells] = -1 if model is None else len(covariances)
        covariances += [] if model is None else [model]
    require_cover(mesh, zone_of_cell != -2, "covariance")
    return zone_of_cell, tuple(covariances)


def _cells_of(mesh: skfem.Mesh, boreholes: Boreholes) -> IntArray:
    points = as_points(boreholes.points, mesh.dim(), "The boreholes' points")
    return locate(mesh, points, boreholes.names or [f"borehole {i}" for i in range(len(points))])[0]


def _mean_at(mesh: skfem.Mesh, mean: Any, boreholes: Boreholes, name: str) -> Array:
    """Return the prior mean at the boreholes themselves, where a function gives it."""
    cells, x = _cells_of(mesh, boreholes), centroids(mesh)[:, :, None]
    values, left = np.empty(len(cells)), np.arange(len(cells))
    while len(left):  # one borehole of each cell stands in for its centroid at a time
        now = left[np.unique(cells[left], return_index=True)[1]]
        x[:, cells[now], 0] = boreholes.points[now].T
        values[now] = values_at(mesh, mean, x, name)[cells[now], 0]
        left = np.setdiff1d(left, now)
    return values


def _place_boreholes(
    mesh: skfem.Mesh, prior: Prior, x: Array, sizes: Array
) -> tuple[list[Data | None], IntArray, Array]:
    """Return each zone's boreholes, and the cells and values of exact ones at centroids."""
    holes, mean = prior.boreholes, prior.mean_at_boreholes
    if holes is None or mean is None:
        return [None] * len(prior.covariances), np.zeros(0, dtype=int), np.zeros(0)
    cells = _cells_of(mesh, holes)
    round_off = 1e-12 * sizes[cells] ** (1 / mesh.dim()) + 8 * np.spacing(np.abs(x).max())
    central = np.linalg.norm(holes.points - x[cells], axis=1) <= round_off
    points = np.where(central[:, None], x[cells], holes.points)
    zones, exact = prior.zone_of_cell[cells], holes.noise_std == 0
    for row in np.flatnonzero((zones < 0) & exact & (np.abs(holes.log_values - mean) > 1e-9)):
        raise ValueError(
            f"The exact borehole {holes.label(int(row))} conflicts with the mean of a zone without "
            "variance; remove it, or give that zone a covariance."
        )
    groups = [np.flatnonzero(zones == i) for i in range(len(prior.covariances))]
    data = [Data(holes, rows, points[rows], mean[rows]) if len(rows) else None for rows in groups]
    return data, cells[central & exact], holes.log_values[central & exact]


def _spectra(zones: list[Zone], n: int, n_cells: int) -> list[Spectrum]:
    for zone in zones:
        require_room(zone, n, n_cells)
    return [eigenpairs(zone, n) for zone in zones]


def _capture(zones: list[Zone], wanted: float, n_cells: int) -> tuple[list[Spectrum], int]:
    """Return enough of each zone's spectrum to keep the variance `wanted`, and how many modes."""
    n = min(96, n_cells)
    while True:
        spectra = _spectra(zones, n, n_cells)
        values = np.sort(np.concatenate([values for values, _ in spectra]))[::-1][:n]
        kept = np.cumsum(values)
        if kept[-1] >= wanted * (1 - 1e-12) or len(values) < n or n == n_cells:
            return spectra, min(int(np.searchsorted(kept, wanted * (1 - 1e-12))) + 1, len(values))
        del spectra
        # What is left out falls as a power of n for a Matern covariance, and faster for others.
        total = sum(float(zone.weights @ zone.variance) for zone in zones)
        decay = n * values[-1] / (total - kept[-1])
        growth = np.log((total - kept[-1]) / max(total - wanted, 1e-14 * total)) / decay
        if decay > 0.1 and growth > np.log(4):
            require_room(zones[0], int(min(n * np.exp(min(growth / 2, 30)), n_cells)), n_cells)
        n = min(int(1.2 * n * np.exp(min(growth, np.log(3)))), n_cells)


def _merge(
    spectra: list[Spectrum], members: Sequence[IntArray], sizes: Array, n: int
) -> tuple[Array, Array]:
    """Return the n largest eigenvalues of all zones and their modes; any beyond the rank are 0."""
    values = np.concatenate([values for values, _ in spectra])
    place = np.argsort(np.argsort(-values, kind="stable"))
    eigenvalues, psi = np.zeros(n), np.zeros((n, len(sizes)))
    probe = 1 + generator(0, "mode signs").standard_normal(len(sizes))
    for (values, vectors), cells in zip(spectra, members, strict=True):
        rows, place = place[: len(values)], place[len(values) :]
        k = np.count_nonzero(rows < n)
        eigenvalues[rows[:k]] = values[:k]
        amplitude = np.copysign(np.sqrt(values[:k]), probe[cells] @ vectors[:, :k])
        for span in spans(len(cells), 4096):
            block = vectors[span, :k] * amplitude / np.sqrt(sizes[cells[span], None])
            psi[rows[:k, None], cells[span]] = block.T
    return eigenvalues, psi
