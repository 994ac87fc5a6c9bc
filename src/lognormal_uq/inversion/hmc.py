"""Hamiltonian Monte Carlo for many chains at once, split about a Gaussian.

In the coordinates z that whiten the reference Gaussian, the energy is |z|^2 / 2 + |p|^2 / 2 plus a
remainder. The first part's flow is a rotation and is followed exactly; only the remainder kicks.
Modes that the data do not inform add no error, so the step does not shrink as modes are added.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array, BoolArray
from .density import LogPosterior
from .gaussian import LowRankGaussian

_DIVERGENCE = 1000.0  # the energy error at which a trajectory is abandoned
TURN = 0.6 * np.pi
"""A trajectory's duration for a standard Gaussian target. pi / 2 would draw it afresh; a little
more makes successive draws opposed, which offsets rejections at little cost to second moments."""


@dataclass(frozen=True)
class Chains:
    """Where each chain is, with the log-density and its gradient there."""

    y: Array
    log_density: Array
    gradient: Array

    @classmethod
    def at(cls, density: LogPosterior, y: Array) -> Chains:
        """Return chains at the rows of y."""
        return cls(y, *density.value_and_gradient(y))

    def replaced(self, which: BoolArray, other: Chains) -> Chains:
        """Return these chains, with those in `which` taken from `other`."""
        return Chains(
            np.where(which[:, None], other.y, self.y),
            np.where(which, other.log_density, self.log_density),
            np.where(which[:, None], other.gradient, self.gradient),
        )


@dataclass(frozen=True)
class Tuning:
    """The reference Gaussian, and the mean step and duration of a trajectory, in radians."""

    reference: LowRankGaussian
    step: float
    duration: float
    max_steps: int


@dataclass(frozen=True)
class Transition:
    """What one move did to each chain."""

    probability: Array
    accepted: BoolArray
    diverged: BoolArray
    n_steps: int


def _steps(tuning: Tuning, n_chains: int, rng: np.random.Generator) -> tuple[int, Array]:
    """Draw the number of steps, which the chains share, and each chain's step size.

    A duration that suits a wide direction may be half a period of the others, which would then only
    change sign, so it is drawn from a wider range. Up to one trajectory in eight takes much shorter
    steps, so that a chain can enter and leave the narrow part of a funnel.
    """
    duration = tuning.duration * (1 + min(tuning.duration / TURN - 1, 0.7) * rng.uniform(-1, 1))
    n_steps = max(1, int(duration / tuning.step + rng.random()))
    sizes = duration / n_steps * rng.uniform(0.75, 1.25, n_chains)
    n_steps = min(n_steps, tuning.max_steps)
    short = rng.random(n_chains) < 0.125 * min(1, (n_steps - 1) / 8)
    return n_steps, np.where(short, sizes * 10 ** -rng.random(n_chains), sizes)[:, None]


def hmc_move(
    density: LogPosterior, chains: Chains, tuning: Tuning, rng: np.random.Generator
) -> tuple[Chains, Transition]:
    """Advance every chain by one trajectory and its Metropolis test."""
    reference = tuning.reference
    n_steps, size = _steps(tuning, len(chains.y), rng)
    cos, sin, half = np.cos(size), np.sin(size), size / 2
    z, momentum = reference.whiten(chains.y), rng.standard_normal(chains.y.shape)
    energy = 0.5 * np.vecdot(momentum, momentum) - chains.log_density
    kick = half * (reference.root(chains.gradient) + z)
    diverged = np.zeros(len(z), dtype=bool)
    with np.errstate(over="ignore", invalid="ignore"):
        for _ in range(n_steps):
            momentum += kick
            z, momentum = cos * z + sin * momentum, cos * momentum - sin * z
            end = Chains.at(density, reference.colour(z))
            kick = half * (reference.root(end.gradient) + z)
            momentum += kick
            error = 0.5 * np.vecdot(momentum, momentum) - end.log_density - energy
            diverged |= ~(error < _DIVERGENCE)
            if diverged.all():
                break
            if diverged.any():  # parked where the model is safe to evaluate
                z[diverged] = momentum[diverged] = kick[diverged] = 0.0
    probability = np.where(diverged, 0.0, np.exp(-np.fmax(error, 0)))
    accepted = rng.random(len(z)) < probability
    return chains.replaced(accepted, end), Transition(probability, accepted, diverged, n_steps)
