"""The result of an inversion."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..core.arrays import Array, count
from ..core.threads import spans
from ..storage import StrPath
from .diagnostics import ess_and_rhat, spread_out
from .gaussian import LowRankGaussian
from .netcdf import read_posterior, write_posterior
from .noise import Observations

RHAT_LIMIT, ESS_LIMIT = 1.05, 100
_LONG_MOVE = 120  # steps
_SHIFT_LIMIT = 0.5  # in posterior standard deviations
_ERROR_LIMIT, _MISFIT_LIMIT = 1.0, 3.0  # in units of the noise
_METHODS = {
    "direct": "the model's, from its own gradients",
    "screened": "the model's, with proposals screened by the surrogate",
    "refitted": "the model's, with proposals screened by a surrogate refitted near the posterior",
    "surrogate": "the surrogate's, not checked by the model",
}


@dataclass(frozen=True)
class Run:
    """How the draws were made: see `Posterior`."""

    method: str
    solves: int
    surrogate_error: float
    surrogate_shift: float
    misfit: float
    peaks: int
    seed: str
    thin: int


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """Draws of y given the data.

    samples: (chains, draws, n_modes).
    laplace: the Laplace approximation, with `.mean`, `.std` and `.covariance`.
    observations: the data and noise, with `.names`, `.values` and `.std`.
    stats: `lp`, `acceptance_rate`, `diverging` and `n_steps`, each (chains, draws).
    run: `.method` ("direct", "screened", "refitted" or "surrogate"); `.solves` of the model;
        `.misfit`, the root mean square residual at the MAP point in units of the noise; the
        number of `.peaks` that the search for the MAP point found; and `.surrogate_shift`, how far
        the surrogate's error alone would move the posterior, in its standard deviations; and
        `.thin`, the moves for each draw.
    model: what `predict` evaluates. A file keeps it only if it is a `ResponseMap` or a `Surrogate`.
    """

    samples: Array
    laplace: LowRankGaussian
    observations: Observations
    stats: dict[str, np.ndarray]
    run: Run
    model: Any

    @property
    def map(self) -> Array:
        """The point of highest posterior density, (n_modes,)."""
        return self.laplace.mean

    @property
    def mean(self) -> Array:
        """The posterior mean of y."""
        return self.samples.mean(axis=(0, 1))

    @property
    def std(self) -> Array:
        """The posterior standard deviation of y."""
        return self.samples.std(axis=(0, 1), ddof=1)

    @cached_property
    def _diagnostics(self) -> tuple[Array, Array]:
        return ess_and_rhat(self.samples)

    @property
    def ess(self) -> Array:
        """The bulk effective sample size of each mode, over all chains."""
        return self._diagnostics[0]

    @property
    def rhat(self) -> Array:
        """The rank-normalised split R-hat of each mode."""
        return self._diagnostics[1]

    @property
    def mixed(self) -> bool:
        """Whether every R-hat is at most 1.05 and every effective sample size at least 100."""
        return bool(self.rhat.max() <= RHAT_LIMIT and self.ess.min() >= ESS_LIMIT)

    @property
    def surrogate_error(self) -> float | None:
        """The given surrogate's root mean square error under the posterior, in units of the noise.

        It is that of the worst observation; None without a surrogate, or a model to compare with.
        """
        return None if np.isnan(self.run.surrogate_error) else self.run.surrogate_error

    @property
    def concerns(self) -> list[str]:
        """The reasons, if any, not to trust the draws."""
        found = []
        if not self.mixed:
            steps = self.stats["n_steps"].mean() / self.run.thin
            remedy = "max_steps" if steps > _LONG_MOVE else "draws"
            found.append(
                f"The chains have not mixed: the largest R-hat is {self.rhat.max():.3f} (limit "
                f"{RHAT_LIMIT}) and the smallest effective sample size {self.ess.min():.0f} (limit "
                f"{ESS_LIMIT}). Do not rely on these draws; raise {remedy}, or thin."
            )
        if self.run.peaks > 1 and (len(self.samples) == 1 or not self.mixed):
            found.append(
                f"The posterior has at least {self.run.peaks} peaks. Unless several chains agree, "
                "the share of draws near a peak need not be its probability."
            )
        error, shift = self.run.surrogate_error, self.run.surrogate_shift
        if self.run.method == "surrogate" and (error > _ERROR_LIMIT or shift > _SHIFT_LIMIT):
            found.append(
                f"The surrogate's error under the posterior is {error:.2g} times the noise and "
                f"shifts it by about {shift:.2g} standard deviations, so these draws are not the "
                "model's posterior; use exact=True."
            )
        if self.run.misfit > _MISFIT_LIMIT:
            found.append(
                f"The model does not fit the data: at the MAP point the residuals are "
                f"{self.run.misfit:.3g} times the noise. Check the units, the noise and the prior."
            )
        return found

    def thinned(self, n: int | None = None) -> Array:
        """Return at most n evenly spaced draws of all chains as (n, n_modes); None is all."""
        draws = self.samples.reshape(-1, self.samples.shape[2])
        return draws if n is None else spread_out(draws, count(n, "n"))

    def _response_map(self, purpose: str) -> Any:
        if not hasattr(self.model, "kl_modes"):
            raise ValueError(f"{purpose} needs a posterior of a ResponseMap or of its surrogate.")
        return self.model

    @property
    def log_coefficient_mean(self) -> Array:
        """The posterior mean of log a in each cell."""
        return self._response_map("A map of log a").kl_modes.log_coefficient(self.mean)

    @cached_property
    def log_coefficient_std(self) -> Array:
        """The posterior standard deviation of log a in each cell."""
        psi = self._response_map("A map of log a").kl_modes.psi
        covariance = np.atleast_2d(np.cov(self.thinned(), rowvar=False))
        blocks = (psi[:, cells] for cells in spans(psi.shape[1], 4096))
        variance = np.concatenate([np.sum(covariance @ b * b, axis=0) for b in blocks])
        return np.sqrt(np.maximum(variance, 0))

    def predict(self, observable: Any = None, n: int | None = 2000) -> Array:
        """Return the noise-free values (n, n_outputs) at n evenly spaced draws; None is all draws.

        `observable` is an observable of the same equation, or a list of them; or any model of the
        same modes, such as a surrogate. By default it is the observed outputs.
        """
        if hasattr(observable, "n_modes"):
            model = observable
        elif observable is None and self.model is not None:
            model = self.model
        else:
            model = self._response_map("A prediction").with_observable(observable)
        return model(self.thinned(n))

    def save(self, path: StrPath) -> None:
        """Write a netCDF file that `arviz.from_netcdf` and `lognormal_uq.load` both open."""
        write_posterior(path, self)

    @classmethod
    def load(cls, path: StrPath) -> Posterior:
        """Read what `save` wrote."""
        fields = read_posterior(path)
        return cls(run=Run(**fields.pop("run")), **fields)

    def __repr__(self) -> str:
        chains, draws, n_modes = self.samples.shape
        observed = self.observations.observed
        rows = {
            "posterior": _METHODS[self.run.method],
            "observations": f"{observed.sum()} of {len(observed)} outputs",
            "draws": f"{chains} chains of {draws:,}, {n_modes} modes, {self.run.solves:,} solves",
            "accepted": f"{self.stats['acceptance_rate'].mean():.0%} of the moves",
            "effective size": f"{self.ess.min():,.0f} at least",
            "R-hat": f"{self.rhat.max():.3f} at most: {'mixed' if self.mixed else 'NOT MIXED'}",
            "misfit at MAP": f"{self.run.misfit:.2f} times the noise",
        }
        if self.surrogate_error is not None:
            rows["surrogate error"] = f"{self.surrogate_error:.2g} times the noise"
        return "\n".join([*(f"{key:<17}{text}" for key, text in rows.items()), *self.concerns])
