"""From outputs to the latent values that are regressed: the inverse of an `OutputMap`."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ...chaos import OutputMap
from ...core.arrays import Array, BoolArray, IntArray
from .samples import Batch, Sample
from .task import Outputs

_UNMIXED = 4


@dataclass(frozen=True, eq=False)
class Encoding:
    """t = G, or log |G| where `signs` is not 0; u = (t - offset) / scale; z = u @ basis.T.

    The scale makes a unit error in u a unit relative error in its output; it is 0 for a constant.
    The rows of `basis` are orthonormal. They are added as the fit needs them and never changed.
    """

    signs: IntArray
    offset: Array
    scale: Array
    basis: Array

    @classmethod
    def of(cls, sample: Sample, outputs: Outputs, signs: IntArray, constant: BoolArray) -> Encoding:
        """Return an encoding with no components yet, or one for each output if there are few."""
        n = len(signs)
        blank = cls(signs, np.zeros(n), np.ones(n), np.empty((0, n)))
        t = blank.transformed(sample.values)
        offset = t[0] - sample.centred(t)[0]
        scale = np.where(
            constant, 0.0, 1 / np.sqrt(blank.importance(sample, outputs, constant) + constant)
        )
        varying = np.flatnonzero(~constant)
        if len(varying) > _UNMIXED:
            varying = varying[:0]
        return cls(signs, offset, scale, (varying[:, None] == np.arange(n)).astype(float))

    @property
    def constant(self) -> BoolArray:
        """Which outputs are constant."""
        return self.scale == 0

    @property
    def _inverse_scale(self) -> Array:
        return np.divide(1, self.scale, out=np.zeros_like(self.scale), where=~self.constant)

    @property
    def directions(self) -> Array:
        """dz/dt, (n_latent, n_outputs)."""
        return self.basis * self._inverse_scale

    def output_map(self, groups: IntArray) -> OutputMap:
        """Return the inverse, with no caps on the exponents yet."""
        n = len(groups)
        basis = self.basis if len(self.basis) else np.zeros((1, n))
        components = None if basis.shape == (n, n) and np.array_equal(basis, np.eye(n)) else basis
        return OutputMap(
            self.offset, self.scale, self.signs, np.zeros(n), np.zeros(n), groups, components
        )

    def transformed(self, values: Array) -> Array:
        """Return t."""
        return np.log(np.abs(values), out=values.copy(), where=self.signs != 0)

    def scaled(self, values: Array) -> Array:
        """Return u."""
        return (self.transformed(values) - self.offset) * self._inverse_scale

    def _jacobians(self, batch: Batch) -> Array:
        """Return dt/dy."""
        return batch.slopes / np.where(self.signs != 0, batch.values, 1.0)[:, :, None]

    def gradients(self, batch: Batch) -> Array:
        """Return dz/dy as (n, m, dim), for the m leading components that the batch covers."""
        if batch.has_jacobians:
            return self.directions @ self._jacobians(batch)
        m = len(batch.directions)
        if m and np.array_equal(batch.directions, self.directions[:m]):
            return batch.slopes
        return np.empty((len(batch.y), 0, batch.y.shape[1]))

    def importance(self, sample: Sample, outputs: Outputs, constant: BoolArray) -> Array:
        """Return what a unit mean square error in each u adds to its group's squared error."""
        variance = sample.mean(sample.centred(sample.values) ** 2) * ~constant
        size = np.where(self.signs != 0, sample.mean(sample.values**2), 1.0) * self.scale**2
        pooled = outputs.pool(variance)[outputs.groups]
        return np.divide(size, pooled, out=np.zeros_like(size), where=~constant & (pooled > 0))

    def missed(self, sample: Sample) -> Array:
        """Return the mean square of the part of each u that the components leave out."""
        u = self.scaled(sample.values)
        return sample.mean((u - u @ self.basis.T @ self.basis) ** 2)

    def extended(self, batches: list[Batch], outputs: Outputs, error: float) -> Encoding:
        """Add principal components of what is left out, until no group misses more than `error`."""
        rows = []
        for batch in batches[::-1][:3]:
            sample = Sample.of([batch])
            root = np.sqrt(sample.weights)[:, None]
            rows.append(root * self.scaled(batch.values))
        n = sum(map(len, rows))
        data = np.concatenate(rows)
        if batch.has_jacobians:
            slopes = sample.mean(self._jacobians(batch)).T * self._inverse_scale
            data = np.concatenate([0.3 * data, np.sqrt(n) * slopes])
        data /= np.sqrt(n)
        size = np.linalg.norm(data)
        for _ in range(2):
            data -= data @ self.basis.T @ self.basis
        left = outputs.pool((data**2).sum(axis=0))
        if left.max() <= error**2:
            return self
        _, sizes, directions = np.linalg.svd(data, full_matrices=False)
        taken = np.cumsum(outputs.pool((sizes[:, None] * directions) ** 2)[::-1], axis=0)[::-1]
        new = directions[(taken.max(axis=1) > error**2) & (sizes > 1e-13 * size)]
        new = np.linalg.qr((new - new @ self.basis.T @ self.basis).T)[0].T
        return replace(self, basis=np.concatenate([self.basis, new * ~self.constant]))
