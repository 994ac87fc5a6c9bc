"""Delayed acceptance: a surrogate steers the trajectories, and one solve decides on each."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array
from .density import LogPosterior, log_density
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

    The proposal is the end of a move on `screen`, or of two if they are short, so that it is
    nearly independent of the start and the solve is well spent. Those moves are reversible, so
    accepting with probability min(1, w' / w), w = truth / screen, gives detailed balance for `truth`
    whatever the surrogate's error.
    """
    proposed, transitions = chains, []
    for _ in range(2 if tuning.duration < 8 * tuning.step else 1):
        proposed, transition = hmc_move(screen, proposed, tuning, rng)
        transitions.append(transition)
    proposed_exact = exact.copy()
    if (moved := np.any([t.accepted for t in transitions], axis=0)).any():
        proposed_exact[moved] = truth(proposed.y[moved])
    log_ratio = (proposed_exact - proposed.log_density) - (exact - chains.log_density)
    probability = moved * np.exp(np.minimum(log_ratio, 0))
    accepted = rng.random(len(exact)) < probability
    diverged = np.any([t.diverged for t in transitions], axis=0)
    return (
        chains.replaced(accepted, proposed),
        np.where(accepted, proposed_exact, exact),
        Transition(probability, accepted, diverged, sum(t.n_steps for t in transitions)),
    )


def surrogate_errors(truth: LogPosterior, screen: LogPosterior, y: Array) -> tuple[Array, float]:
    """Return each whitened observation's root mean square error over the rows y, and the shift.

    The shift is the standard deviation of the error in the log-density. To first order it is how
    far the error moves the posterior, in posterior standard deviations.
    """
    exact, approximate = truth.residuals(y), screen.residuals(y)
    if not np.isfinite(exact + approximate).all():
        return np.full(exact.shape[1], np.inf), np.inf
    shift = np.std(log_density(y, exact) - log_density(y, approximate))
    return np.sqrt(np.mean((exact - approximate) ** 2, axis=0)), float(shift)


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
    if np.linalg.norm(surrogate_errors(truth, surrogate, probes)[0]) < _HOPELESS:
        warmed = warm_up.run(surrogate, y, tuning, n_moves)
        if _acceptance(truth, surrogate, warmed.draws) >= _GOOD:
            return Screen(surrogate, warmed, refitted=False)
    located = warm_up.run(
        truth, y, tuning, n_moves // 4
    )  # a poor surrogate cannot say where to fit
    y, tuning = located.chains.y, located.tuning
    seed = int(warm_up.rng.integers(2**62))
    local = fit_near(truth, tuning.reference, located.draws, refit_solves, seed)
    if local is not None:
        warmed = warm_up.run(local, y, tuning, n_moves)
        if _acceptance(truth, local, warmed.draws) >= _USEFUL:
            return Screen(local, warmed, refitted=True)
    return warm_up.run(truth, y, tuning, n_moves)
