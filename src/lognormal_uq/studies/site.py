"""The tables of a study file as this library's objects."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import skfem

from ..core.memory import require_memory
from ..fem import Average, Diffusion, Field, Observable, Outflow, PointValues
from ..fields import Boreholes, Exponential, Gaussian, Matern
from ..fields.logarithms import LN10
from ..meshes import cell_values, locate, select_cells, select_facets
from ..meshes.boxes import box
from ..meshes.geometry import axes_of
from ..meshes.profiles import Plane, Polyline
from ..meshes.read import read_mesh
from ..meshes.refine import refine_mesh
from . import schema, sheets


def site_mesh(folder: Path, table: schema.MeshFile) -> skfem.Mesh:
    """Return the file's mesh, with the groups that the table adds, refined as it asks."""
    mesh = read_mesh(folder / table.file, tags=table.tags)
    for key, boxes, select in (
        ("_boundaries", table.boundaries, select_facets),
        ("_subdomains", table.regions, select_cells),
    ):
        for name, limits in boxes.items():
            if name in (groups := getattr(mesh, key) or {}):
                raise ValueError(f"{table.file} has a group {name!r} already; choose another name.")
            setattr(mesh, key, groups | {name: select(mesh, box(mesh, name, limits.given()))})
    cells = mesh.nelements * 2 ** (mesh.dim() * table.refine)
    require_memory(1000 * cells, f"A mesh of {cells:,} cells", "lower refine")
    for _ in range(table.refine):
        mesh = refine_mesh(mesh)[0]
    return mesh


@dataclass(frozen=True)
class Site:
    """Turns the tables of a study file into objects, given its folder and mesh."""

    folder: Path
    mesh: skfem.Mesh

    def sheet(self, reader: Any, table: schema.Sheet) -> Any:
        options = table.given("columns", "encoding", "decimal", "noise_std", "log10_noise_std")
        return reader(self.folder / table.file, axes_of(self.mesh), **options)

    def value(self, value: Any) -> Any:
        match value:
            case dict():
                return {part: self.value(item) for part, item in value.items()}
            case schema.Robin():
                return self.value(value.conductance), self.value(value.level)
            case schema.PlaneTable():
                return Plane(**value.given())
            case schema.LineTable():
                return Polyline(self.points(value.points), value.values)
            case schema.Sheet():
                return self.sheet(sheets.read_polyline, value)
        return value

    def points(self, points: list[list[float]]) -> list[list[float]]:
        for point in points:
            if len(point) != self.mesh.dim():
                raise ValueError(f"The point {point} does not fit the {self.mesh.dim()}-D mesh.")
        return points

    def field(self, table: schema.FieldTable) -> dict[str, Any]:
        arguments = table.given("n_modes", "captured")
        if table.zones:
            zones = table.zones.items()
            arguments["covariance"] = {name: _covariance(zone.covariance) for name, zone in zones}
            arguments["log_mean"] = {name: self.mean(zone, name) for name, zone in zones}
        else:
            arguments["covariance"] = _covariance(table.covariance)
            if table.given(*schema.MEANS) or table.boreholes is not None:
                arguments["log_mean"] = self.mean(table)
        if table.boreholes is not None:
            arguments["boreholes"] = self.boreholes(table.boreholes)
        return arguments

    def mean(self, table: schema.FieldTable | schema.ZoneTable, zone: str | None = None) -> Any:
        """Return the mean of ln a, in the whole field or in a zone."""
        given = self.value(table.given(*schema.MEANS))
        if len(given) != 1:
            raise ValueError(
                f"{'The field' if zone is None else f'The zone {zone!r}'} needs exactly one of "
                "log_mean (of ln a), log10_mean (of log10 a) and median (of a itself)."
            )
        [(key, value)] = given.items()
        if isinstance(value, dict):
            return {part: self.logarithm(key, item, part) for part, item in value.items()}
        return self.logarithm(key, value, zone)

    def logarithm(self, key: str, value: Any, region: str | None) -> Any:
        factor = LN10 if key == "log10_mean" else 1.0
        if isinstance(value, Plane) and key != "median":
            return Plane(factor * value.value, factor * value.gradient, value.at)
        values = cell_values(self.mesh, {region: value} if region else value, key, default=1.0)
        if key == "median" and values.min() <= 0:
            raise ValueError(
                f"median is a itself and must be positive, not {values.min():g}; "
                "give a logarithm as log_mean or log10_mean."
            )
        return np.log(values) if key == "median" else factor * values

    def boreholes(self, table: schema.BoreholeSheet | schema.BoreholeTable) -> Boreholes:
        if isinstance(table, schema.BoreholeTable):
            self.points(table.points)
            return Boreholes(**table.given())
        return self.sheet(sheets.read_boreholes, table)

    def equation(self, table: schema.Equation) -> Diffusion:
        arguments = self.value(table.given("source", "dirichlet", "inflow", "robin"))
        if isinstance(table.wells, schema.WellTable):
            arguments["wells"] = self.points(table.wells.points), table.wells.rates
        elif table.wells is not None:
            points, rates, names = self.sheet(sheets.named_wells, table.wells)
            locate(self.mesh, points, names)
            arguments["wells"] = points, rates
        return Diffusion(**arguments, **table.given("degree", "anisotropy"))

    def observable(self, table: schema.Section) -> Observable:
        match table:
            case schema.SensorSheet():
                return self.sheet(sheets.read_sensors, table)
            case schema.SensorTable():
                return PointValues(self.points(table.points), table.names)
            case schema.OutflowTable():
                return Outflow(table.boundary, table.name)
            case schema.AverageTable():
                return Average(table.region, table.name)
        return Field(**table.given("name"))


def _covariance(table: schema.Covariance | None) -> Matern | None:
    if table is None:
        return None
    kind = {"matern": Matern, "exponential": Exponential, "gaussian": Gaussian}[table.kind]
    return kind(**table.given("nu", "length", "angle", "log_variance", "log10_variance"))
