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

from ..fem import Average, Diffusion, Observable, ResponseMap
from ..fields import KLModes, karhunen_loeve
from ..network import check_activation
from ..storage import StrPath
from . import schema
from .site import Site, site_mesh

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
    files: list[Path]
    """The study file and every file that it names."""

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
        site = Site(path.parent, site_mesh(path.parent, spec.mesh))
    with _within(path, "field"):
        field = site.field(spec.field)
    with _within(path, "equation"):
        pde = None if spec.equation is None else site.equation(spec.equation)
        # A stand-in for the modes finds the remaining faults before any long work.
        model = ResponseMap(KLModes(site.mesh, np.ones((1, site.mesh.nelements))), Average(), pde)
    with _within(path, "observables"):
        observables = [site.observable(table) for table in spec.observables]
        model.with_observable(observables)
    files = [path, *(path.parent / name for name in _files(spec))]
    return Study(path, site.mesh, field, pde, observables, options, files)


def _files(item: Any) -> Iterator[str]:
    if isinstance(item, schema.Sheet | schema.MeshFile):
        yield item.file
    elif isinstance(item, schema.Section | dict | list):
        for inner in item if isinstance(item, list) else dict(item).values():
            yield from _files(inner)


@contextmanager
def _within(path: Path, section: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {section}: {error}") from error
    except OSError as error:
        raise ValueError(f"{path}: {section}: {error.filename}: {error.strerror}.") from error
