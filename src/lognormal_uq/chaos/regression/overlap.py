"""A hint from space about which terms matter: the overlap of the modes that a term multiplies.

The part of d^nu G that acts at one point is the integral of s(x) prod_j psi_j(x)^nu_j, with s the
sensitivity of G to log a. Where oscillation or symmetry cancels it, the coefficient is mostly
small too. The prior learns from the data how far to trust this.
"""

from __future__ import annotations

import numpy as np

from ...core.arrays import Array
from ...core.threads import spans
from .. import terms as sets
from ..terms import Terms


class Overlap:
    """`shapes` (dim, n_points) holds the modes at points spread evenly over the domain."""

    def __init__(self, shapes: Array) -> None:
        self._norms = np.sqrt((shapes**2).mean(axis=1)) + 1e-100
        unit = shapes / self._norms[:, None]
        self._unit = np.vstack([unit, np.ones(shapes.shape[1])]).astype(np.float32)

    def __call__(self, parents: Terms, terms: Terms, c: Array, share: Array) -> Array:
        """Return the squared overlap of each mu + e_j, as (parents, dim), relative to its row."""
        modes = self._unit[:-1]
        linear = sets.degrees_of(terms).sum(axis=1) == 1
        j = sets.modes_of(terms[linear, 0])
        slopes = c[linear] / self._norms[j]
        sensitivity = (slopes / (np.abs(slopes).max(initial=0) + 1e-100)).astype(np.float32) @ modes[j]
        weighted = np.ascontiguousarray((modes * sensitivity).T)
        table = np.empty((len(parents), len(modes)), np.float32)
        degrees = sets.degrees_of(parents)
        codes, inverse = np.unique(parents, return_inverse=True)
        powers = self._unit[sets.modes_of(codes)].astype(float) ** sets.degrees_of(codes)[:, None]
        powers = (powers / np.abs(powers).max(axis=1, keepdims=True).clip(1e-100)).astype(np.float32)
        powers[np.abs(powers) < 1e-6] = 0
        inverse = inverse.reshape(parents.shape)
        for rows in spans(len(parents), 128):
            product = powers[inverse[rows, 0]]
            for column in inverse[rows, 1:].T:
                if column.any():
                    product *= powers[column]
            np.matmul(product, weighted, out=table[rows])
        table *= table
        table /= (table @ share.astype(np.float32))[:, None] + np.float32(1e-30)
        return table
