"""The finite-element map from the modes' weights to the observables."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array, IntArray, State, as_samples
from ..core.memory import require_memory
from ..core.weights import Weights, as_projection, given_weights, misfit_weights, projection_weights
from ..fields import KLModes
from ..linalg import LANES, METHODS
from .engine import Engine, Job
from .equation import Diffusion
from .errors import BREAKDOWN, OUT_OF_RANGE, SolveError
from .layout import Layout
from .observables import Observable, Outputs, as_observables, assemble_outputs
from .records import NotDataError, decode, encode
from .round_off import magnitudes
from .signs import possible_signs
from .space import Space
from .stiffness import stiffness_rule
from .system import assemble

Observables = Observable | Sequence[Observable]


class Evaluation(NamedTuple):
    """What `ResponseMap.evaluate` returns; what was not asked for is None."""

    values: Array
    jacobian: Array | None
    solution: Array | None


class ResponseMap:
    """y -> G(u), where u solves `pde` with log a = log_mean + sum_j y_j psi_j.

    y is (n, n_modes), or (n_modes,) for one sample, which drops the first axis of each result. A
    sample's result does not depend on the batch or the threads. Samples that fail raise one
    `SolveError`. The default `pde` is the model problem, Diffusion(source=1.0, dirichlet=0.0).
    `method` is "cholesky", "multigrid", or "auto" for the faster.

    `pde` and `observable` (a list) are None on a loaded model if they held a function.
    """

    pde: Diffusion | None
    observable: list[Observable] | None

    def __init__(
        self,
        kl_modes: KLModes,
        observable: Observables,
        pde: Diffusion | None = None,
        *,
        method: str = "auto",
    ) -> None:
        if method not in METHODS:
            raise ValueError(f"method={method!r} must be one of {', '.join(map(repr, METHODS))}.")
        self._method = method
        if not isinstance(kl_modes, KLModes) or not isinstance(pde, Diffusion | None):
            raise ValueError(
                "ResponseMap takes (KLModes, observable, Diffusion), not "
                f"({', '.join(type(item).__name__ for item in (kl_modes, observable, pde))})."
            )
        self.kl_modes, self.observable = kl_modes, as_observables(observable)
        self.pde = pde or Diffusion(source=1.0, dirichlet=0.0)
        self.description = str(self.pde) if pde else f"the default model problem: {self.pde}"
        self._space = Space(kl_modes.mesh, self.pde.degree)
        self._inside = _inside_cells(kl_modes, self._space)
        per_cell = len(self._coefficient[0]) // kl_modes.mesh.nelements
        self._system = assemble(self._space, self.pde, per_cell)
        self._outputs = assemble_outputs(self.observable, self._space, self._system)

    @cached_property
    def _space(self) -> Space:
        return Space(self.kl_modes.mesh, self._system.degree)

    @property
    def _coefficient(self) -> tuple[Array, Array]:
        return self._inside or (self.kl_modes.log_mean, self.kl_modes.psi)

    @cached_property
    def _layout(self) -> Layout:
        return Layout(self._system, *self._coefficient, self._method)

    @cached_property
    def _engine(self) -> Engine:
        return Engine(self._layout, self._outputs.readout)

    @property
    def n_modes(self) -> int:
        return self.kl_modes.n_modes

    @property
    def n_outputs(self) -> int:
        return len(self._outputs.names)

    @property
    def names(self) -> list[str]:
        return self._outputs.names

    @property
    def groups(self) -> IntArray:
        """A label for each output. Outputs with one label, such as a Field's, pool their error."""
        return self._outputs.groups

    @property
    def nodes(self) -> Array:
        """Where `solution` and `Field` give u, (n_nodes, dim): the mesh's vertices come first."""
        return self._space.nodes

    @property
    def method(self) -> str:
        """How values are solved for: "cholesky" or "multigrid"."""
        return self._layout.method.name()

    def __call__(self, y: ArrayLike) -> Array:
        """Return the outputs, (n, n_outputs)."""
        return self._run(*as_samples(y, self.n_modes))[0]

    def solution(self, y: ArrayLike) -> Array:
        """Return u at the nodes, (n, n_nodes)."""
        return self._run(*as_samples(y, self.n_modes), solution=True, carried=2)[2]

    def value_and_jacobian(self, y: ArrayLike) -> tuple[Array, Array]:
        """Return the outputs and their derivatives, (n, n_outputs, n_modes)."""
        return self._run(*as_samples(y, self.n_modes), self.n_outputs)[:2]

    def evaluate(self, y: ArrayLike, jacobian: bool = False, solution: bool = False) -> Evaluation:
        """Return the outputs, with the Jacobian and u if asked, from one factorisation."""
        r = self.n_outputs if jacobian else 0
        return Evaluation(*self._run(*as_samples(y, self.n_modes), r, solution=bool(solution)))

    def value_and_vjp(self, y: ArrayLike, w: ArrayLike) -> tuple[Array, Array]:
        """Return the outputs and w^T J, (n, n_modes), for w (n, n_outputs) or (n_outputs,)."""
        samples, single = as_samples(y, self.n_modes)
        weights = given_weights(w, (len(samples), self.n_outputs))
        values, product, _ = self._run(samples, single, 1, weights)
        return values, product[..., 0, :]

    def value_and_misfit_gradient(
        self, y: ArrayLike, data: ArrayLike, precision: ArrayLike
    ) -> tuple[Array, Array]:
        """Return G and J^T precision (G - data), for a precision matrix or its diagonal."""
        samples, single = as_samples(y, self.n_modes)
        weights = misfit_weights(data, precision, (len(samples), self.n_outputs))
        values, product, _ = self._run(samples, single, 1, weights)
        return values, product[..., 0, :]

    def value_and_projected_jacobian(
        self, y: ArrayLike, matrix: ArrayLike, logs: ArrayLike = False
    ) -> tuple[Array, Array]:
        """Return G and matrix @ dt/dy, (n, r, n_modes), with t = G, or log |G| where `logs`.

        It takes one factorisation and r adjoint solutions, however many the outputs are.
        """
        directions = as_projection(matrix, self.n_outputs)
        weights = projection_weights(directions, logs)
        return self._run(*as_samples(y, self.n_modes), len(directions), weights)[:2]

    def _run(
        self,
        y: Array,
        single: bool,
        r: int = 0,
        weights: Weights | None = None,
        solution: bool = False,
        carried: int = 0,
    ) -> tuple[Any, ...]:
        """Return the values, r rows of derivatives and u; a `SolveError` gets the one `carried`."""
        (n, n_modes), n_outputs, n_nodes = y.shape, self.n_outputs, len(self._system.level)
        needed = 8 * n * (n_outputs + r * n_modes + solution * n_nodes)
        require_memory(needed, f"The result for {n:,} samples", "pass fewer samples at a time")
        results: tuple[Any, ...] = (
            np.empty((n, n_outputs)),
            np.empty((n, r, n_modes)) if r else None,
            np.empty((n, n_nodes)) if solution else None,
        )
        flags = np.zeros((2, -(-n // LANES) * LANES))
        if n:
            self._engine.run(Job(y, flags, weights, *results))
        if np.count_nonzero(flags):
            out_of_range, broken = np.isnan(flags[:, :n])
            results[carried][failed := out_of_range | broken] = np.nan
            causes = [OUT_OF_RANGE] * out_of_range.any().item()
            causes += [BREAKDOWN] * (failed & ~out_of_range).any().item()
            raise SolveError(np.flatnonzero(failed), results[carried], ", or ".join(causes))
        return tuple([None if a is None else a[0] for a in results]) if single else results

    @cached_property
    def signs(self) -> np.ndarray:
        """For each output, 1 or -1 if it provably has that sign for every y, else 0."""
        positive, negative = possible_signs(self._system, self._outputs.readout)
        if not (positive | negative).any():
            return np.zeros(self.n_outputs, dtype=np.int8)
        values = self(np.zeros((1, self.n_modes)))
        margin = self.round_off(values)
        return (positive & (values[0] > margin)).astype(np.int8) - (
            negative & (values[0] < -margin)
        )

    @cached_property
    def _magnitudes(self) -> Array:
        return magnitudes(self._layout, self._engine.reading)

    def round_off(self, values: ArrayLike) -> Array:
        """Return the size of the round-off in each output, given `values` that the model returned.

        An output that varies by no more than this, such as the total outflow, is constant.
        """
        rows = np.abs(np.asarray(values, dtype=float)).reshape(-1, self.n_outputs)
        typical = np.median(rows, axis=0) if len(rows) else 0.0
        return self._layout.method.accuracy * self._magnitudes + 4 * np.spacing(typical)

    def _with(self, **changes: Any) -> ResponseMap:
        """Return a copy with these changes, without what was derived from the old values."""
        model = object.__new__(ResponseMap)
        vars(model).update(vars(self))
        for name in ("_layout", "_engine", "_magnitudes", "signs"):
            vars(model).pop(name, None)
        vars(model).update(changes)
        return model

    def project(self, matrix: ArrayLike) -> ResponseMap:
        """Return the model of matrix @ G, for a dense matrix (r, n_outputs)."""
        weights = as_projection(matrix, self.n_outputs)
        names = [f"component {i}" for i in range(len(weights))]
        outputs = Outputs(self._outputs.readout.combine(weights), names, np.arange(len(names)))
        return self._with(_outputs=outputs, observable=None, _layout=self._layout)

    def with_observable(self, observable: Observables) -> ResponseMap:
        """Return the same problem with other outputs, sharing its assembly and analysis."""
        items = as_observables(observable)
        outputs = assemble_outputs(items, self._space, self._system)
        return self._with(_outputs=outputs, observable=items, _layout=self._layout)

    def with_modes(self, kl_modes: KLModes) -> ResponseMap:
        """Return the same problem with other modes on the same mesh."""
        mesh, own = kl_modes.mesh, self.kl_modes.mesh
        if not (np.array_equal(mesh.p, own.p) and np.array_equal(mesh.t, own.t)):
            raise ValueError("The new modes lie on another mesh; build a new ResponseMap for them.")
        inside, per_cell = None, self._system.points_per_cell
        if per_cell > 1:
            inside = _inside_cells(kl_modes, self._space) or (
                np.repeat(kl_modes.log_mean, per_cell),
                np.repeat(kl_modes.psi, per_cell, axis=1),
            )
        return self._with(kl_modes=kl_modes, _inside=inside)

    def state(self) -> State:
        """Return the model as plain data, with functions as their assembled values."""
        state = {
            "modes": self.kl_modes.state(),
            "description": self.description,
            "method": self._method,
        }
        state |= {"system": encode(self._system), "outputs": encode(self._outputs)}
        if self._inside is not None:
            state["inside"] = {"log_mean": self._inside[0], "psi": self._inside[1]}
        for name, value in (("pde", self.pde), ("observable", tuple(self.observable or ()))):
            if value:
                with suppress(NotDataError):
                    state[name] = encode(value)
        return state

    @classmethod
    def from_state(cls, state: State) -> ResponseMap:
        """Return the model that `state` describes."""
        model = object.__new__(cls)
        model.kl_modes, model.description = KLModes.from_state(state["modes"]), state["description"]
        model._method = state["method"]
        model._system, model._outputs = decode(state["system"]), decode(state["outputs"])
        inside, observable = state.get("inside"), decode(state.get("observable"))
        model._inside = inside and (inside["log_mean"], inside["psi"])
        model.pde, model.observable = decode(state.get("pde")), observable and list(observable)
        return model

    def __reduce__(self) -> tuple[Any, ...]:
        return ResponseMap.from_state, (self.state(),)

    def __repr__(self) -> str:
        return (
            f"<ResponseMap: {self.n_modes} modes to {self.n_outputs} outputs; {self.description}>"
        )


def _inside_cells(modes: KLModes, space: Space) -> tuple[Array, Array] | None:
    """Return log_mean and psi at the quadrature points, where centroids would cost an order."""
    if space.degree == 1:
        return None
    return modes.at(space.cell_basis(stiffness_rule(space)))
