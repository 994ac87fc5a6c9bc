"""A latent expansion followed by its output map: the function that a surrogate evaluates."""

from __future__ import annotations

from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array, IntArray
from ..core.weights import Weights, given_weights, misfit_weights
from . import kernels
from .batches import Evaluable, over_samples
from .expansion import HermiteChaos
from .output_map import OutputMap

if TYPE_CHECKING:
    from .module import ChaosModule


def checked_map(chaos: HermiteChaos, output_map: OutputMap | None) -> OutputMap:
    """Return the output map if it fits the chaos, and the identity for None."""
    if not isinstance(chaos, HermiteChaos):
        raise ValueError(
            f"chaos is a {type(chaos).__name__}; pass a HermiteChaos. A Surrogate has the methods "
            "`compile` and `torch` instead."
        )
    if output_map is None:
        return OutputMap.identity(chaos.n_outputs)
    if output_map.n_latent != chaos.n_outputs:
        raise ValueError(
            f"output_map takes {output_map.n_latent} values, but the chaos has {chaos.n_outputs} "
            "outputs; pass the map that belongs to it."
        )
    return output_map


class MappedChaos(Evaluable):
    """G(y) = output_map(latent_chaos(y)), with its derivatives."""

    def __init__(self, latent_chaos: HermiteChaos, output_map: OutputMap) -> None:
        self.latent_chaos, self.output_map = latent_chaos, output_map
        self.n_modes, self.n_outputs = latent_chaos.dim, output_map.n_outputs

    def _values(self, y: Array, rows: slice, zeros: Array | None) -> tuple[Array]:
        return (self.output_map.apply(self.latent_chaos.sweep(y, kernels.VALUES)[0]),)

    @cached_property
    def _size(self) -> tuple[int, int]:
        return self.n_modes, self.latent_chaos.work + 32 * self.n_outputs

    def torch(self) -> ChaosModule:
        """Return the function as a new torch module, for autograd and any device."""
        from .module import ChaosModule

        return ChaosModule(self.latent_chaos, self.output_map)

    def _jacobians(self, y: Array, rows: slice, zeros: Array | None) -> tuple[Array, Array]:
        latent = self.latent_chaos.sweep(y, kernels.JACOBIAN, zeros=zeros)
        return self.output_map.push_forward(*latent)

    def value_and_jacobian(self, y: ArrayLike) -> tuple[Array, Array]:
        """Return the values and the Jacobians (n, n_outputs, n_modes)."""
        work = 2 * self.latent_chaos.work + 32 * self.n_modes * self.n_outputs
        values, jacobians = over_samples(self._jacobians, y, self.n_modes, work)
        return values, jacobians

    def jacobian(self, y: ArrayLike) -> Array:
        """Return the Jacobians (n, n_outputs, n_modes)."""
        return self.value_and_jacobian(y)[1]

    def _products(self, y: ArrayLike, weights: Weights) -> tuple[Array, Array]:
        """Return the values and w^T J."""

        def piece(y: Array, rows: slice, zeros: Array | None) -> tuple[Array, Array]:
            z = self.latent_chaos.sweep(y, kernels.VALUES)[0]
            values, latent = self.output_map.pull_back(z, partial(weights, rows))
            return values, self.latent_chaos.sweep(y, kernels.VJP, latent)[1][:, 0]

        work = 3 * self.latent_chaos.work + 64 * self.n_outputs
        values, products = over_samples(piece, y, self.n_modes, work)
        return values, products

    def value_and_vjp(self, y: ArrayLike, w: ArrayLike) -> tuple[Array, Array]:
        """Return the values and w^T J, (n, n_modes), for w (n, n_outputs) or (n_outputs,)."""
        return self._products(y, given_weights(w, (len(np.atleast_2d(y)), self.n_outputs)))

    def value_and_misfit_gradient(
        self, y: ArrayLike, data: ArrayLike, precision: ArrayLike
    ) -> tuple[Array, Array]:
        """Return G and J^T precision (G - data), for a precision matrix or its diagonal."""
        return self._products(
            y, misfit_weights(data, precision, (len(np.atleast_2d(y)), self.n_outputs))
        )

    def coefficients(self, outputs: IntArray) -> Array:
        """Return the coefficients (n_terms, len(outputs)) of t - offset, before any exp."""
        part = self.output_map.restricted(outputs)
        return part.mix(self.latent_chaos.coefficients) * part.scale

    def linear_moments(self) -> tuple[Array, Array]:
        """Return the mean and variance of each t, which is the output before any exp."""
        chaos, output_map = self.latent_chaos, self.output_map
        mixing, variance = output_map.components, chaos.variance
        if mixing is not None:
            variance = np.maximum((mixing * (chaos.covariance @ mixing)).sum(axis=0), 0)
        mean = output_map.offset + output_map.scale * output_map.mix(chaos.mean)
        return mean, output_map.scale**2 * variance

    def single_mode_coefficients(self, degree: int) -> Array:
        """Return the coefficients of H_degree(y_j) alone in each t, (n_outputs, n_modes)."""
        latent = self.latent_chaos.single_mode_coefficients(degree)
        return (self.output_map.scale * self.output_map.mix(latent.T)).T

    def linear_slopes(self) -> Array:
        """Return E dt/dy, (n_outputs, n_modes)."""
        return self.single_mode_coefficients(1)

    def ranking(self) -> IntArray:
        """Return the modes by falling share in the nonlinear terms."""
        indices = self.latent_chaos.indices
        energy = (self.latent_chaos.coefficients**2).sum(axis=1)
        return np.argsort(
            -(energy * np.where(indices.sum(axis=1) > 1, 1, 1e-3)) @ indices, kind="stable"
        )
