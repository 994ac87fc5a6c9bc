"""The posterior's peaks and their Laplace approximations."""

from __future__ import annotations

import numpy as np
import scipy.optimize

from ..core.arrays import Array
from .density import LogPosterior, log_density
from .gaussian import LowRankGaussian

STARTS = 8  # one SIMD group: the solver takes as long for one start as for all
_ITERATIONS = 100
_NEGLIGIBLE = 7.0  # the log of the ratio of masses at which a lower peak is ignored


def _damped_step(slopes: Array, residuals: Array, y: Array, damping: float) -> Array:
    """Return s minimising |r + J s|^2 + |y + s|^2 + damping |s|^2, where `slopes` is J^T."""
    left, singular_values, right = np.linalg.svd(slopes, full_matrices=False)
    along = left.T @ y
    informed = (singular_values * (right @ residuals) + along) / (1 + damping + singular_values**2)
    return -left @ informed - (y - left @ along) / (1 + damping)


def _climb(density: LogPosterior, y: Array) -> tuple[Array, Array, Array]:
    """Run Levenberg-Marquardt from every row at once; return points, heights and Jacobians."""
    residuals, slopes = density.linearised(y)
    height = log_density(y, residuals)
    damping = np.full(len(y), 1.0)
    active = np.flatnonzero(np.isfinite(height))
    for _ in range(_ITERATIONS):
        if not len(active):
            break
        steps = np.array([_damped_step(slopes[i], residuals[i], y[i], damping[i]) for i in active])
        steps /= np.maximum(1, np.abs(steps).max(axis=1, keepdims=True) / 2)  # at most 2 deviations
        trial = y[active] + steps
        linear = residuals[active] + np.einsum("nj,njo->no", steps, slopes[active])
        promised = log_density(trial, linear) - height[active]
        gain = log_density(trial, density.residuals(trial)) - height[active]
        converged = promised * (1 + np.minimum(damping[active], 1e3)) < 1e-3
        damping[active] *= np.where(gain > 0.5 * promised, 1 / 3, np.where(gain > 0, 2.0, 10.0))
        if len(moved := active[gain > 0]):
            y[moved] = trial[gain > 0]
            residuals[moved], slopes[moved] = density.linearised(y[moved])
            height[moved] = log_density(y[moved], residuals[moved])
        active = active[~converged]
    return y, height, slopes


def _polished(density: LogPosterior, peak: LowRankGaussian) -> LowRankGaussian:
    """Finish with L-BFGS in whitened coordinates: Gauss-Newton is slow where residuals remain."""

    def objective(z: Array) -> tuple[float, Array]:
        value, gradient = density.value_and_gradient(peak.colour(z))
        return -value, -peak.root(gradient)

    options = {"gtol": 1e-6, "ftol": 1e-14, "maxfun": 500}
    start = np.zeros(density.n_modes)
    found = scipy.optimize.minimize(objective, start, jac=True, method="L-BFGS-B", options=options)
    y = peak.colour(found.x)
    return LowRankGaussian.gauss_newton(y, density.linearised(y[None])[1][0])


def find_peaks(density: LogPosterior, rng: np.random.Generator) -> list[LowRankGaussian]:
    """Return the Laplace approximation at each distinct peak that matters, the highest first.

    The searches start from the prior's mean and from prior draws in opposite pairs. The Hessian is
    Gauss-Newton's, which is always positive definite.
    """
    draws = rng.standard_normal((STARTS // 2, density.n_modes))
    starts = np.vstack([draws, -draws])
    starts[0] = 0.0
    with np.errstate(over="ignore", invalid="ignore"):
        y, height, slopes = _climb(density, starts)
    if not np.isfinite(height).any():
        raise ValueError(
            "The misfit is not finite at the prior's mean or at any of its draws; "
            "check the model, and the units of the data and the noise."
        )
    peaks: list[LowRankGaussian] = []
    masses: list[float] = []
    for i in np.argsort(-height)[: np.count_nonzero(np.isfinite(height))]:
        if any(np.linalg.norm(peak.whiten(y[i])) < 1 for peak in peaks):
            continue
        peak = LowRankGaussian.gauss_newton(y[i], slopes[i])
        masses.append(height[i] + np.log(peak.scales).sum())
        if masses[-1] > max(masses) - _NEGLIGIBLE:
            peaks.append(peak if peaks else _polished(density, peak))
    return peaks
