"""Delayed acceptance: a surrogate steers the trajectories, and one solve decides on each."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..core.arrays import Array
from .density import LogPosterior, log_density
from .diagnostics import spread_out
from .hmc import Chains, Transition, Tuning, hmc_move
from .jumps import passes
from .local_fit import fit_near
from .mixture import acceptance
from .warmup import WarmedUp, WarmUp, starting_points

_PROBES = 128  # solves for each check of a surrogate
_EXTRA_STEPS = 1.5
_GOOD, _FAIR, _USEFUL = 0.85, 0.6, 0.35  # shares of the screened proposals that the solver accepts
_LONG_RUN = 10_000  # moves of all chains that repay the refit of a fair surrogate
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
    # Steps on the surrogate are cheap: a few more keep it from wasting the chain's turn.
    tuning = replace(tuning, step=1 / (1 / tuning.step + _EXTRA_STEPS / tuning.duration))
    proposed, transition = hmc_move(screen, chains, tuning, rng)
    proposed_exact = exact.copy()
    if (moved := transition.accepted).any():
        proposed_exact[moved] = truth(proposed.y[moved])
    log_ratio = (proposed_exact - proposed.log_density) - (exact - chains.log_density)
    accepted = moved & passes(log_ratio, rng)
    return (
        chains.replaced(accepted, proposed),
        np.where(accepted, proposed_exact, exact),
        replace(transition, accepted=accepted),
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


def _acceptance(truth: LogPosterior, screen: Screen) -> float:
    """Predict the solver's acceptance rate from draws of `screen`."""
    y = spread_out(screen.warmed.draws, _PROBES)
    return acceptance(truth(y) - screen.density(y))


def warm_up_screened(
    truth: LogPosterior,
    surrogate: LogPosterior,
    warm_up: WarmUp,
    y: Array,
    tuning: Tuning,
    n_moves: int,
    total_moves: int,
) -> Screen | WarmedUp:
    """Warm up on the surrogate if it is fine enough near the posterior, or else on a refit of it.

    If both would have most proposals rejected, return chains warmed up on `truth`. `total_moves`,
    the length of the run to come over all chains, decides what a refit may cost.
    """
    best, rate = None, 0.0
    probes = starting_points(truth, [warm_up.laplace], _PROBES // 2, warm_up.rng)
    if np.linalg.norm(surrogate_errors(truth, surrogate, probes)[0]) < _HOPELESS:
        best = Screen(surrogate, warm_up.run(surrogate, y, tuning, n_moves), refitted=False)
        rate = _acceptance(truth, best)
        if rate >= (_GOOD if total_moves >= _LONG_RUN else _FAIR):
            return best
    # A poor surrogate cannot say where to fit.
    located = best.warmed if best and rate >= _FAIR else warm_up.run(truth, y, tuning, n_moves // 4)
    y, tuning = located.chains.y, located.tuning
    solves, seed = min(max(total_moves // 64, 192), 1024), int(warm_up.rng.integers(2**62))
    if (local := fit_near(truth, tuning.reference, located.draws, solves, seed)) is not None:
        refit = Screen(local, warm_up.run(local, y, tuning, n_moves), refitted=True)
        if (refit_rate := _acceptance(truth, refit)) > rate:
            best, rate = refit, refit_rate
    return best if best and rate >= _USEFUL else warm_up.run(truth, y, tuning, n_moves)
