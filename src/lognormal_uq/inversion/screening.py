"""Delayed acceptance: a surrogate steers the trajectories, and one solve decides on each."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..core.arrays import Array
from .density import LogPosterior, log_density
from .diagnostics import spread_out
from .hmc import TURN, Chains, Transition, Tuning, hmc_move
from .jumps import passes
from .local_fit import fit_near
from .mixture import acceptance
from .warmup import WarmedUp, WarmUp, starting_points

_PROBES = 128  # solves for each check of a surrogate
_EXTRA_STEPS = 1.5
_GOOD, _FAIR, _USEFUL = 0.85, 0.6, 0.5  # shares of the screened proposals that the solver accepts
_LONG_RUN = 10_000  # moves of all chains that repay the refit of a fair surrogate
_CELLS_OF_A_FITTED_SOLVE = 400_000  # fitting one more sample takes as long as solving on this mesh
_CELLS_OF_A_FUNCTION = 30_000  # what a model without a mesh is taken to cost
_HOPELESS = 3.0  # the length of the error vector, in units of the noise


@dataclass(frozen=True)
class Screen:
    """A surrogate's density, the chains warmed up on it, and the solver's acceptance rate."""

    density: LogPosterior
    warmed: WarmedUp
    rate: float
    refitted: bool

    @property
    def unscreened_every(self) -> int:
        """The moves after which the solver steers one, lest a chain stick where the screen errs."""
        return round(0.65 / max(1 - self.rate, 0.114) ** 2)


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
    # Steps on the surrogate are cheap: finer ones waste fewer turns, and more suit wide directions.
    step = 1 / (1 / tuning.step + _EXTRA_STEPS / tuning.duration)
    duration = tuning.duration * min(tuning.duration / TURN, 1.4)
    tuning = replace(tuning, step=step, duration=duration)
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


def _agreement(sampled: LogPosterior, other: LogPosterior, draws: Array) -> float:
    """Predict the solver's acceptance rate from draws of either density.

    Each side's draws miss what only the other covers, so the lower of the two figures counts.
    """
    y = spread_out(draws, _PROBES)
    return acceptance(other(y) - sampled(y))


def _refit_solves(truth: LogPosterior, tuning: Tuning, total_moves: int) -> int:
    """Return a budget that takes about an eighth of the time of a run on the solver alone.

    Times are estimated, not measured, so that the seed decides the draws.
    """
    modes = getattr(truth.model, "kl_modes", None)
    cells = _CELLS_OF_A_FUNCTION if modes is None else modes.mesh.nelements
    direct_solves = total_moves * min(tuning.duration / tuning.step, tuning.max_steps)
    return int(np.clip(direct_solves * cells / (8 * _CELLS_OF_A_FITTED_SOLVE), 192, 1024))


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
    best = None
    probes = starting_points(truth, [warm_up.laplace], _PROBES // 2, warm_up.rng)
    if np.linalg.norm(surrogate_errors(truth, surrogate, probes)[0]) < _HOPELESS:
        warmed = warm_up.run(surrogate, y, tuning, n_moves)
        best = Screen(surrogate, warmed, _agreement(surrogate, truth, warmed.draws), refitted=False)
        if best.rate >= (_GOOD if total_moves >= _LONG_RUN else _FAIR):
            return best
    is_fair = best is not None and best.rate >= _FAIR  # a poor surrogate cannot say where to fit
    located = warmed if is_fair else warm_up.run(truth, y, tuning, n_moves // 4)
    y, tuning = located.chains.y, located.tuning
    solves, seed = _refit_solves(truth, tuning, total_moves), int(warm_up.rng.integers(2**62))
    local = fit_near(truth, tuning.reference, located.draws, solves, seed)
    if local is not None and (rate := _agreement(truth, local, located.draws)) >= _USEFUL:
        warmed = warm_up.run(local, y, tuning, n_moves)
        rate = min(_agreement(local, truth, warmed.draws), 1.0 if is_fair else rate)
        if best is None or rate > best.rate:
            best = Screen(local, warmed, rate, refitted=True)
    return best if best and best.rate >= _USEFUL else warm_up.run(truth, y, tuning, n_moves)
