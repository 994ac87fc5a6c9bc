"""`invert`: from the MAP point through warm-up to the draws."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array, count
from ..core.blas import serial_blas
from ..core.memory import require_memory
from ..core.progress import progress_bar
from ..core.streams import generator
from ..stored_model import source_of
from .density import LogPosterior, has_derivatives
from .diagnostics import spread_out
from .hmc import TURN, Chains, Transition, Tuning, hmc_move
from .optimum import STARTS, find_peaks
from .posterior import Posterior, Run
from .screening import Screen, screened_move, surrogate_errors, warm_up_screened
from .warmup import WarmedUp, WarmUp, starting_points

Move = tuple[Array, Array, Transition]  # the chains' points, their log-densities, and what happened

_UNSCREENED_EVERY = 50
_SETTLING = 20  # screened moves that take the chains from the surrogate's posterior to the true one


def _direct_moves(
    density: LogPosterior, warmed: WarmedUp, rng: np.random.Generator
) -> Iterator[Move]:
    chains = warmed.chains
    while True:
        chains, transition = hmc_move(density, chains, warmed.tuning, rng)
        yield chains.y, chains.log_density, transition


def _screened_moves(
    truth: LogPosterior, screen: Screen, rng: np.random.Generator
) -> Iterator[Move]:
    """Now and then the solver steers, so no chain sticks in a tail that the surrogate misses."""
    chains, tuning = screen.warmed.chains, screen.warmed.tuning
    exact = truth(chains.y)
    for move in itertools.count(1):
        if move % _UNSCREENED_EVERY == 0 and has_derivatives(truth.model):
            true_chains, transition = hmc_move(truth, Chains.at(truth, chains.y), tuning, rng)
            chains, exact = Chains.at(screen.density, true_chains.y), true_chains.log_density
        else:
            chains, exact, transition = screened_move(
                truth, screen.density, chains, exact, tuning, rng
            )
        if move > _SETTLING:
            yield chains.y, exact, transition


def _collect(
    moves: Iterator[Move], shape: tuple[int, int, int], thin: int, tick: Callable[[], object]
) -> tuple[Array, dict[str, np.ndarray]]:
    """Return every `thin`-th state, and ArviZ's statistics of the moves that led to each."""
    samples = np.empty(shape)
    kinds = {"lp": float, "acceptance_rate": float, "diverging": bool, "n_steps": np.int64}
    stats: dict[str, np.ndarray] = {key: np.zeros(shape[:2], kind) for key, kind in kinds.items()}
    for draw in range(shape[1]):
        for _ in range(thin):
            samples[:, draw], stats["lp"][:, draw], transition = next(moves)
            stats["acceptance_rate"][:, draw] += transition.accepted / thin
            stats["diverging"][:, draw] |= transition.diverged
            stats["n_steps"][:, draw] += transition.n_steps
        tick()
    return samples, stats


def invert(
    model: Any,
    data: Any,
    noise_std: Any = None,
    noise_covariance: ArrayLike | None = None,
    *,
    draws: int = 500,
    chains: int = 32,
    seed: int = 0,
    exact: bool = True,
    warmup: int | None = None,
    thin: int = 1,
    max_steps: int = 128,
    progress: bool | None = None,
) -> Posterior:
    """Sample the posterior of y, given data = G(y) + Gaussian noise and the prior y ~ N(0, I).

    model: a `ResponseMap`, a `Surrogate` or a UM-Bridge model.
    data: a value for each output, NaN where there is none; or a dict by output name.
    noise_std: a number, or one for each output like `data`. For correlated noise give
        `noise_covariance`, (n_outputs, n_outputs), instead.
    draws, chains: each chain keeps `draws` states after its warm-up, one from every `thin` moves.
    exact: for a surrogate. True samples the posterior of its `.model`; the surrogate only screens
        proposals, and is refitted near the posterior if it is too coarse there. False samples the
        surrogate's own posterior and measures the surrogate's error under it.
    warmup: the moves that tune the sampler; by default at least 100, and a tenth of the run.
    max_steps: the most gradients that one move may use.

    Warns if the result should not be trusted, as when the chains have not mixed.
    """
    given = LogPosterior(model, data, noise_std, noise_covariance)
    shape = (count(chains, "chains"), count(draws, "draws", 4), given.n_modes)
    thin, max_steps = count(thin, "thin"), count(max_steps, "max_steps")
    default_warmup = max(100, 2400 // max(shape[0], 4), shape[1] * thin // 10)
    n_moves = default_warmup if warmup is None else count(warmup, "warmup", 20)
    rng = generator(seed, "chain")
    is_surrogate = source_of(model) == "surrogate"
    if is_surrogate and exact and model.model is None:
        raise ValueError(
            "This surrogate has no model to check its proposals with, as a file cannot hold the "
            "function that it was fitted to; pass exact=False to sample the surrogate's posterior."
        )
    truth = given.with_model(model.model) if is_surrogate else given
    target = truth if exact else given
    jacobian_size = len(given.observations.values) * given.n_modes
    require_memory(
        8 * (shape[0] * shape[1] * (given.n_modes + 24) + 5 * STARTS * jacobian_size),
        f"Inversion for {shape[0]} chains of {shape[1]:,} draws of {given.n_modes} modes",
        "keep fewer draws and raise thin, or use fewer outputs",
    )

    with serial_blas():
        with progress_bar(progress, None, "Warming up", "move") as bar:
            peaks = find_peaks(target, rng)
            y = starting_points(target, peaks, shape[0], rng)
            warm_up = WarmUp(peaks[0], rng, bar.update)
            tuning = Tuning(peaks[0], 0.5, TURN, max_steps)
            if target is given or len(peaks) > 1:
                warmed: Screen | WarmedUp = warm_up.run(target, y, tuning, n_moves)
            else:
                total = shape[0] * shape[1] * thin
                warmed = warm_up_screened(truth, given, warm_up, y, tuning, n_moves, total)
        if isinstance(warmed, Screen):
            moves = _screened_moves(truth, warmed, rng)
            method = "refitted" if warmed.refitted else "screened"
        else:
            moves = _direct_moves(target, warmed, rng)
            method = "direct" if target is truth else "surrogate"
        with progress_bar(progress, shape[1], "Sampling", "draw") as bar:
            samples, stats = _collect(moves, shape, thin, bar.update)
        errors, shift = np.array(np.nan), np.nan
        if is_surrogate and truth.model is not None:
            probes = spread_out(samples.reshape(-1, given.n_modes), 256)
            errors, shift = surrogate_errors(truth, given, probes)
        misfit = np.sqrt(np.mean(target.residuals(peaks[0].mean[None]) ** 2))

    run = Run(
        method, truth.evaluations, float(errors.max()), shift, float(misfit), len(peaks), str(seed)
    )
    posterior = Posterior(samples, peaks[0], given.observations, stats, run, truth.model or model)
    for concern in posterior.concerns:
        warnings.warn(concern, RuntimeWarning, stacklevel=2)
    return posterior
