"""Delayed acceptance: a surrogate steers the trajectories, and one solve decides on each."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..core.arrays import Array
from .density import LogPosterior
from .diagnostics import spread_out
from .hmc import Chains, Transition, Tuning, hmc_move
from .local_fit import fit_near
from .warmup import WarmedUp, WarmUp, starting_points

_PROBES = 128  # solves for each check of a surrogate
_GOOD, _USEFUL = 0.65, 0.35  # shares of the screened proposals that the solver accepts
_HOPELESS = 3.0  # the length of the error vector, in units of the noise


@dataclass(frozen=True)
class Screen:
    """A surrogate's density, the chains warmed up on it, and where it came from."""

    density: LogPosterior
    warmed: WarmedUp
    refitted: bool


def screened_move(
    truth: LogPosterior,
    screen: LogPosterior,
    chains: Chains,
    exact: Array,
    tuning: Tuning,
    rng: np.random.Generator,
) -> tuple[Chains, Array, Transition]:
    """Advance chains on `screen`, whose true log-densities are `exact`, keeping `truth` invariant.

    The move on `screen` is reversible, so accepting it with probability min(1, w' / w), where
    w = truth / screen, gives detailed balance for `truth` whatever the surrogate's error.
    """
    proposed, transition = hmc_move(screen, chains, tuning, rng)
    proposed_exact = exact.copy()
    if (moved := transition.accepted).any():
        proposed_exact[moved] = truth(proposed.y[moved])
    log_ratio = (proposed_exact - proposed.log_density) - (exact - chains.log_density)
    accepted = moved & (-rng.standard_exponential(len(exact)) < log_ratio)
    return (
        chains.replaced(accepted, proposed),
        np.where(accepted, proposed_exact, exact),
        replace(transition, accepted=accepted),
    )


def error_in_noise_units(truth: LogPosterior, screen: LogPosterior, y: Array) -> Array:
    """Return the root mean square over the rows y of each whitened observation's error."""
    errors = screen.residuals(y) - truth.residuals(y)
    return np.sqrt(np.mean(np.where(np.isnan(errors), np.inf, errors) ** 2, axis=0))


def _acceptance(truth: LogPosterior, screen: LogPosterior, draws: Array) -> float:
    """Predict the solver's acceptance rate, E min(w, w') / E w, from draws of `screen`."""
    y = spread_out(draws, _PROBES)
    log_weights = truth(y) - screen(y)
    if not np.isfinite(log_weights.max()):
        return 0.0
    weights = np.exp(log_weights - log_weights.max())
    return float(np.minimum.outer(weights, weights).mean() / weights.mean())


def warm_up_screened(
    truth: LogPosterior,
    surrogate: LogPosterior,
    warm_up: WarmUp,
    y: Array,
    tuning: Tuning,
    n_moves: int,
    refit_solves: int,
) -> Screen | WarmedUp:
    """Warm up on the surrogate if it is fine enough near the posterior, or else on a refit of it.

    If even the refit would have most proposals rejected, return chains warmed up on `truth`.
    """
    probes = starting_points(truth, [warm_up.laplace], _PROBES // 2, warm_up.rng)
    if np.linalg.norm(error_in_noise_units(truth, surrogate, probes)) < _HOPELESS:
        warmed = warm_up.run(surrogate, y, tuning, n_moves)
        if _acceptance(truth, surrogate, warmed.draws) >= _GOOD:
            return Screen(surrogate, warmed, refitted=False)
    located = warm_up.run(
        truth, y, tuning, n_moves // 4
    )  # a poor surrogate cannot say where to fit
    y, tuning = located.chains.y, located.tuning
    local = fit_near(truth, tuning.reference, located.draws, refit_solves, warm_up.rng)
    if local is not None:
        warmed = warm_up.run(local, y, tuning, n_moves)
        if _acceptance(truth, local, warmed.draws) >= _USEFUL:
            return Screen(local, warmed, refitted=True)
    return warm_up.run(truth, y, tuning, n_moves)
