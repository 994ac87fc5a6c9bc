"""Refitting a surrogate where the posterior is."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.streams import generator
from .density import LogPosterior, has_derivatives
from .gaussian import LowRankGaussian

_ENOUGH = 0.3  # the length of the error vector, in units of the noise, at which the fit stops


class LocalSurrogate:
    """The whitened residuals as a chaos in z, where y = frame.colour(z)."""

    def __init__(self, chaos: Any, frame: LowRankGaussian) -> None:
        self._chaos, self._frame = chaos, frame
        self.n_modes, self.n_outputs = chaos.n_modes, chaos.n_outputs

    def __call__(self, y: Array) -> Array:
        return self._chaos(self._frame.whiten(y))

    def value_and_misfit_gradient(self, y: Array, *misfit: Array) -> tuple[Array, Array]:
        """Return the residuals and the gradient by y, as a `ResponseMap` does."""
        values, gradient = self._chaos.value_and_misfit_gradient(self._frame.whiten(y), *misfit)
        return values, self._frame.inverse_root(gradient)


def fit_near(
    truth: LogPosterior, reference: LowRankGaussian, draws: Array, max_solves: int, seed: int
) -> LogPosterior | None:
    """Return the density under a chaos fitted on a Gaussian that covers the posterior `draws`.

    Return None if the model fails on that Gaussian's samples.
    """
    from ..surrogate import fit_chaos

    spread = (draws @ reference.directions.T).std(axis=0)
    frame = LowRankGaussian(
        draws.mean(axis=0), reference.directions, np.maximum(spread, reference.scales)
    )

    def residuals(z: Array) -> Array:
        return truth.residuals(frame.colour(z))

    def with_jacobian(z: Array) -> tuple[Array, Array]:
        values, slopes = truth.linearised(frame.colour(z))
        return values, frame.root(slopes.transpose(0, 2, 1))

    values, jacobians = with_jacobian(generator(seed, "pilot").standard_normal((16, truth.n_modes)))
    try:
        chaos = fit_chaos(
            residuals,
            np.linalg.norm(jacobians.std(axis=0), axis=0) + 1e-9,  # how far each z bends the map
            value_and_jacobian=with_jacobian if has_derivatives(truth.model) else None,
            groups=np.zeros(values.shape[1], dtype=int),
            tol=_ENOUGH / max(1.0, float(np.linalg.norm(values.std(axis=0)))),
            max_solves=max_solves,
            test_solves=64,
            transform="none",
            activation=None,
            seed=seed,
            progress=False,
            warn=False,
        )
    except ValueError:
        return None
    return LogPosterior(LocalSurrogate(chaos, frame), np.zeros(values.shape[1]), 1.0)
