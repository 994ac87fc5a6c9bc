"""`invert`: from the MAP point through warm-up to the draws."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array, count
from ..core.blas import serial_blas
from ..core.memory import require_memory
from ..core.progress import progress_bar
from ..core.streams import generator
from ..parallel import distribute
from ..stored_model import source_of
from .density import LogPosterior
from .diagnostics import spread_out
from .moves import Effort, Move, warmed_up_moves
from .optimum import STARTS, find_peaks
from .posterior import Posterior, Run
from .screening import surrogate_errors

_DRAWS = 500
_WELL_MIXED, _MOST_THINNING = 1.03, 8


def _collect(
    moves: Iterator[Move], shape: tuple[int, int, int], thin: int, progress: bool | None
) -> tuple[Array, dict[str, np.ndarray]]:
    """Return every `thin`-th state, and ArviZ's statistics of the moves that led to each."""
    samples = np.empty(shape)
    kinds = {"lp": float, "acceptance_rate": float, "diverging": bool, "n_steps": np.int64}
    stats: dict[str, np.ndarray] = {key: np.zeros(shape[:2], kind) for key, kind in kinds.items()}
    with progress_bar(progress, shape[1], "Sampling", "draw") as bar:
        for draw in range(shape[1]):
            for _ in range(thin):
                samples[:, draw], stats["lp"][:, draw], transition = next(moves)
                stats["acceptance_rate"][:, draw] += transition.accepted / thin
                stats["diverging"][:, draw] |= transition.diverged
                stats["n_steps"][:, draw] += transition.n_steps
            bar.update()
    return samples, stats


def _lengthening(rhat: float) -> int:
    """Return how many times as long the run must be to mix well; 1 if it does, or never will.

    R-hat^2 - 1 falls as 1 / length, once the chains are longer than their memory.
    """
    factor = (rhat**2 - 1) / (_WELL_MIXED**2 - 1)
    return min(int(2 * factor), _MOST_THINNING) if 1 < factor < _MOST_THINNING else 1


def invert(
    model: Any,
    data: Any,
    noise_std: Any = None,
    noise_covariance: ArrayLike | None = None,
    *,
    draws: int | None = None,
    chains: int = 32,
    seed: int = 0,
    exact: bool = True,
    warmup: int | None = None,
    thin: int = 1,
    max_steps: int = 128,
    executor: Any = None,
    progress: bool | None = None,
) -> Posterior:
    """Sample the posterior of y, given data = G(y) + Gaussian noise and the prior y ~ N(0, I).

    model: a `ResponseMap`, a `Surrogate` or a UM-Bridge model.
    data: a value for each output, NaN where there is none; or a dict by output name.
    noise_std: a number, or one for each output like `data`. For correlated noise give
        `noise_covariance`, (n_outputs, n_outputs), instead.
    draws, chains: each chain keeps `draws` states after its warm-up, one from every `thin` moves.
        Without `draws` it keeps 500, and repeats a run that mixes slowly with a larger `thin`.
    exact: for a surrogate. True samples the posterior of its `.model`; the surrogate only screens
        proposals, and is refitted near the posterior if it is too coarse there. False samples the
        surrogate's own posterior and measures the surrogate's error under it.
    warmup: the moves that tune the sampler; by default at least 100, and a tenth of the run.
    max_steps: the most gradients that one move may use.
    executor: a `concurrent.futures` executor or a Dask client, for a slow model. Each task holds 8
        chains, and the draws do not depend on it.

    Warns if the result should not be trusted, as when the chains have not mixed.
    """
    given = LogPosterior(model, data, noise_std, noise_covariance)
    shape = (
        count(chains, "chains"),
        _DRAWS if draws is None else count(draws, "draws", 4),
        given.n_modes,
    )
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
    solver = model.model if is_surrogate else given.model
    jacobian_size = len(given.observations.values) * given.n_modes
    require_memory(
        8 * (shape[0] * shape[1] * (given.n_modes + 24) + 5 * STARTS * jacobian_size),
        f"Inversion for {shape[0]} chains of {shape[1]:,} draws of {given.n_modes} modes",
        "keep fewer draws and raise thin, or use fewer outputs",
    )

    effort = Effort(shape[0], n_moves, shape[1] * thin, max_steps)
    with serial_blas(), distribute(solver, executor) as remote:
        truth = given.with_model(remote)
        target = given if is_surrogate and not exact else truth
        with progress_bar(progress, None, "Warming up", "move") as bar:
            peaks = find_peaks(target, rng)
            screen = given if is_surrogate and exact else None
            moves, method = warmed_up_moves(target, screen, peaks, effort, rng, bar.update)
        misfit = float(np.sqrt(np.mean(target.residuals(peaks[0].mean[None]) ** 2)))

        def sample(thin: int) -> Posterior:
            samples, stats = _collect(moves, shape, thin, progress)
            errors, shift = np.array(np.nan), np.nan
            if is_surrogate and solver is not None:
                probes = spread_out(samples.reshape(-1, given.n_modes), 256)
                errors, shift = surrogate_errors(truth, given, probes)
            run = Run(
                method=method if target is truth else "surrogate",
                solves=truth.evaluations,
                surrogate_error=float(errors.max()),
                surrogate_shift=shift,
                misfit=misfit,
                peaks=len(peaks),
                seed=str(seed),
                thin=thin,
            )
            return Posterior(samples, peaks[0], given.observations, stats, run, solver or model)

        posterior = sample(thin)
        if draws is None and (factor := _lengthening(posterior.rhat.max())) > 1:
            posterior = sample(thin * factor)
    for concern in posterior.concerns:
        warnings.warn(concern, RuntimeWarning, stacklevel=2)
    return posterior
