"""The posterior's log-density, in batches, with its gradient."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array, as_samples
from ..core.weights import misfit_weights
from ..parallel import UMBridgeFunction, is_umbridge
from .noise import Observations


def has_derivatives(model: Any) -> bool:
    """Return whether `model` gives its own Jacobian."""
    return getattr(model, "value_and_jacobian", None) is not None or hasattr(model, "jacobian")


def value_and_jacobian(model: Any, y: Array) -> tuple[Array, Array]:
    """Return G and dG/dy, by central differences if the model has no derivatives."""
    if getattr(model, "value_and_jacobian", None) is not None:
        return model.value_and_jacobian(y)
    if hasattr(model, "jacobian"):
        return model(y), model.jacobian(y)
    columns = []
    for j in range(y.shape[1]):
        step = 1e-5 * np.eye(1, y.shape[1], j)
        columns.append((model(y + step) - model(y - step)) / 2e-5)
    return model(y), np.stack(columns, axis=-1)


def _where_solvable(
    function: Callable[[Array], tuple[Array, ...]], y: Array, shapes: list[tuple[int, ...]]
) -> tuple[Array, ...]:
    """Return function(y), whose rows have `shapes`, with NaN where the solver fails."""
    try:
        return function(y)
    except ValueError as error:
        if not hasattr(error, "rows"):
            raise
        good = np.delete(np.arange(len(y)), error.rows)
    results = tuple(np.full((len(y), *shape), np.nan) for shape in shapes)
    if len(good):
        for result, part in zip(results, _where_solvable(function, y[good], shapes), strict=True):
            result[good] = part
    return results


class LogPosterior:
    """log p(y | data) = -|y|^2 / 2 - |W (G(y) - data)|^2 / 2, up to a constant.

    G is `model` itself, so a surrogate gives the surrogate's posterior. W^T W is the inverse
    covariance of the noise. The arguments are those of `invert`. Where the solver fails, as when
    the coefficient overflows, the value is -inf and the gradient 0, so a sampler rejects the point.
    """

    def __init__(
        self,
        model: Any,
        data: Any,
        noise_std: Any = None,
        noise_covariance: ArrayLike | None = None,
    ) -> None:
        model = UMBridgeFunction(model) if is_umbridge(model) else model
        if not (callable(model) and hasattr(model, "n_modes") and hasattr(model, "n_outputs")):
            raise ValueError(
                f"model={model!r:.60} is not a Surrogate, a ResponseMap or a UM-Bridge model; "
                "for a plain function, pass the result of fit_chaos."
            )
        names = getattr(model, "names", None) or [f"output {i}" for i in range(model.n_outputs)]
        self.model, self.n_modes = model, int(model.n_modes)
        self.observations = Observations.checked(names, data, noise_std, noise_covariance)
        self.evaluations = 0
        self._data = np.nan_to_num(self.observations.values)

    def with_model(self, model: Any) -> LogPosterior:
        """Return the density of the same observations under another model of the same outputs."""
        other = copy.copy(self)
        other.model, other.evaluations = model, 0
        return other

    def residuals(self, y: Array) -> Array:
        """Return W (G(y) - data), as (n, n_observed)."""
        self.evaluations += len(y)
        (values,) = _where_solvable(lambda y: (self.model(y),), y, [self._data.shape])
        return self.observations.whiten(values - self._data)

    def linearised(self, y: Array) -> tuple[Array, Array]:
        """Return the residuals and their transposed Jacobians, (n, n_modes, n_observed)."""
        self.evaluations += len(y)
        shapes = [self._data.shape, (len(self._data), self.n_modes)]
        values, jacobians = _where_solvable(lambda y: value_and_jacobian(self.model, y), y, shapes)
        whiten = self.observations.whiten
        return whiten(values - self._data), whiten(jacobians.transpose(0, 2, 1))

    def _value_and_misfit_gradient(self, y: Array) -> tuple[Array, Array]:
        """Return G and J^T precision (G - data), in the cheapest way that the model offers."""
        precision = self.observations.precision
        if getattr(self.model, "value_and_misfit_gradient", None) is not None:
            return self.model.value_and_misfit_gradient(y, self._data, precision)
        values, jacobians = value_and_jacobian(self.model, y)
        weights = misfit_weights(self._data, precision, values.shape)(slice(None), values)
        return values, np.einsum("no,noj->nj", weights, jacobians)

    def __call__(self, y: ArrayLike) -> Any:
        """Map (n, n_modes) to (n,), or one sample to a number."""
        samples, single = as_samples(y, self.n_modes)
        with np.errstate(over="ignore", invalid="ignore"):
            value = log_density(samples, self.residuals(samples))
        return value[0] if single else value

    def value_and_gradient(self, y: ArrayLike) -> tuple[Any, Array]:
        """Map (n, n_modes) to (n,) and (n, n_modes), with one adjoint solve a sample."""
        samples, single = as_samples(y, self.n_modes)
        self.evaluations += len(samples)
        shapes = [self._data.shape, (self.n_modes,)]
        with np.errstate(over="ignore", invalid="ignore"):
            values, slope = _where_solvable(self._value_and_misfit_gradient, samples, shapes)
            value = log_density(samples, self.observations.whiten(values - self._data))
            gradient = -samples - slope
            failed = ~np.isfinite(value + gradient.sum(axis=1))
        value[failed], gradient[failed] = -np.inf, 0.0
        return (value[0], gradient[0]) if single else (value, gradient)


def log_density(y: Array, residuals: Array) -> Array:
    """Return -(|y|^2 + |residuals|^2) / 2 for each row, and -inf for a row with NaN."""
    return np.fmax(-0.5 * (np.vecdot(y, y) + np.vecdot(residuals, residuals)), -np.inf)
