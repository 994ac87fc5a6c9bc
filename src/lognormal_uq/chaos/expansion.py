"""A sparse expansion in orthonormal Hermite polynomials."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ..core.arrays import Array, State, finite, read_only
from . import kernels
from .batches import Evaluable, NotFiniteError, over_samples
from .sobol import Groups, SobolIndices, membership, variance_shares
from .terms import as_indices, from_indices, stack
from .tree import build_tree

if TYPE_CHECKING:
    from .module import ChaosModule

_NOTHING = np.empty(0)


class HermiteChaos(Evaluable):
    """f(y) = sum_nu c_nu prod_j H_(nu_j)(y_j), with the orthonormal H_k of eq. 2.1.

    `indices` is (n_terms, dim), dense or SciPy sparse, and is kept sparse. `coefficients` is
    (n_terms, n_outputs), or (n_terms,) for one output. Zero coefficients cost nothing to evaluate.
    """

    def __init__(self, indices: Any, coefficients: ArrayLike) -> None:
        self.indices = as_indices(indices)
        self.n_terms, self.dim = (int(size) for size in self.indices.shape)
        c = finite(coefficients, "coefficients")
        if c.ndim not in (1, 2) or len(c) != self.n_terms or c.size == 0:
            raise ValueError(
                f"coefficients has shape {c.shape}, but there are {self.n_terms} terms; "
                f"pass ({self.n_terms}, n_outputs)."
            )
        self.coefficients: Array = read_only(c.reshape(self.n_terms, -1))
        self.n_outputs = self.coefficients.shape[1]
        self._no_slopes = np.empty((0, 0, self.dim))

    def __repr__(self) -> str:
        return f"HermiteChaos({self.n_terms} terms, {self.dim} inputs, {self.n_outputs} outputs)"

    @cached_property
    def _program(self) -> tuple[Any, ...]:
        """The tree's arrays and its coefficients. Every output has at least a constant."""
        rows, outputs = np.nonzero(self.coefficients)
        empty = np.flatnonzero(~self.coefficients.any(axis=0))
        terms = stack(from_indices(self.indices)[rows], np.zeros((len(empty), 1), np.int32))
        tree, order = build_tree(terms, np.concatenate([outputs, empty]))
        return *tree, np.concatenate([self.coefficients[rows, outputs], 0.0 * empty])[order]

    @cached_property
    def work(self) -> int:
        """About the number of multiply-adds that the values at one sample take."""
        return len(self._program[-1]) + 8 * (self.dim + self.n_outputs)

    def sweep(
        self, y: Array, task: int, other: Array = _NOTHING, zeros: Array | None = None
    ) -> tuple[Array, Array]:
        """Run `kernels.evaluate` on contiguous rows, unchecked, and return values and slopes.

        The slopes go into `zeros` if that has their shape.
        """
        values, slopes = np.empty((len(y), self.n_outputs)), self._no_slopes
        if task != kernels.VALUES:
            shape = len(y), 1 if task == kernels.VJP else self.n_outputs, self.dim
            slopes = zeros if zeros is not None and zeros.shape == shape else np.zeros(shape)
            other = other.ravel()
        if not kernels.evaluate(*self._program, y.ravel(), other, task, values, slopes):
            raise NotFiniteError("y holds NaN or infinity.")
        return values, slopes

    def _values(self, y: Array, rows: slice, zeros: Array | None) -> tuple[Array]:
        return (self.sweep(y, kernels.VALUES)[0],)

    @cached_property
    def _size(self) -> tuple[int, int]:
        return self.dim, self.work

    def torch(self) -> ChaosModule:
        """Return the expansion as a new torch module, for autograd and any device."""
        from .module import ChaosModule

        return ChaosModule(self)

    def value_and_jacobian(self, y: ArrayLike) -> tuple[Array, Array]:
        """Return the values and the Jacobians (n, n_outputs, dim)."""
        work = 2 * self.work + 8 * self.dim * self.n_outputs
        values, jacobians = over_samples(
            lambda y, _, zeros: self.sweep(y, kernels.JACOBIAN, zeros=zeros), y, self.dim, work
        )
        return values, jacobians

    def jacobian(self, y: ArrayLike) -> Array:
        """Return the Jacobians (n, n_outputs, dim)."""
        return self.value_and_jacobian(y)[1]

    @property
    def mean(self) -> Array:
        """The constant term, (n_outputs,)."""
        return self.coefficients[np.diff(self.indices.indptr) == 0].sum(axis=0)

    @property
    def _varying(self) -> Array:
        return self.coefficients[np.diff(self.indices.indptr) > 0]

    @property
    def variance(self) -> Array:
        """The sum of the other terms' squares, (n_outputs,)."""
        return (self._varying**2).sum(axis=0)

    @property
    def covariance(self) -> Array:
        """The covariance of the outputs, (n_outputs, n_outputs)."""
        varying = self._varying
        return varying.T @ varying

    def single_mode_coefficients(self, degree: int) -> Array:
        """Return the coefficients of H_degree(y_j) alone, as (n_outputs, dim)."""
        alone = np.diff(self.indices.indptr) == 1
        rows = np.flatnonzero(alone & (self.indices.sum(axis=1) == degree))
        return (self.indices[rows].T @ self.coefficients[rows]).T / degree

    def sobol(self, groups: Groups | None = None) -> SobolIndices:
        """Return the Sobol indices of each mode, or of each group (a list of mode numbers)."""
        return variance_shares(self.indices, self.coefficients, membership(groups, self.dim))

    def state(self) -> State:
        """Return the expansion as plain data: the indices are in compressed sparse rows."""
        return {
            "dim": self.dim,
            "pointers": self.indices.indptr,
            "modes": self.indices.indices,
            "degrees": self.indices.data,
            "coefficients": self.coefficients,
        }

    @classmethod
    def from_state(cls, state: State) -> HermiteChaos:
        """Invert `state`."""
        parts = state["degrees"], state["modes"], state["pointers"]
        indices = sparse.csr_array(parts, shape=(len(parts[2]) - 1, int(state["dim"])))
        indices.check_format()
        return cls(indices, state["coefficients"])
