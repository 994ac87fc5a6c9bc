"""Gaussians that differ from the prior in a few directions: the samplers' frame of reference."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.arrays import Array

_INFORMED = 0.1  # the root mean square slope of the misfit below which a direction keeps the prior
_SUBSPACE_ROWS = 512


@dataclass(frozen=True, eq=False)
class LowRankGaussian:
    """N(mean, R^2) with the symmetric root R = I + U^T diag(scales - 1) U.

    The rows of U, `directions`, are orthonormal, and `scales` are the standard deviations along
    them. Across them the standard deviation is the prior's, 1.
    """

    mean: Array
    directions: Array
    scales: Array

    @classmethod
    def gauss_newton(cls, mean: Array, transposed_jacobian: Array) -> LowRankGaussian:
        """Return the Gaussian with precision I + J^T J, for the Jacobian J of the residuals."""
        _, singular_values, directions = np.linalg.svd(transposed_jacobian.T, full_matrices=False)
        return cls(mean, directions, 1 / np.hypot(1, singular_values))

    def _stretch(self, x: Array, scales: Array) -> Array:
        return x + (x @ self.directions.T * (scales - 1)) @ self.directions

    @cached_property
    def _dense_root(self) -> Array:
        return self._stretch(np.eye(len(self.mean)), self.scales)

    def root(self, z: Array) -> Array:
        """Return R z for each row z."""
        if 2 * len(self.scales) > len(self.mean):
            return z @ self._dense_root
        return self._stretch(z, self.scales)

    def inverse_root(self, x: Array) -> Array:
        """Return R^-1 x for each row x."""
        return self._stretch(x, 1 / self.scales)

    def colour(self, z: Array) -> Array:
        """Map standard Gaussian rows to rows of this Gaussian."""
        return self.mean + self.root(z)

    def whiten(self, y: Array) -> Array:
        """Invert `colour`."""
        return self.inverse_root(y - self.mean)

    @property
    def covariance(self) -> Array:
        """The dense (n_modes, n_modes) covariance."""
        return self._stretch(np.eye(len(self.mean)), self.scales**2)

    @property
    def std(self) -> Array:
        """The standard deviation of each mode."""
        return np.sqrt(np.maximum(1 + (self.scales**2 - 1) @ self.directions**2, 0))


def _power(matrix: Array, exponent: float) -> Array:
    eigenvalues, vectors = np.linalg.eigh(matrix)
    return vectors * np.maximum(eigenvalues, 1e-15 * eigenvalues[-1]) ** exponent @ vectors.T


def informed_directions(laplace: LowRankGaussian, y: Array, gradients: Array) -> Array:
    """Return orthonormal rows that span the directions in which the misfit varies."""
    step = -(-len(y) // _SUBSPACE_ROWS)
    slopes = gradients[::step] + y[::step]
    curvature = np.sqrt(laplace.scales**-2 - 1)[:, None] * laplace.directions
    stacked = np.vstack([slopes / np.sqrt(len(slopes)), curvature])
    _, singular_values, directions = np.linalg.svd(stacked, full_matrices=False)
    return directions[: max(1, np.count_nonzero(singular_values > _INFORMED))]


def score_matched(laplace: LowRankGaussian, y: Array, gradients: Array) -> LowRankGaussian:
    """Return the Gaussian that fits draws y and the log-density's gradients at them.

    Its covariance C solves C Cov(gradients) C = Cov(y), and its mean is E y + C E gradients. Unlike
    the draws' own moments, these are exact for a Gaussian target however few the draws, so sampling
    noise does not pile up over the modes. Directions that the draws miss stay as in `laplace`.
    """
    basis = informed_directions(laplace, y, gradients)
    slopes = basis @ laplace.directions.T * np.sqrt(laplace.scales**-2 - 1)
    start = LowRankGaussian.gauss_newton(np.zeros(len(basis)), slopes)
    positions = start.whiten((y - y.mean(axis=0)) @ basis.T)
    scores = start.root((gradients - gradients.mean(axis=0)) @ basis.T)
    ridge = 0.25 * len(basis) * np.eye(len(basis))
    spread, stiffness = positions.T @ positions + ridge, scores.T @ scores + ridge
    half, inverse_half = _power(stiffness, 0.5), _power(stiffness, -0.5)
    factor = start.root(_power(half @ spread @ half, 0.25) @ inverse_half)
    _, scales, rotation = np.linalg.svd(factor)
    shape = LowRankGaussian(y.mean(axis=0), rotation @ basis, scales)
    mean = shape.colour(shape.root(gradients.mean(axis=0)))
    return LowRankGaussian(mean, shape.directions, scales)
