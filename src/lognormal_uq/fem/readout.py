"""Observables as matrices."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..core.arrays import Array


@dataclass(frozen=True)
class Readout:
    """G = heads @ v + reactions @ (load - K v) + offset, for the shifted solution v of a `System`.

    The residual load - K v is the flow out through a fixed node, and zero at any other.
    """

    heads: sparse.csr_array
    reactions: sparse.csr_array
    offset: Array

    @classmethod
    def of_heads(cls, heads: sparse.csr_array, level: Array) -> Readout:
        """Return the readout of G = heads @ u, for u = level + v."""
        offset = heads @ level
        # The level must not leak into a difference of heads through the round-off in its weights.
        offset[np.abs(offset) < 1e-14 * (abs(heads) @ np.abs(level))] = 0.0
        return cls(heads, sparse.csr_array(heads.shape), offset)

    @classmethod
    def stack(cls, parts: Sequence[Readout]) -> Readout:
        return cls(
            sparse.vstack([part.heads for part in parts], "csr"),
            sparse.vstack([part.reactions for part in parts], "csr"),
            np.concatenate([part.offset for part in parts]),
        )

    def combine(self, matrix: Array) -> Readout:
        """Return the readout of matrix @ G."""
        weights = sparse.csr_array(matrix)
        return Readout(weights @ self.heads, weights @ self.reactions, weights @ self.offset)
