"""The result of a fit."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from .. import storage
from ..chaos import HermiteChaos, MappedChaos, OutputMap, SobolIndices, statistics
from ..chaos.sobol import Groups
from ..core.arrays import Array, State
from ..network import Layers
from ..storage.locks import StrPath
from .fit.functions import as_function
from .fit.replay import Replay
from .fit.task import MAX_SOLVES, Options
from .job import continues, run, warn_unless_converged
from .report import Report
from .subject import Subject

if TYPE_CHECKING:
    from ..network import Network


class Surrogate(MappedChaos):
    """G(y) = output_map(latent_chaos(y)). Every statistic is that of G under Gaussian y.

    Statistics of outputs fitted in the logarithm are integrated on first use, with standard errors.
    """

    def __init__(
        self,
        latent_chaos: HermiteChaos,
        output_map: OutputMap,
        names: list[str],
        report: Report,
        layers: Layers | None,
        model: Any,
        record: State,
    ) -> None:
        """`model` may be the state of a `ResponseMap`; `record` is what the fit needs to go on."""
        super().__init__(latent_chaos, output_map)
        self.names, self.report, self.layers, self.record = names, report, layers, record
        self._model = model

    def __repr__(self) -> str:
        return (
            f"Surrogate({self.n_modes} modes, {self.n_outputs} outputs, "
            f"{self.latent_chaos.n_terms} terms, error {self.report.error:.2e})"
        )

    @property
    def model(self) -> Any:
        """The `ResponseMap` or function that was fitted; a function is not kept in a file."""
        if isinstance(self._model, dict):
            from ..fem import ResponseMap

            self._model = ResponseMap.from_state(self._model)
        return self._model

    @cached_property
    def network(self) -> Network | None:
        """The compiled network as a torch module, or None after `activation=None`."""
        if self.layers is None:
            return None
        from ..network import Network

        return Network(self.layers)

    def compile(self, tol: float, activation: str = "relu") -> Network:
        """Return the smallest network that the compiler finds within `tol` of the surrogate."""
        from ..network import compile_network

        return compile_network(self.latent_chaos, tol, activation, output_map=self.output_map)

    @cached_property
    def moments(self) -> statistics.Moments:
        """The mean and variance with their standard errors."""
        return statistics.moments(self)

    @property
    def mean(self) -> Array:
        """E G, (n_outputs,)."""
        return self.moments.mean.copy()

    @property
    def variance(self) -> Array:
        """Var G, (n_outputs,)."""
        return self.moments.variance.copy()

    @cached_property
    def _covariance(self) -> tuple[Array, Array]:
        return statistics.covariance(self, self.moments)

    @property
    def covariance(self) -> Array:
        """The covariance of the outputs, (n_outputs, n_outputs)."""
        return self._covariance[0].copy()

    @property
    def covariance_error(self) -> Array:
        """The standard error of `covariance`."""
        return self._covariance[1].copy()

    def sobol(self, groups: Groups | None = None) -> SobolIndices:
        """Return the Sobol indices of each mode, or of each group (a list of mode numbers)."""
        return statistics.sobol_indices(self, self.moments, groups)

    @cached_property
    def _distribution(self) -> statistics.Distribution:
        return statistics.Distribution(self)

    def quantile(self, q: ArrayLike, return_error: bool = False) -> Any:
        """Return quantiles of shape q.shape + (n_outputs,), and if asked their standard errors."""
        result = self._distribution.quantile(q)
        return result if return_error else result[0]

    def exceedance(self, level: ArrayLike, return_error: bool = False) -> Any:
        """Return P(G > level) for each output, and if asked its standard error.

        `level` is a number, one level for each output, or a column (k, 1) of levels for them all.
        """
        result = self._distribution.exceedance(level)
        return result if return_error else result[0]

    def with_model(self, model: Any) -> Surrogate:
        """Return this surrogate, attached to the model that it was fitted to."""
        parts = self.latent_chaos, self.output_map, self.names, self.report, self.layers
        return Surrogate(*parts, model, self.record)

    def grow(
        self,
        *,
        tol: float | None = None,
        max_solves: int | None = None,
        function: Any = None,
        value_and_jacobian: Any = None,
        executor: Any = None,
        progress: bool | None = None,
    ) -> Surrogate:
        """Return a surrogate that continues this fit, reusing its solves.

        `max_solves` includes the solves so far. Both settings stay as they were unless given, but a
        new `tol` alone allows at least the default `max_solves`. A surrogate of a plain function
        needs that `function` again after loading.
        """
        if tol and max_solves is None:
            max_solves = max(self.record["options"]["max_solves"], MAX_SOLVES)
        changes = {"tol": tol, "max_solves": max_solves}
        options = Options.from_state(
            self.record["options"] | {k: v for k, v in changes.items() if v is not None}
        )
        if options.max_solves <= self.report.solves:
            raise ValueError(
                f"max_solves={options.max_solves:,} leaves no room: it includes the "
                f"{self.report.solves:,} solves spent so far, so raise it."
            )
        model = (
            self.model
            if function is None
            else as_function(function, value_and_jacobian, self.n_modes)
        )
        if model is None:
            raise ValueError(
                "this surrogate holds no model to solve; pass function= as to fit_chaos."
            )
        subject = Subject(model, self.record["b"])
        if function is not None and not continues(subject, self.record):
            raise ValueError("function does not give the values that this surrogate was fitted to.")
        grown = Surrogate(**run(subject, options, self.record, executor, progress, Replay()))
        warn_unless_converged(grown.report)
        return grown

    def state(self) -> State:
        """Return the surrogate as plain data."""
        state = {
            "latent_chaos": self.latent_chaos.state(),
            "output_map": self.output_map.state(),
            "names": self.names,
            "report": self.report.state(),
            "fit": self.record,
        }
        if self.layers is not None:
            state["network"] = self.layers.state()
        if self.report.equation is not None:
            state["model"] = self._model if isinstance(self._model, dict) else self._model.state()
        return state

    @classmethod
    def from_state(cls, state: State) -> Surrogate:
        """Invert `state`."""
        return cls(
            HermiteChaos.from_state(state["latent_chaos"]),
            OutputMap.from_state(state["output_map"]),
            state["names"],
            Report.from_state(state["report"]),
            Layers.from_state(state["network"]) if "network" in state else None,
            state.get("model"),
            state["fit"],
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_state, (self.state(),)

    def save(self, path: StrPath) -> None:
        """Write an HDF5 checkpoint. A file at `path` is replaced only once the new one is whole."""
        with storage.create(path, "surrogate") as file:
            storage.write_state(file.create_group("surrogate", track_order=True), self.state())

    @classmethod
    def load(cls, path: StrPath) -> Surrogate:
        """Read what `save` wrote."""
        with storage.open_checked(path, "surrogate") as file:
            return cls.from_state(storage.read_state(file["surrogate"]))
