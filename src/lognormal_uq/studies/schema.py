"""What a study file may hold."""

from __future__ import annotations

import difflib
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Tag,
    ValidationError,
    model_validator,
)
from pydantic import Field as Limits

MEANS = "log_mean", "log10_mean", "median"


class Section(BaseModel):
    """A table of the file: its keys are known, and its values are not converted."""

    model_config = ConfigDict(strict=True, frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        for key in table if isinstance(table, dict) else []:
            if key not in cls.model_fields:
                close = difflib.get_close_matches(key.lower(), list(cls.model_fields), 1)
                keys = f"the keys here are {', '.join(cls.model_fields)}"
                hint = f"did you mean {close[0]!r}?" if close else keys
                raise ValueError(f"unknown key {key!r}; {hint}")
        return table

    def given(self, *names: str) -> dict[str, Any]:
        """Return those of the keys, or of all keys, that the file sets."""
        return {
            n: getattr(self, n)
            for n in names or self.model_fields_set
            if n in self.model_fields_set
        }


def _form(value: Any) -> str:
    """Return which member of a union a value is meant as, so that it gets only that one's error."""
    if not isinstance(value, dict):
        return "<list>" if isinstance(value, list) else "<text>" if isinstance(value, str) else "<>"
    if isinstance(value.get("gradient"), list):
        return "<plane>"
    if isinstance(value.get("file"), str):
        return "<file>"
    return "<points>" if isinstance(value.get("points"), list) else "<table>"


def _either(expected: str) -> Discriminator:
    return Discriminator(
        _form, custom_error_type="form", custom_error_message=f"expected {expected}"
    )


_file_or_table = BeforeValidator(lambda value: {"file": value} if isinstance(value, str) else value)
Number = Annotated[float, Tag("<>")]
Numbers = Annotated[Number | Annotated[list[float], Tag("<list>")], _either("a number or a list")]
Name = Annotated[str, Limits(min_length=1)]
Points = list[list[float]]
PartName = Annotated[
    Annotated[int, Tag("<>")] | Annotated[str, Tag("<text>")], _either("a name or a numeric tag")
]


_End = Number | Annotated[Literal["min", "max"], Tag("<text>")]
_END = 'a number, "min" or "max"'
_Ends = Annotated[list[Annotated[_End, _either(_END)]], Limits(min_length=2, max_length=2)]
Extent = Annotated[_End | Annotated[_Ends, Tag("<list>")], _either(f"{_END}, or a pair of these")]


class Box(Section):
    x: Extent | None = None
    y: Extent | None = None
    z: Extent | None = None


class MeshFile(Section):
    file: str
    tags: str | None = None
    boundaries: dict[str, Box] = {}
    regions: dict[str, Box] = {}
    refine: Annotated[int, Limits(ge=0, le=8)] = 0


class Sheet(Section):
    file: str
    columns: dict[str, str] = {}
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None


FromSheet = Annotated[Sheet, Tag("<file>")]


class PlaneTable(Section):
    value: float
    gradient: list[float]
    at: list[float] | None = None


class LineTable(Section):
    points: Points
    values: list[float]


_Plane = Annotated[PlaneTable, Tag("<plane>")]
_Profiles = Number | _Plane | Annotated[LineTable, Tag("<points>")] | FromSheet
_PROFILE = "a number, {value, gradient, at}, {points, values} or {file}"
Profile = Annotated[_Profiles, _either(_PROFILE)]
ByBoundary = Annotated[
    _Profiles | Annotated[dict[str, Profile], Tag("<table>")],
    _either(f"a table by boundary, or {_PROFILE}"),
]
_InCells = Number | _Plane | Annotated[str, Tag("<text>")]
_IN_CELLS = "a number, the name of cell data or {value, gradient, at}"
InCells = Annotated[_InCells, _either(_IN_CELLS)]
ByRegion = Annotated[
    _InCells | Annotated[dict[str, InCells], Tag("<table>")],
    _either(f"a table by region, or {_IN_CELLS}"),
]


class Covariance(Section):
    kind: Annotated[
        Literal["matern", "exponential", "gaussian"],
        BeforeValidator(lambda kind: kind.lower() if isinstance(kind, str) else kind),
    ]
    nu: float | None = None
    length: Numbers
    angle: Numbers = 0.0
    log_variance: float | None = None
    log10_variance: float | None = None

    @model_validator(mode="after")
    def _nu_is_for_matern(self) -> Covariance:
        if (self.kind == "matern") != (self.nu is not None):
            raise ValueError('nu must be given with kind = "matern", and only then')
        return self


class ZoneTable(Section):
    covariance: Covariance | None = None
    log_mean: InCells | None = None
    log10_mean: InCells | None = None
    median: InCells | None = None


class BoreholeTable(Section):
    points: Points
    log_values: list[float] | None = None
    log10_values: list[float] | None = None
    noise_std: Numbers | None = None
    log10_noise_std: Numbers | None = None
    names: list[Name] | None = None


class BoreholeSheet(Sheet):
    noise_std: float | None = None
    log10_noise_std: float | None = None


class FieldTable(Section):
    n_modes: int | None = None
    captured: float | None = None
    covariance: Covariance | None = None
    log_mean: ByRegion | None = None
    log10_mean: ByRegion | None = None
    median: ByRegion | None = None
    zones: dict[str, ZoneTable] = {}
    boreholes: (
        Annotated[
            Annotated[BoreholeSheet, Tag("<file>")] | Annotated[BoreholeTable, Tag("<points>")],
            _either("a file's name, {file} or {points, log_values}"),
            _file_or_table,
        ]
        | None
    ) = None

    @model_validator(mode="after")
    def _one_way(self) -> FieldTable:
        if self.zones and (both := self.given("covariance", *MEANS)):
            raise ValueError(f"with zones, give {min(both)} in each zone and not here")
        if not self.zones and self.covariance is None:
            raise ValueError("give a covariance, or zones that each have one")
        return self


class Robin(Section):
    conductance: Profile
    level: Profile


class WellTable(Section):
    points: Points
    rates: list[float]


Tensor = Annotated[list[Numbers], Tag("<list>")]


class Equation(Section):
    source: ByRegion = 0.0
    dirichlet: ByBoundary | None = None
    inflow: ByBoundary | None = None
    robin: dict[str, Robin] | None = None
    wells: (
        Annotated[
            FromSheet | Annotated[WellTable, Tag("<points>")],
            _either("a file's name, {file} or {points, rates}"),
            _file_or_table,
        ]
        | None
    ) = None
    degree: int = 1
    anisotropy: (
        Annotated[
            Tensor | Annotated[dict[str, Tensor], Tag("<table>")],
            _either("a diagonal, a matrix, or a table of these by region"),
        ]
        | None
    ) = None


class SensorSheet(Sheet):
    kind: str


class SensorTable(Section):
    kind: str
    points: Points
    names: list[Name] | None = None


class OutflowTable(Section):
    kind: str
    boundary: PartName | None = None
    name: Name | None = None


class AverageTable(Section):
    kind: str
    region: PartName | None = None
    name: Name | None = None


class NodesTable(Section):
    kind: str
    name: Name | None = None


def _observable_form(table: Any) -> str:
    kind = str(table.get("kind")).lower() if isinstance(table, dict) else ""
    return "<sensor table>" if kind == "sensors" and "points" in table else f"<{kind}>"


ObservableTable = Annotated[
    Annotated[SensorSheet, Tag("<sensors>")]
    | Annotated[SensorTable, Tag("<sensor table>")]
    | Annotated[OutflowTable, Tag("<outflow>")]
    | Annotated[AverageTable, Tag("<average>")]
    | Annotated[NodesTable, Tag("<field>")],
    Discriminator(
        _observable_form,
        custom_error_type="form",
        custom_error_message='expected kind = "sensors", "outflow", "average" or "field"',
    ),
]


class FitTable(Section):
    tol: Annotated[float, Limits(ge=0)] | None = None
    max_solves: Annotated[int, Limits(ge=4)] | None = None
    test_solves: Annotated[int, Limits(ge=0)] | None = None
    transform: Literal["auto", "log", "none"] | None = None
    activation: str | None = None
    seed: Annotated[int, Limits(ge=0)] | None = None


class StudyFile(Section):
    mesh: Annotated[MeshFile, _file_or_table]
    field: FieldTable
    equation: Equation | None = None
    observables: Annotated[list[ObservableTable], Limits(min_length=1)]
    fit: FitTable = FitTable()


def explain(error: ValidationError) -> str:
    """Return every fault on one line, each with the path of its key."""
    faults = []
    for fault in error.errors():
        steps = [f"[{s + 1}]" if isinstance(s, int) else f".{s}" for s in fault["loc"]]
        key = "".join(step for step in steps if not step.startswith(".<")).lstrip(".")
        text = fault["msg"].removeprefix("Value error, ").replace("Input should be", "expected")
        if fault["type"] == "missing":
            text = "this key is missing"
        elif fault["type"] in ("model_type", "dict_type"):
            text = f"expected a table, not {fault['input']!r:.80}"
        elif fault["type"] != "value_error":
            text += f", not {fault['input']!r:.80}"
        faults.append(f"{key}: {text}" if key else text)
    return "; ".join(faults)
