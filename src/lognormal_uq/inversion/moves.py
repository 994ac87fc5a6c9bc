"""Preparing the chains for a posterior, and advancing them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array
from .density import LogPosterior, has_derivatives
from .gaussian import LowRankGaussian
from .hmc import TURN, Chains, Transition, Tuning, hmc_move
from .jumps import Jumps, PeakJumps, jump, passes
from .mixture import covering_mixture
from .screening import Screen, screened_move, warm_up_screened
from .warmup import WarmedUp, WarmUp, starting_points

Move = tuple[Array, Array, Transition]  # the chains' points, their log-densities, and what happened

_SETTLING = 20  # screened moves that take the chains from the surrogate's posterior to the true one
_MOSTLY_JUMPS, _LOCAL_STEPS = 0.3, 8  # where jumps pass this often, short trajectories are enough


@dataclass(frozen=True)
class Effort:
    """The chains, their moves of warm-up and after it, and the most steps in a trajectory."""

    chains: int
    warmup: int
    moves: int
    max_steps: int


def _direct_moves(
    density: LogPosterior, warmed: WarmedUp, jumps: Jumps | None, rng: np.random.Generator
) -> Iterator[Move]:
    chains = warmed.chains
    while True:
        chains = jump(density, jumps, chains, rng)
        chains, transition = hmc_move(density, chains, warmed.tuning, rng)
        yield chains.y, chains.log_density, transition


def _screened_moves(
    truth: LogPosterior, screen: Screen, jumps: Jumps | None, rng: np.random.Generator
) -> Iterator[Move]:
    chains, tuning = screen.warmed.chains, screen.warmed.tuning
    exact = truth(chains.y)
    for move in itertools.count(1):
        if jumps is not None:
            y, log_ratio = jumps.propose(chains.y, rng)
            jumped = passes((at_end := truth(y)) - exact + log_ratio, rng)
            chains = chains.replaced(jumped, Chains.at(screen.density, y))
            exact = np.where(jumped, at_end, exact)
        if move % screen.unscreened_every == 0 and has_derivatives(truth.model):
            true_chains, transition = hmc_move(truth, Chains.at(truth, chains.y), tuning, rng)
            chains, exact = Chains.at(screen.density, true_chains.y), true_chains.log_density
        else:
            chains, exact, transition = screened_move(
                truth, screen.density, chains, exact, tuning, rng
            )
        if move > _SETTLING:
            yield chains.y, exact, transition


def warmed_up_moves(
    target: LogPosterior,
    surrogate: LogPosterior | None,
    peaks: list[LowRankGaussian],
    effort: Effort,
    rng: np.random.Generator,
    tick: Callable[[], object],
) -> tuple[Iterator[Move], str]:
    """Warm up; return endless moves that keep `target` invariant, and the name of their method."""
    jumps: Jumps | None = PeakJumps(peaks) if len(peaks) > 1 else None
    jumps, rate = covering_mixture(target, peaks, rng) or (jumps, 0.0)
    max_steps = min(effort.max_steps, _LOCAL_STEPS) if rate > _MOSTLY_JUMPS else effort.max_steps
    y = starting_points(target, peaks, effort.chains, rng)
    warm_up, tuning = WarmUp(peaks[0], jumps, rng, tick), Tuning(peaks[0], 0.5, TURN, max_steps)
    if surrogate is None:
        warmed: Screen | WarmedUp = warm_up.run(target, y, tuning, effort.warmup)
    else:
        total = effort.chains * effort.moves
        warmed = warm_up_screened(target, surrogate, warm_up, y, tuning, effort.warmup, total)
    if isinstance(warmed, WarmedUp):
        return _direct_moves(target, warmed, jumps, rng), "direct"
    method = "refitted" if warmed.refitted else "screened"
    return _screened_moves(target, warmed, jumps, rng), method
