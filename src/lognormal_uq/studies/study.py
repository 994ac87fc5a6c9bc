"""Reading a study file into this library's objects."""

from __future__ import annotations

import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import skfem
from pydantic import ValidationError

from ..core.memory import require_memory
from ..fem import Average, Diffusion, Field, Observable, Outflow, PointValues, ResponseMap
from ..fields import Boreholes, Exponential, Gaussian, KLModes, Matern, karhunen_loeve
from ..fields.logarithms import twin
from ..meshes import cell_values, locate
from ..meshes.profiles import Plane, Polyline
from ..meshes.read import read_mesh
from ..meshes.refine import refine_mesh
from ..network import check_activation
from ..storage import StrPath
from . import schema, sheets

if TYPE_CHECKING:
    from ..surrogate import Surrogate


@dataclass(frozen=True, eq=False)
class Study:
    """A study file as objects. `field` holds the arguments of `karhunen_loeve` after the mesh,
    and `options` those of `fit_surrogate`."""

    path: Path
    mesh: skfem.Mesh
    field: Mapping[str, Any]
    pde: Diffusion | None
    observables: list[Observable]
    options: Mapping[str, Any]

    @cached_property
    def modes(self) -> KLModes:
        """The field's expansion, computed on first use."""
        with _within(self.path, "field"):
            return karhunen_loeve(self.mesh, **self.field)

    @cached_property
    def model(self) -> ResponseMap:
        """The finite-element model."""
        return ResponseMap(self.modes, self.observables, self.pde)

    def fit(self, **options: Any) -> Surrogate:
        """Run `fit_surrogate`. The options, such as `checkpoint`, overrule the file's."""
        from ..surrogate import fit_surrogate

        return fit_surrogate(
            self.modes, self.observables, pde=self.pde, **{**self.options, **options}
        )


def read_study(path: StrPath) -> Study:
    """Read and check a TOML study file and the files that it names, relative to itself."""
    path = Path(path)
    try:
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        spec = schema.StudyFile.model_validate(content)
    except ValidationError as error:
        raise ValueError(f"{path}: {schema.explain(error)}") from None
    except UnicodeError:
        raise ValueError(f"{path} is not UTF-8 text, as a TOML study file must be.") from None
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{path} is not valid TOML: {error}.") from None
    options = spec.fit.given()
    with _within(path, "fit"):
        if options.get("activation") == "none":
            options["activation"] = None
        elif "activation" in options:
            check_activation(options["activation"])
    with _within(path, "mesh"):
        site = _Site(path.parent, _mesh(path.parent, spec.mesh))
    with _within(path, "field"):
        field = site.field(spec.field)
    with _within(path, "equation"):
        pde = None if spec.equation is None else site.equation(spec.equation)
        # A stand-in for the modes finds the remaining faults before any long work.
        model = ResponseMap(KLModes(site.mesh, np.ones((1, site.mesh.nelements))), Average(), pde)
    with _within(path, "observables"):
        observables = [site.observable(table) for table in spec.observables]
        model.with_observable(observables)
    return Study(path, site.mesh, field, pde, observables, options)


@contextmanager
def _within(path: Path, section: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {section}: {error}") from error
    except OSError as error:
        raise ValueError(f"{path}: {section}: {error.filename}: {error.strerror}.") from error


def _mesh(folder: Path, table: schema.MeshFile) -> skfem.Mesh:
    mesh = read_mesh(folder / table.file, tags=table.tags)
    cells = mesh.nelements * 2 ** (mesh.dim() * table.refine)
    require_memory(1000 * cells, f"A mesh of {cells:,} cells", "lower refine")
    for _ in range(table.refine):
        mesh = refine_mesh(mesh)[0]
    return mesh


@dataclass(frozen=True)
class _Site:
    """Turns the tables of a study file into objects, given its folder and mesh."""

    folder: Path
    mesh: skfem.Mesh

    def sheet(self, reader: Any, table: schema.Sheet) -> Any:
        options = table.given("columns", "encoding", "decimal", "noise_std", "log10_noise_std")
        return reader(self.folder / table.file, self.mesh.dim(), **options)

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
            arguments["log_mean"] = {name: self.zone_mean(name, zone) for name, zone in zones}
        else:
            arguments["covariance"] = _covariance(table.covariance)
            arguments |= self.value(table.given("log_mean", "log10_mean"))
        if table.boreholes is not None:
            arguments["boreholes"] = self.boreholes(table.boreholes)
        return arguments

    def zone_mean(self, name: str, zone: schema.ZoneTable) -> Any:
        """Return a zone's mean in natural logarithms, since zones may differ in their base."""
        if not zone.given("log_mean", "log10_mean"):
            raise ValueError(f"The zone {name!r} needs a log_mean or a log10_mean.")
        given, factor, key = twin("log_mean", zone.log_mean, zone.log10_mean)
        mean = self.value(given)
        if isinstance(mean, Plane):
            return Plane(factor * mean.value, factor * mean.gradient, mean.at)
        return factor * cell_values(self.mesh, {name: mean}, key, default=0.0)

    def boreholes(self, table: schema.BoreholeSheet | schema.BoreholeTable) -> Boreholes:
        if isinstance(table, schema.BoreholeTable):
            return Boreholes(**table.given() | {"points": self.points(table.points)})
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
