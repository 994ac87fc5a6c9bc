"""What is read from the solution. A list of observables stacks their outputs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import skfem
from scipy import sparse
from skfem.quadrature import get_quadrature

from ..core.arrays import finite, read_only
from ..meshes import Part, locate, select_cells, select_facets
from ..meshes.geometry import format_point
from ..meshes.locate import as_points
from ..meshes.parts import label_of
from .readout import Readout
from .space import Space
from .system import System


class Observable(ABC):
    """A set of named outputs, each linear in u and in the flows."""

    @abstractmethod
    def assemble(self, space: Space, system: System) -> tuple[Readout, list[str]]:
        """Return the outputs as matrices, and a name for each."""

    def given_names(self) -> Sequence[str]:
        """Return the names that the user chose."""
        name = getattr(self, "name", None)
        return [] if name is None else [str(name)]


@dataclass(frozen=True, eq=False)
class PointValues(Observable):
    """u at `points` (n, dim), with one of `names` for each."""

    points: Any
    names: Sequence[str] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "points", read_only(finite(self.points, "points")))
        if self.names is not None:
            names = [self.names] if isinstance(self.names, str) else self.names
            object.__setattr__(self, "names", tuple(map(str, names)))

    def given_names(self) -> Sequence[str]:
        return self.names or []

    def assemble(self, space: Space, system: System) -> tuple[Readout, list[str]]:
        points = as_points(self.points, space.mesh.dim())
        if self.names is not None and len(self.names) != len(points):
            raise ValueError(f"There are {len(points)} points but {len(self.names)} names.")
        probes = space.probes(*locate(space.mesh, points, self.names))
        names = self.names or [f"u{format_point(x)}" for x in points]
        return Readout.of_heads(probes, system.level), list(names)


@dataclass(frozen=True, eq=False)
class Average(Observable):
    """The mean of u over a region, or over the whole domain."""

    region: Part = None
    name: str | None = None

    def assemble(self, space: Space, system: System) -> tuple[Readout, list[str]]:
        inside = np.zeros((space.mesh.nelements, 1))
        inside[select_cells(space.mesh, self.region)] = 1.0
        weights = space.cell_integrals(inside, space.order)
        heads = sparse.csr_array(weights[None] / weights.sum())
        return Readout.of_heads(heads, system.level), [_name(self, "average", self.region)]


@dataclass(frozen=True, eq=False)
class Outflow(Observable):
    """The integral of -a du/dn over a boundary, or over the whole outer boundary.

    Inflow, Robin and no-flow facets give their own flux. Fixed facets share out their nodes'
    residual by size, so the parts of any partition of the boundary add up to the sources. On an
    inner line with a condition, such as a river, it is what the line takes from both sides.
    """

    boundary: Part = None
    name: str | None = None

    def assemble(self, space: Space, system: System) -> tuple[Readout, list[str]]:
        facets = select_facets(space.mesh, self.boundary)
        closed = np.setdiff1d(facets, system.facets)
        if len(inner := np.setdiff1d(closed, select_facets(space.mesh, None))):
            raise ValueError(
                f"Outflow({label_of(self.boundary)}) holds {len(inner)} inner facets with no "
                "condition, where water crosses but does not leave; give that line a dirichlet, "
                "robin or inflow condition, or choose a part of the outer boundary."
            )
        chosen = np.isin(system.facets, facets).astype(float)
        return system.outflows.combine(chosen[None]), [_name(self, "outflow", self.boundary)]


@dataclass(frozen=True, eq=False)
class Functional(Observable):
    """G = l(u) for a `skfem.LinearForm` l, or its integrand (v, w), over the domain or a region."""

    linear_form: Any
    name: str | None = None
    region: Part = None

    def __post_init__(self) -> None:
        other_form = isinstance(self.linear_form, skfem.BilinearForm | skfem.Functional)
        if other_form or not callable(self.linear_form):
            raise ValueError(
                "Functional takes a skfem.LinearForm or its integrand, a function of (v, w), "
                f"not a {type(self.linear_form).__name__}."
            )

    def assemble(self, space: Space, system: System) -> tuple[Readout, list[str]]:
        form = self.linear_form
        form = form if isinstance(form, skfem.LinearForm) else skfem.LinearForm(form)
        cells = None if self.region is None else select_cells(space.mesh, self.region)
        rule = get_quadrature(space.mesh.refdom, min(2 * space.element.maxdeg, 8))
        basis = space.cell_basis(rule, cells)
        weights = finite(form.assemble(basis), "The functional's assembled vector")
        heads = sparse.csr_array(weights[None])
        return Readout.of_heads(heads, system.level), [_name(self, "functional", self.region)]


@dataclass(frozen=True, eq=False)
class Field(Observable):
    """u at every node, in the order of `ResponseMap.nodes`. Its outputs pool their error."""

    name: str | None = None

    def assemble(self, space: Space, system: System) -> tuple[Readout, list[str]]:
        heads, name = sparse.eye_array(space.n_nodes, format="csr"), _name(self, "u", None)
        return Readout.of_heads(heads, system.level), [f"{name}[{i}]" for i in range(space.n_nodes)]


def _name(observable: Observable, kind: str, part: Part) -> str:
    label = str(getattr(part, "__name__", part))
    default = kind if part is None or label == "<lambda>" else f"{kind}({label})"
    return next(iter(observable.given_names()), default)


def as_observables(observable: Observable | Sequence[Observable]) -> list[Observable]:
    """Return one observable or several as a list, refusing anything else and repeated names."""
    items = list(observable) if isinstance(observable, list | tuple) else [observable]
    checked = [item for item in items if isinstance(item, Observable)]
    if not items or len(checked) < len(items):
        raise ValueError(
            f"The observable is {observable!r:.80}, but must be PointValues(...), Average(...), "
            "Outflow(...), Functional(...), Field(), or a list of at least one of these."
        )
    for name, times in Counter(name for item in checked for name in item.given_names()).items():
        if times > 1:
            raise ValueError(f"{times} outputs are named {name!r}; give each its own name.")
    return checked


@dataclass(frozen=True)
class Outputs:
    """Assembled observables. Outputs with one label in `groups` pool their error."""

    readout: Readout
    names: list[str]
    groups: np.ndarray


def assemble_outputs(observables: list[Observable], space: Space, system: System) -> Outputs:
    """Stack the observables. A default name that is already taken gets a number."""
    readouts, names, starts_group = [], [], []
    taken = Counter(name for item in observables for name in item.given_names())
    for item in observables:
        readout, own = item.assemble(space, system)
        if not item.given_names():
            for i, name in enumerate(own):
                taken[name] += 1
                own[i] = name if taken[name] == 1 else f"{name} #{taken[name]}"
        readouts.append(readout)
        names += own
        starts_group += [True] + [not isinstance(item, Field)] * (len(own) - 1)
    return Outputs(Readout.stack(readouts), names, np.cumsum(starts_group) - 1)
