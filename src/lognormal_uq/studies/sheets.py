"""Sensors, wells, boreholes and gauges from spreadsheets.

Each reader takes the mesh's `axes`, such as "xy", "xz" or "xyz", and the options of `read_table`:
`columns`, `encoding` and `decimal`.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..core.arrays import Array
from ..fem import PointValues
from ..fields import Boreholes
from ..meshes.profiles import Polyline
from ..storage.locks import StrPath
from .tables import Columns, Table, heading, read_table

_AXES = {"x": ("x", "easting"), "y": ("y", "northing"), "z": ("z", "elevation")}
_NAME = {"name": ("name", "sensor", "well", "borehole", "station", "label", "id")}
_MEASURED = {
    "log_value": ("log_value", "log_values", "ln_k", "ln_t"),
    "log10_value": ("log10_value", "log10_values", "log10_k", "log10_t"),
    "conductivity": ("conductivity", "hydraulic_conductivity", "k", "transmissivity"),
}
_NOISE = {"noise_std": ("noise_std",), "log10_noise_std": ("log10_noise_std",)}


def _located(
    path: StrPath, axes: str, required: Columns, optional: Columns, options: dict[str, Any]
) -> tuple[Table, Array]:
    if axes not in ("x", "y", "z", "xy", "xz", "yz", "xyz"):
        raise ValueError(f'axes={axes!r} must name the coordinates, such as "xy", "xz" or "xyz".')
    coordinates = {axis: _AXES[axis] for axis in axes}
    table = read_table(path, {**coordinates, **required}, {**_NAME, **optional}, **options)
    return table, table.numbers(*axes)


def read_sensors(path: StrPath, axes: str = "xy", **options: Any) -> PointValues:
    """Return the observable for a table with the columns x, y, z and, if wanted, name."""
    table, points = _located(path, axes, {}, {}, options)
    coordinates = {title for titles in _AXES.values() for title in titles}
    others = [title for title in table.unused if heading(title) not in coordinates]
    if "name" not in table and others:
        raise ValueError(
            f"{path} has no column 'name', but has {others!r:.100}; rename the one that holds the "
            "sensors' names, or give its heading in `columns`."
        )
    return PointValues(points, table.text("name", unique=True) if "name" in table else None)


def read_wells(path: StrPath, axes: str = "xy", **options: Any) -> tuple[Array, Array]:
    """Return `Diffusion`'s (points, rates) for the columns x, y, z and rate, injection positive."""
    return named_wells(path, axes, **options)[:2]


def named_wells(path: StrPath, axes: str, **options: Any) -> tuple[Array, Array, list[str]]:
    """Return `read_wells`, and what to call each well in a message."""
    table, points = _located(path, axes, {"rate": ("rate",)}, {}, options)
    return points, table.numbers("rate")[:, 0], _names(table)


def read_boreholes(
    path: StrPath,
    axes: str = "xy",
    *,
    noise_std: float | None = None,
    log10_noise_std: float | None = None,
    **options: Any,
) -> Boreholes:
    """Return the boreholes for the columns x, y, z and one of log_value, log10_value, conductivity.

    Their errors are noise_std (in the values' logarithm) or log10_noise_std, as a column or as
    an argument. Without either they are exact.
    """
    table, points = _located(path, axes, {}, _MEASURED | _NOISE, options)
    measured = [column for column in _MEASURED if column in table]
    noise: list[tuple[str, Any]]
    noise = [(column, table.numbers(column)[:, 0]) for column in _NOISE if column in table]
    noise += [x for x in zip(_NOISE, (noise_std, log10_noise_std), strict=True) if x[1] is not None]
    if len(noise) > 1:
        raise ValueError(f"{path}: the noise is given twice, as {noise[0][0]} and {noise[1][0]}.")
    if len(measured) != 1:
        raise ValueError(
            f"{path} needs exactly one of the columns log_value (natural logarithm), log10_value "
            f"and conductivity; its header is {table.header!r:.200}."
        )
    for title in [] if noise else table.unused:
        if {"noise", "std", "sd", "stdev", "sigma", "error"} & set(heading(title).split("_")):
            raise ValueError(
                f"{path}: the column {title!r} would be ignored, and the values taken as exact; "
                "call it noise_std or log10_noise_std, or remove it."
            )
    values = table.numbers(*measured)[:, 0]
    if measured == ["conductivity"]:
        if "noise_std" in dict(noise):
            raise ValueError(
                f"{path}: beside conductivities, noise_std could be in any unit; "
                "give the standard deviation of log10 K as log10_noise_std."
            )
        for row in np.flatnonzero(values <= 0).tolist():
            raise ValueError(
                f"{table.where(row, 'conductivity')}: {values[row]:g} is not positive; "
                "if the column holds logarithms, call it log_value or log10_value."
            )
        values = np.log(values)
    given = {"log10_values" if measured == ["log10_value"] else "log_values": values}
    given |= noise
    return Boreholes(points, names=_names(table), **given)


def read_polyline(path: StrPath, axes: str, **options: Any) -> Polyline:
    """Return the line through the rows of a table with the columns x, y, z and value."""
    value = {"value": ("value", "level", "stage", "head")}
    table, points = _located(path, axes, value, {}, options)
    return Polyline(points, table.numbers("value")[:, 0])


def _names(table: Table) -> list[str]:
    names = table.text("name") if "name" in table else [""] * len(table.rows)
    return [name or f"line {line}" for name, (line, _) in zip(names, table.rows, strict=True)]
