"""Starting the chains and tuning their moves."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..core.arrays import Array
from .density import LogPosterior
from .gaussian import LowRankGaussian, score_matched
from .hmc import TURN, Chains, Tuning, hmc_move
from .jumps import Jumps, jump

_ACCEPTANCE = 0.8
_UNSTABLE = 6.0  # the penalty on a trajectory that blew up: chains stick where that happens
_WINDOWS = (0.1, 0.15, 0.25, 0.4)  # shares of the warm-up; the rest tunes the step alone
_KEPT_NUMBERS = 2**22  # of a window's draws


def starting_points(
    density: LogPosterior, peaks: list[LowRankGaussian], n_chains: int, rng: np.random.Generator
) -> Array:
    """Return Laplace draws, shared among the peaks, and drawn in where they are implausible."""
    centres = np.array([peaks[i % len(peaks)].mean for i in range(n_chains)])
    z = rng.standard_normal(centres.shape)
    offsets = np.array([peaks[i % len(peaks)].root(row) for i, row in enumerate(z)])
    floor = density(centres) - 0.5 * np.vecdot(z, z) - 5
    low = np.arange(n_chains)
    while len(low := low[density(centres[low] + offsets[low]) < floor[low]]):
        offsets[low] /= 2
    return centres + offsets


def _duration(reference: LowRankGaussian, y: Array) -> float:
    """Return the duration that suits the direction that is widest in the whitened coordinates.

    The direction is found on one half of the draws and measured on the other, since the largest
    eigenvalue of a sample covariance grows with the dimension by noise alone.
    """
    z = reference.whiten(y) @ reference.directions.T
    first, second = np.array_split(z - z.mean(axis=0), 2)
    widths = [
        np.std(other @ np.linalg.eigh(half.T @ half)[1][:, -1])
        for half, other in ((first, second), (second, first))
    ]
    return TURN * float(np.clip(np.mean(widths), 1, 8))


@dataclass(frozen=True)
class WarmedUp:
    """The chains and their tuning, with some draws (n, n_modes) from the last window."""

    chains: Chains
    tuning: Tuning
    draws: Array


@dataclass(frozen=True)
class WarmUp:
    """What every warm-up of one inversion shares. `tick` is called after each move."""

    laplace: LowRankGaussian
    jumps: Jumps | None
    rng: np.random.Generator
    tick: Callable[[], object]

    def _window(
        self, density: LogPosterior, chains: Chains, tuning: Tuning, n_moves: int
    ) -> tuple[list[Chains], Tuning]:
        """Move the chains while steering the step; return some late states, ending in the last."""
        stride = -(-n_moves * chains.y.size // _KEPT_NUMBERS)
        states, log_steps = [], []
        for move in range(n_moves):
            chains = jump(density, self.jumps, chains, self.rng)
            chains, transition = hmc_move(density, chains, tuning, self.rng)
            gain = 2 / np.sqrt(move + 1)
            score = np.mean(transition.probability - _UNSTABLE * (transition.probability < 1e-3))
            step = tuning.step * np.exp(gain * max(score - _ACCEPTANCE, -1))
            tuning = replace(tuning, step=min(step, tuning.duration))
            if move >= n_moves // 4:
                log_steps.append(np.log(tuning.step))
                if (n_moves - 1 - move) % stride == 0:
                    states.append(chains)
            self.tick()
        return states, replace(tuning, step=float(np.exp(np.mean(log_steps))))

    def run(self, density: LogPosterior, y: Array, tuning: Tuning, n_moves: int) -> WarmedUp:
        """Make about `n_moves` moves from y, refitting the reference after windows that grow."""
        chains = Chains.at(density, y)
        for share in _WINDOWS:
            states, tuning = self._window(density, chains, tuning, max(3, round(share * n_moves)))
            chains = states[-1]
            draws = np.vstack([state.y for state in states])
            gradients = np.vstack([state.gradient for state in states])
            reference = score_matched(self.laplace, draws, gradients)
            tuning = replace(tuning, reference=reference, duration=_duration(reference, draws))
        rest = max(3, round((1 - sum(_WINDOWS)) * n_moves))
        states, tuning = self._window(density, chains, tuning, rest)
        return WarmedUp(states[-1], tuning, draws)
