"""The posterior's peaks and their Laplace approximations."""

from __future__ import annotations

import numpy as np
import scipy.optimize

from ..core.arrays import Array
from .density import LogPosterior, log_density
from .gaussian import LowRankGaussian

STARTS = 8  # one SIMD group: the solver takes as long for one start as for all
_WIDTHS = (1.0, 1.25, 1.5, 2.0)  # the standard deviation of each round of starts
FEW_MODES = 12
_NEGLIGIBLE = 7.0  # the log of the ratio of masses at which a lower peak is ignored


def _damped_steps(slopes: Array, residuals: Array, y: Array, damping: Array) -> Array:
    """Return each s minimising |r + J s|^2 + |y + s|^2 + damping |s|^2, where `slopes` is J^T."""
    left, singular_values, right = np.linalg.svd(slopes, full_matrices=False)
    along, stiffness = np.einsum("njk,nj->nk", left, y), 1 + damping[:, None]
    pull = singular_values * np.einsum("nko,no->nk", right, residuals) + along
    informed = along / stiffness - pull / (stiffness + singular_values**2)
    return np.einsum("njk,nk->nj", left, informed) - y / stiffness


@np.errstate(over="ignore", invalid="ignore")
def climb(density: LogPosterior, y: Array, means: Array, iterations: int) -> tuple[Array, ...]:
    """Run Levenberg-Marquardt from every row of y at once, each under a prior with its own mean.

    Return the points, their heights and the transposed Jacobians of the residuals.
    """
    residuals, slopes = density.linearised(y)
    y, height = y.copy(), log_density(y - means, residuals)
    damping = np.full(len(y), 1.0)
    active = np.flatnonzero(np.isfinite(height))
    for _ in range(iterations):
        if not len(active):
            break
        offsets = (y - means)[active]
        steps = _damped_steps(slopes[active], residuals[active], offsets, damping[active])
        steps /= np.maximum(1, np.abs(steps).max(axis=1, keepdims=True) / 2)  # at most 2 deviations
        trial = y[active] + steps
        linear = residuals[active] + np.einsum("nj,njo->no", steps, slopes[active])
        promised = log_density(offsets + steps, linear) - height[active]
        reached = density.residuals(trial)
        # On a curved ridge a straight step leaves the crest: add the step that returns to it.
        bend = np.nan_to_num(reached - linear, posinf=0, neginf=0)
        back = _damped_steps(slopes[active], bend, 0 * offsets, damping[active])
        bent = (np.vecdot(bend, bend) > promised) & (
            np.vecdot(back, back) < np.vecdot(steps, steps)
        )
        if bent.any():
            trial[bent] += back[bent]
            reached[bent] = density.residuals(trial[bent])
        gain = log_density(trial - means[active], reached) - height[active]
        converged = promised * (1 + np.minimum(damping[active], 1e3)) < 1e-3
        damping[active] *= np.where(gain > 0.5 * promised, 1 / 3, np.where(gain > 0, 2.0, 10.0))
        if len(moved := active[gain > 0]):
            y[moved] = trial[gain > 0]
            residuals[moved], slopes[moved] = density.linearised(y[moved])
            height[moved] = log_density((y - means)[moved], residuals[moved])
        active = active[~converged & np.isfinite(height[active])]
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


def _distinct(y: Array, height: Array, slopes: Array) -> list[LowRankGaussian]:
    """Return Laplace approximations at the points that differ and matter, the highest first."""
    peaks: list[LowRankGaussian] = []
    masses: list[float] = []
    for i in np.argsort(-height)[: np.count_nonzero(np.isfinite(height))]:
        if not any(np.linalg.norm(peak.whiten(y[i])) < 1 for peak in peaks):
            peaks.append(LowRankGaussian.gauss_newton(y[i], slopes[i]))
            masses.append(height[i] + np.log(peaks[-1].scales).sum())
    return [p for p, mass in zip(peaks, masses, strict=True) if mass > max(masses) - _NEGLIGIBLE]


def find_peaks(density: LogPosterior, rng: np.random.Generator) -> list[LowRankGaussian]:
    """Return the Laplace approximation at each distinct peak that matters, the highest first.

    The searches start near the prior's mean and from prior draws in opposite pairs. More follow,
    from further out, if the first disagree or the modes are few. The Hessian is Gauss-Newton's,
    which is always positive definite.
    """
    peaks: list[LowRankGaussian] = []
    for width in _WIDTHS:
        draws = width * rng.standard_normal((STARTS // 2, density.n_modes))
        starts = np.vstack([draws, -draws])
        if width == _WIDTHS[0]:
            starts[0] *= 0.1  # the mean itself is a saddle of a symmetric problem
        ends = climb(density, starts, 0 * starts, iterations=100)
        if peaks:
            known = np.array([peak.mean for peak in peaks])
            residuals, slopes = density.linearised(known)
            earlier = known, log_density(known, residuals), slopes
            ends = tuple(map(np.concatenate, zip(earlier, ends, strict=True)))
        peaks = _distinct(*ends)
        if not peaks:
            raise ValueError(
                "The misfit is not finite near the prior's mean or at any of its draws; "
                "check the model, and the units of the data and the noise."
            )
        if density.n_modes > FEW_MODES and len(peaks) == 1 and np.ptp(ends[1]) < 1:
            break
    return [_polished(density, peaks[0]), *peaks[1:]]
