"""Observations and their Gaussian noise."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike

from ..core.arrays import Array, BoolArray, finite, read_only


def _numbers(values: Any, name: str) -> Array:
    """Return float64, with None and masked entries as NaN."""
    try:
        if np.iscomplexobj(values):
            raise TypeError("it is complex")
        return np.ma.filled(np.ma.asarray(values, dtype=np.float64), np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold real numbers: {error}.") from None


def _per_output(values: Any, name: str, names: list[str]) -> Array:
    """Return one number for each output, from an array or from a dict by name."""
    if isinstance(values, Mapping):
        known = set(names)
        if unknown := [key for key in values if key not in known]:
            raise ValueError(f"{name} names {unknown!s:.200}, but the outputs are {names!s:.400}.")
        values = [values.get(key) for key in names]
    array = np.atleast_1d(_numbers(values, name))
    if array.shape not in ((len(names),), (1, len(names))):
        raise ValueError(
            f"{name} has shape {array.shape}, but the model has {len(names)} outputs; "
            "give one value for each, with NaN where there is no observation."
        )
    return array.reshape(-1)


def _checked_std(noise_std: Any, names: list[str], observed: BoolArray) -> Array:
    if not isinstance(noise_std, Mapping) and np.size(noise_std) == 1:
        noise_std = np.full(len(names), _numbers(noise_std, "noise_std").item())
    std = _per_output(noise_std, "noise_std", names)
    for i in np.flatnonzero(observed & ~((std > 1e-150) & (std < np.inf))):
        raise ValueError(f"noise_std is {std[i]} for {names[i]!r}; it must be positive and finite.")
    return std


def _checked_covariance(noise_covariance: ArrayLike, observed: BoolArray) -> Array:
    covariance, n = np.atleast_2d(_numbers(noise_covariance, "noise_covariance")), len(observed)
    if covariance.shape != (n, n):
        raise ValueError(
            f"noise_covariance has shape {covariance.shape}, but the model has {n} outputs; "
            f"pass ({n}, {n}), or use noise_std for independent noise."
        )
    used = finite(np.where(np.outer(observed, observed), covariance, 0), "noise_covariance")
    std = np.sqrt(np.abs(used.diagonal()))
    if (np.abs(used - used.T) > 1e-6 * np.outer(std, std)).any():
        raise ValueError("noise_covariance is not symmetric.")
    try:
        np.linalg.cholesky(used[np.ix_(observed, observed)])
    except np.linalg.LinAlgError:
        raise ValueError(
            "noise_covariance is not positive definite; add a small variance to its diagonal."
        ) from None
    return covariance


@dataclass(frozen=True, eq=False)
class Observations:
    """`values` (n_outputs,), NaN where missing; `noise`: standard deviations or a covariance."""

    names: list[str]
    values: Array
    noise: Array

    @classmethod
    def checked(
        cls, names: list[str], data: Any, noise_std: Any, noise_covariance: ArrayLike | None
    ) -> Observations:
        """Return the observations that a user's arguments describe, or raise a ValueError."""
        values = _per_output(data, "data", names)
        observed = ~np.isnan(values)
        if np.isinf(values).any():
            name = names[np.isinf(values).argmax()]
            raise ValueError(f"data is infinite for {name!r}; use NaN for a missing observation.")
        if not observed.any():
            raise ValueError("Every value of data is missing; give at least one observation.")
        if (noise_std is None) == (noise_covariance is None):
            raise ValueError("Give exactly one of noise_std and noise_covariance.")
        if noise_covariance is None:
            noise = _checked_std(noise_std, names, observed)
        else:
            noise = _checked_covariance(noise_covariance, observed)
        return cls(list(names), read_only(values), read_only(noise))

    @cached_property
    def observed(self) -> BoolArray:
        """Which outputs have a value."""
        return ~np.isnan(self.values)

    @property
    def noise_name(self) -> str:
        """The argument of `invert` that `noise` belongs to, which is also its name in files."""
        return "noise_std" if self.noise.ndim == 1 else "noise_covariance"

    @property
    def std(self) -> Array:
        """The standard deviation of each output's noise."""
        return self.noise if self.noise.ndim == 1 else np.sqrt(self.noise.diagonal())

    @cached_property
    def _whitener(self) -> Array:
        """W with W^T W the inverse covariance of the observed outputs; a vector if diagonal."""
        if self.noise.ndim == 1:
            return 1 / self.noise[self.observed]
        factor = np.linalg.cholesky(self.noise[np.ix_(self.observed, self.observed)])
        return scipy.linalg.solve_triangular(factor, np.eye(len(factor)), lower=True)

    @cached_property
    def precision(self) -> Array:
        """The inverse covariance over all outputs, zero at missing ones; a vector if diagonal."""
        precision, whitener = np.zeros(self.noise.shape), self._whitener
        if self.noise.ndim == 1:
            precision[self.observed] = whitener**2
        else:
            precision[np.ix_(self.observed, self.observed)] = whitener.T @ whitener
        return precision

    def whiten(self, differences: Array) -> Array:
        """Map (..., n_outputs) to (..., n_observed), in units of the noise."""
        kept = differences[..., self.observed]
        return kept * self._whitener if self.noise.ndim == 1 else kept @ self._whitener.T
