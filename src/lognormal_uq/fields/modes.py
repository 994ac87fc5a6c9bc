"""The log-coefficient as a sum of modes with independent standard Gaussian weights."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import skfem
from numpy.typing import ArrayLike

from ..core.arrays import Array, State, as_samples, finite, read_only
from ..core.memory import require_memory
from ..meshes import cell_nodes, centroids, mesh_from_state, mesh_state, prepare_mesh
from ..meshes.geometry import shape_functions
from ..meshes.parts import on_split_cells, values_at
from ..meshes.prepare import used_nodes
from .logarithms import twin
from .prior import Prior


@dataclass(frozen=True, init=False, eq=False, repr=False)
class KLModes:
    """log a = log_mean + sum_j y_j psi_j on a mesh, with y standard Gaussian.

    `psi` is a function that maps x (dim, n) to (n_modes, n), or an array (n_modes, n_cells).
    `log_mean` (default 0), or its base-10 twin `log10_mean`, is a number, a cell array, a function
    of x, the name of cell data in the mesh's file, or a dict of these by region. The modes are
    always in natural logarithms.
    """

    mesh: skfem.Mesh
    psi: Array
    """The modes at the cell centroids, (n_modes, n_cells)."""
    log_mean: Array
    """The mean of log a at the cell centroids, (n_cells,)."""
    b: Array
    """The sup norms max |psi_j| over the centroids, (n_modes,)."""
    eigenvalues: Array | None
    """The covariance operator's eigenvalues, for modes from `karhunen_loeve`."""
    captured: float | None
    """The share of the field's variance that the modes keep, where it is known."""
    prior: Prior | None
    """The field that `karhunen_loeve` truncated. A file keeps it for built-in covariances."""
    _nodal: Array | None
    _psi_function: Callable[[Array], ArrayLike] | None
    _mean_function: Callable[[Array], Array] | None

    def __init__(
        self, mesh: skfem.Mesh, psi: Any, log_mean: Any = None, *, log10_mean: Any = None
    ) -> None:
        mesh = prepare_mesh(mesh)
        mean, mean_function = mean_of(mesh, log_mean, log10_mean)
        values = psi(centroids(mesh)) if callable(psi) else on_split_cells(mesh, np.atleast_1d(psi))
        self._fill(
            mesh=mesh,
            log_mean=mean,
            psi=read_only(_modes(values, mesh.nelements, "cell")),
            _psi_function=psi if callable(psi) else None,
            _mean_function=mean_function,
        )

    def _fill(self, **values: Any) -> None:
        """Set the attributes, taking over the arrays without a copy."""
        psi = values["psi"]
        values["b"] = np.maximum(psi.max(axis=1), -psi.min(axis=1))
        for name in self.__dataclass_fields__:
            value = values.get(name)
            if isinstance(value, np.ndarray):
                value = np.ascontiguousarray(value).view()
                value.flags.writeable = False
            object.__setattr__(self, name, value)

    @classmethod
    def _of(cls, **values: Any) -> KLModes:
        modes = object.__new__(cls)
        modes._fill(**values)
        return modes

    @classmethod
    def from_nodal(
        cls, mesh: skfem.Mesh, psi: ArrayLike, log_mean: Any = None, *, log10_mean: Any = None
    ) -> KLModes:
        """Return the modes that interpolate nodal values (n_modes, n_nodes).

        The mean is as in the constructor, or has one value for each node.
        """
        clean, used = prepare_mesh(mesh), used_nodes(mesh)

        def on_used(values: Array) -> Array:
            return values[..., used] if values.shape[-1:] == used.shape else values

        nodal = read_only(_modes(on_used(np.asarray(psi)), clean.p.shape[1], "node"))
        centre = clean.refdom.p.mean(axis=1, keepdims=True)
        mean, factor, name = twin("log_mean", log_mean, log10_mean, default=0.0)
        if np.shape(mean) not in (used.shape, nodal.shape[1:]):
            modes = cls(
                clean, _interpolate(clean, nodal, centre)[..., 0], log_mean, log10_mean=log10_mean
            )
            return cls._of(**vars(modes) | {"_nodal": nodal})
        nodal_mean = factor * finite(on_used(np.asarray(mean)), name)
        both = np.vstack([nodal, nodal_mean])
        values = _interpolate(clean, both, centre)[..., 0]
        return cls._of(mesh=clean, psi=values[:-1], log_mean=values[-1], _nodal=both)

    @property
    def n_modes(self) -> int:
        return len(self.psi)

    def log_coefficient(self, y: ArrayLike) -> Array:
        """Return log a at the cell centroids: (n, n_modes) to (n, n_cells)."""
        samples, single = as_samples(y, self.n_modes)
        what = f"log a for {len(samples):,} samples"
        require_memory(8 * len(samples) * self.log_mean.size, what, "pass fewer at a time")
        values = samples @ self.psi
        values += self.log_mean
        return values[0] if single else values

    @property
    def log_variance(self) -> Array:
        """The variance of log a that the modes give each cell, (n_cells,)."""
        return np.einsum("jc,jc->c", self.psi, self.psi)

    def at(self, basis: skfem.CellBasis) -> tuple[Array, Array] | None:
        """Return log_mean (n,) and psi (n_modes, n) at a basis's quadrature points, cell by cell.

        Returns None if both are constant in each cell.
        """
        if self._psi_function is None and self._mean_function is None and self._nodal is None:
            return None
        x = np.asarray(basis.global_coordinates())
        what = f"{self.n_modes} modes at {x[0].size:,} quadrature points"
        require_memory(16 * self.n_modes * x[0].size, what, "use fewer modes or cells")
        mean = np.repeat(self.log_mean, x.shape[2])
        if self._mean_function is not None:
            mean = self._mean_function(x).ravel()
        if self._psi_function is not None:
            return mean, _modes(self._psi_function(x.reshape(len(x), -1)), x[0].size, "point")
        if self._nodal is None:
            return mean, np.repeat(self.psi, x.shape[2], axis=1)
        values = _interpolate(self.mesh, self._nodal, basis.X).reshape(len(self._nodal), -1)
        return values[-1] if len(values) > self.n_modes else mean, values[: self.n_modes]

    def state(self) -> State:
        """Return the modes as plain data. Functions are stored as their values at the centroids."""
        names = ("psi", "log_mean", "eigenvalues", "captured", "_nodal")
        known = {name.lstrip("_"): getattr(self, name) for name in names}
        known["prior"] = self.prior and self.prior.state()
        return {"mesh": mesh_state(self.mesh)} | {k: v for k, v in known.items() if v is not None}

    @classmethod
    def from_state(cls, state: State) -> KLModes:
        """Return the modes that `state` describes."""
        mesh = mesh_from_state(state["mesh"])
        prior = Prior.from_state(state["prior"]) if "prior" in state else None
        return cls._of(**state | {"mesh": mesh, "prior": prior, "_nodal": state.get("nodal")})

    def __reduce__(self) -> tuple[Any, ...]:
        return KLModes.from_state, (self.state(),)

    def __repr__(self) -> str:
        share = "" if self.captured is None else f", {self.captured:.1%} of the variance"
        return f"<KLModes: {self.n_modes} modes on {self.mesh.nelements:,} cells{share}>"


def mean_of(
    mesh: skfem.Mesh, log_mean: Any, log10_mean: Any
) -> tuple[Array, Callable[[Array], Array] | None]:
    """Return the mean of ln a at the centroids and, if it varies within cells, at any points."""
    mean, factor, name = twin("log_mean", log_mean, log10_mean, default=0.0)
    mean = dict(mean) if isinstance(mean, Mapping) else mean

    def mean_at(points: Array) -> Array:
        return factor * values_at(mesh, mean, points, name)

    varies = any(map(callable, mean.values() if isinstance(mean, dict) else [mean]))
    return mean_at(centroids(mesh)[:, :, None])[:, 0], mean_at if varies else None


def _modes(values: ArrayLike, n: int, item: str) -> Array:
    array = finite(values, "psi")
    if array.ndim != 2 or array.shape[1] != n or len(array) == 0:
        raise ValueError(
            f"psi has shape {array.shape}, but must be (n_modes, {n}): one row for each mode, "
            f"at least one, and one column for each {item}."
        )
    return array


def _interpolate(mesh: skfem.Mesh, nodal: Array, reference: Array) -> Array:
    """Map nodal values (m, n_nodes) to (m, n_cells, n) at the reference points (dim, n)."""
    phi, nodes = shape_functions(mesh, reference)[0], cell_nodes(mesh).T
    return np.array([row[nodes] @ phi for row in nodal])
