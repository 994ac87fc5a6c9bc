"""Measured values of log a, and the Gaussian field given them (simple kriging)."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from ..core.arrays import Array, IntArray, State, finite, read_only
from ..meshes.geometry import format_point
from .logarithms import twin


@dataclass(frozen=True, init=False, eq=False)
class Boreholes:
    """Values of ln a (`log_values`) or log10 a (`log10_values`) at points (n, dim).

    `noise_std` is the standard deviation of independent errors, one for all or one for each, in
    the same logarithm as the values; 0 means exact. `log10_noise_std` is always in base 10.
    The attributes are in natural logarithms.
    """

    points: Array
    log_values: Array
    noise_std: Array
    names: tuple[str, ...] | None

    def __init__(
        self,
        points: ArrayLike,
        log_values: ArrayLike | None = None,
        noise_std: ArrayLike | None = None,
        *,
        log10_values: ArrayLike | None = None,
        log10_noise_std: ArrayLike | None = None,
        names: Sequence[str] | None = None,
    ) -> None:
        given, factor, name = twin("log_values", log_values, log10_values)
        values, x = np.atleast_1d(finite(given, name)), finite(points, "points")
        n = len(values)
        if x.ndim < 2 and n in (1, x.size):
            x = x.reshape(n, -1)
        if values.ndim != 1 or x.ndim != 2 or len(x) != n or n == 0:
            raise ValueError(
                f"The boreholes have points of shape {x.shape} and {name} of shape "
                f"{values.shape}; pass (n, dim) and (n,), with at least one borehole."
            )
        spread, to_natural, name = twin("noise_std", noise_std, log10_noise_std, default=0.0)
        noise = finite(spread, name) * (factor if log10_noise_std is None else to_natural)
        if noise.shape not in ((), (n,)) or (noise < 0).any():
            raise ValueError(f"{name}={spread} must be one number or {n}, and not negative.")
        if names is not None and len(names) != n:
            raise ValueError(f"There are {len(names)} names for {n} boreholes.")
        vars(self).update(
            points=read_only(x),
            log_values=read_only(factor * values),
            noise_std=read_only(np.broadcast_to(noise, n)),
            names=None if names is None else tuple(map(str, names)),
        )

    def label(self, i: int) -> str:
        """Return borehole i as it is written in messages."""
        name = i if self.names is None else repr(self.names[i])
        return f"{name} at {format_point(self.points[i])}"

    def state(self) -> State:
        """Return the data as plain arrays, from which `Boreholes(**state)` makes them again."""
        state = {key: value for key, value in vars(self).items() if key != "names"}
        return state if self.names is None else state | {"names": list(self.names)}


def whiten(
    boreholes: Boreholes, rows: IntArray, covariance: Array, prior_mean: Array
) -> tuple[IntArray, Array, Array]:
    """Turn the boreholes `rows` into independent standard Gaussian data.

    Returns the positions k in `rows` of those that tell something new, the Cholesky factor L of
    their covariance plus noise, and z = L^-1 (values - prior_mean)[k]. With g(x) = L^-1 C(k, x),
    the conditional mean is the prior's plus g . z and the covariance C(x, x') - g(x) . g(x').
    The other boreholes follow from these, and are refused if they disagree.
    """
    residual = boreholes.log_values[rows] - prior_mean
    variance = covariance.diagonal().max()
    matrix = covariance + np.diag(boreholes.noise_std[rows] ** 2)
    factor, order, rank, _ = linalg.lapack.dpstrf(matrix, tol=1e-10 * variance, lower=True)
    factor, order = np.tril(factor)[:, :rank], order - 1
    z = linalg.solve_triangular(factor[:rank], residual[order[:rank]], lower=True)
    misfit = np.abs(residual[order[rank:]] - factor[rank:] @ z)
    for i, gap in zip(order[rank:], misfit, strict=True):
        distance = np.linalg.norm(boreholes.points[rows] - boreholes.points[rows[i]], axis=1)
        distance[i] = np.inf
        other = rows[distance.argmin()]
        repeated = distance.min() == 0 and boreholes.noise_std[other] == 0
        gap = abs(boreholes.log_values[other] - boreholes.log_values[rows[i]]) if repeated else gap
        if gap > (1e-9 if repeated else 1e-9 + 1e-3 * np.sqrt(variance)):
            near = f"; the nearest is {boreholes.label(other)}" if len(rows) > 1 else ""
            raise ValueError(
                f"The exact borehole {boreholes.label(rows[i])} conflicts with the other data by "
                f"{gap:.3g} in ln a{near}. Remove or average such values, give them a noise_std, "
                "or use a rougher covariance."
            )
    return order[:rank], factor[:rank], z


def warn_of_outliers(boreholes: Boreholes, rows: IntArray, mean: Array, variance: Array) -> None:
    """Warn of a value that the prior all but rules out, as one in another unit or base is."""
    values, spread = boreholes.log_values[rows], np.sqrt(variance + boreholes.noise_std[rows] ** 2)
    distance = np.abs(values - mean) / np.where(spread > 0, spread, np.inf)
    if distance[i := distance.argmax()] > 6:
        warnings.warn(
            f"The borehole {boreholes.label(rows[i])} has ln a = {values[i]:.3g}, which is "
            f"{distance[i]:.0f} standard deviations from the mean there, {mean[i]:.3g}; check that "
            "the two share their unit and their logarithm's base.",
            stacklevel=2,
        )


def warn_of_overshoot(shift: Array, residual: Array, variance: Array) -> None:
    """Warn where the kriged mean swings far beyond the data, as it does between close values."""
    excess = np.abs(shift).max() - np.abs(residual).max()
    if excess > 5 * np.sqrt(variance.max()) + np.abs(residual).max():
        warnings.warn(
            f"The boreholes move the mean of ln a by up to {np.abs(shift).max():.3g}, though none "
            f"is more than {np.abs(residual).max():.3g} from it: the covariance is too smooth for "
            "them. Give them a noise_std, or use a rougher covariance.",
            stacklevel=2,
        )
