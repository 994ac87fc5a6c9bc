"""A prior on the coefficients that is learnt from the coefficients: empirical Bayes.

Most terms are too small to stand out from the noise one by one, but together they show how size
depends on a term's features x. The model is c ~ sum_k shares_k N(0, exp(x . slopes) SCALES_k), and
each term is observed as z = c + N(0, noise).
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array
from .knobs import K

SCALES = np.array([1e-3, 3e-2, 0.3, 2.0, 15.0, 300.0], np.float32)[:, None]
_SHARES = np.array([0.3, 0.2, 0.25, 0.2, 0.045, 0.005])
_CERTAIN = 40.0


@dataclass(frozen=True, eq=False)
class Prior:
    """The slopes on the features and the shares of the scales."""

    slopes: Array
    shares: Array

    @classmethod
    def initial(cls, n_features: int) -> Prior:
        """Trust feature 0, a first guess at log c^2, and no other."""
        return cls(np.eye(n_features)[0], _SHARES)

    def _parts(self, x: Array, ratio: Array, noise: Array) -> tuple[Array, Array]:
        """Return each scale's posterior probability and its noise's share of the variance of z."""
        signal = np.exp(np.clip(self.slopes @ x - np.log(noise), -25, 25).astype(np.float32))
        quiet = 1 / (1 + SCALES * signal)
        exponent = np.minimum(ratio, 1e12).astype(np.float32) * (quiet[-1] - quiet)
        chance = np.exp(np.maximum(0.5 * exponent, -50)) * np.sqrt(quiet)
        chance *= self.shares.astype(np.float32)[:, None]
        return chance / chance.sum(axis=0), quiet

    def learn(self, x: Array, z: Array, noise: Array) -> Prior:
        """Return the prior after a few scoring steps on these terms; x is (n_features, n_terms)."""
        prior, ratio, start = self, z**2 / noise, Prior.initial(len(x)).slopes
        stiffness = np.eye(len(x)) * 2.0
        centre = x.mean(axis=1)
        for _ in range(K.passes):
            chance, quiet = prior._parts(x, ratio, noise)
            loud = chance * (1 - quiet)
            score = np.minimum(0.5 * (loud * (ratio * quiet - 1)).sum(axis=0), 10.0)
            curvature = 0.5 * score**2 + 0.1 * loud.sum(axis=0) ** 2
            hessian = (x * curvature) @ x.T + stiffness
            step = np.linalg.solve(hessian, x @ score - stiffness @ (prior.slopes - start))
            step /= max(1.0, np.sqrt(np.mean((step @ x) ** 2)) / 2)
            shares = chance.sum(axis=1) + 20 * _SHARES
            prior = Prior(prior.slopes + step, shares / shares.sum())
        return prior

    def posterior(self, x: Array, z: Array, noise: Array) -> tuple[Array, Array]:
        """Return 1 - E[c | z] / z and Var[c | z] / noise."""
        ratio = z**2 / noise
        chance, quiet = self._parts(x, ratio, noise)
        lost = (chance * quiet).sum(axis=0)
        spread = 1 - lost + np.minimum(ratio, 1e6) * (chance * (quiet - lost) ** 2).sum(axis=0)
        certain = ratio > _CERTAIN  # beyond doubt, whatever the features say
        lost = np.where(certain, np.minimum(lost, 1 / np.maximum(ratio, 1)), lost)
        return lost.clip(1e-30, 1), np.where(certain, 1.0, spread)
