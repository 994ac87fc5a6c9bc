"""A prior on the coefficients that is learnt from the coefficients: empirical Bayes.

Most terms are too small to stand out from the noise one by one, but together they show how size
depends on a term's features x. The model is c ~ sum_k shares_k N(0, exp(x . slopes) SCALES_k), and
each term is observed as z = c + N(0, noise).
"""

from __future__ import annotations

import numpy as np

from ...core.arrays import Array, Singles
from .features import N_FEATURES

SCALES = np.array([1e-3, 3e-2, 0.3, 2.0, 15.0, 300.0], np.float32)[:, None]
SHARES = np.array([0.3, 0.2, 0.25, 0.2, 0.045, 0.005])
SLOPES = np.eye(N_FEATURES)[0]
"""Before any data, trust the first guess at log c^2 and no other feature."""

_STEPS = 3
_STIFFNESS = 2.0
_CERTAIN = 40.0


def _mixture(
    slopes: Array, shares: Array, x: Array, ratio: Singles, noise: Array
) -> tuple[Array, Array]:
    """Return each scale's posterior probability, and the noise's share of the variance under it."""
    signal = np.exp(np.clip(x @ slopes - np.log(noise), -25, 25).astype(np.float32))
    quiet = 1 / (1 + SCALES * signal)
    exponent = np.minimum(0.5 * ratio, 1e12).astype(np.float32) * (quiet[-1] - quiet)
    chance = np.exp(np.maximum(exponent, -40)) * np.sqrt(quiet)
    chance *= shares.astype(np.float32)[:, None]
    return chance / chance.sum(axis=0), quiet


def learn(slopes: Array, shares: Array, x: Array, z: Array, noise: Array) -> tuple[Array, Array]:
    """Return the slopes and shares after a few damped scoring steps; x is (n, N_FEATURES)."""
    ratio = np.minimum(z**2 / noise, 1e12).astype(np.float32)
    for _ in range(_STEPS if len(z) else 0):
        chance, quiet = _mixture(slopes, shares, x, ratio, noise)
        loud = chance * (1 - quiet)
        score = np.minimum(0.5 * (loud * (ratio * quiet - 1)).sum(axis=0), 10.0)
        curvature = 0.5 * score**2 + 0.1 * loud.sum(axis=0) ** 2
        hessian = (x.T * curvature) @ x + _STIFFNESS * np.eye(N_FEATURES)
        step = np.linalg.solve(hessian, score @ x - _STIFFNESS * (slopes - SLOPES))
        slopes = slopes + step / max(1.0, np.linalg.norm(x @ step) / np.sqrt(4 * len(x)))
        shares = (chance.sum(axis=1) + 20 * SHARES) / (len(z) + 20)
    return slopes, shares


def posterior(
    slopes: Array, shares: Array, x: Array, z: Array, noise: Array
) -> tuple[Array, Array]:
    """Return the shrinkage 1 - E[c | z] / z, and d E[c | z] / dz."""
    ratio = np.minimum(z**2 / noise, 1e30).astype(np.float32)
    chance, quiet = _mixture(slopes, shares, x, ratio, noise)
    lost = (chance * quiet).sum(axis=0)
    response = 1 - lost + ratio * (chance * (quiet - lost) ** 2).sum(axis=0)
    certain = ratio > _CERTAIN  # beyond doubt, whatever the features say
    lost = np.where(certain, np.minimum(lost, 1 / np.maximum(ratio, 1)), lost)
    return lost.clip(1e-30, 1 - 1e-6).astype(float), np.where(certain, 1.0, response)
