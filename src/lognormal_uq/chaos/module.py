"""A chaos with its output map as a torch module."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..core.arrays import Array
from ..core.kernel_module import KernelModule
from .expansion import HermiteChaos
from .mapped import MappedChaos, checked_map
from .output_map import OutputMap
from .terms import degrees_of, from_indices, modes_of


class ChaosModule(KernelModule):
    """output_map(chaos(y)) on any device, differentiable in y to any order; no parameters."""

    modes: Tensor
    factors: Tensor
    coefficients: Tensor
    components: Tensor | None
    ceiling: Tensor | None
    table: Tensor

    def __init__(self, chaos: HermiteChaos, output_map: OutputMap | None = None) -> None:
        super().__init__()
        output_map = checked_map(chaos, output_map)
        self._function = MappedChaos(chaos, output_map)
        self.n_inputs, self.n_outputs, self.groups = (
            chaos.dim,
            output_map.n_outputs,
            output_map.groups,
        )
        # Terms with many factors come first, so that factor s belongs to a head of the list.
        order = np.argsort(-np.diff(chaos.indices.indptr), kind="stable")
        terms = from_indices(chaos.indices)[order]
        modes, positions = np.unique(modes_of(terms), return_inverse=True)
        self._degree, self._heads = (
            int(degrees_of(terms).max()),
            np.count_nonzero(terms, axis=0).tolist(),
        )
        self.work = max(2 * len(terms), (self._degree + 1) * len(modes), self.n_outputs)
        logs = output_map.signs != 0
        caps = np.where(logs, [output_map.lower, output_map.upper], 0.0)
        for name, array in {
            "modes": modes.astype(np.int64),
            "factors": (degrees_of(terms) * len(modes) + positions).T.astype(np.int64),
            "coefficients": chaos.coefficients[order],
            "components": output_map.components,
            "ceiling": output_map.ceiling,
            "table": np.vstack([output_map.offset, output_map.scale, output_map.signs, caps]),
        }.items():
            tensor = None if array is None else torch.tensor(array)
            self.register_buffer(name, tensor, persistent=False)

    def extra_repr(self) -> str:
        """Describe the chaos when it is printed."""
        return f"{len(self.coefficients)} terms, {self.n_inputs} inputs, {self.n_outputs} outputs"

    def kernel(self, y: Array, parameters: Sequence[Tensor]) -> Array:
        return self._function(y)

    def pull_back(
        self, y: Array, w: Array, parameters: Sequence[Tensor], for_parameters: bool
    ) -> Sequence[Array]:
        # The product refuses NaN in w, which autograd must pass on.
        good = np.isfinite(w).all(axis=1, keepdims=True)
        return [np.where(good, self._function.value_and_vjp(y, np.where(good, w, 0.0))[1], np.nan)]

    def plain(self, y: Tensor, parameters: Sequence[Tensor]) -> Tensor:
        x = y.T.index_select(0, self.modes)
        table = [torch.ones_like(x), x]
        for k in range(2, self._degree + 1):
            table.append((x * table[-1] - (k - 1) ** 0.5 * table[-2]) / k**0.5)
        hermite, coefficients = torch.cat(table), self.coefficients.to(y.dtype)
        basis = hermite.index_select(0, self.factors[0])
        z = y.new_zeros(())
        for s, head in enumerate([*self._heads[1:], 0], start=1):
            z = z + basis[head:].T @ coefficients[head : basis.shape[0]]
            if head:
                basis = basis[:head] * hermite.index_select(0, self.factors[s, :head])
        if self.components is not None:
            components, half = self.components.to(y.dtype), z.shape[1] // 2
            if self.ceiling is None:
                z = z @ components
            else:
                rest = (z[:, half:] @ components[half:]).clamp(max=self.ceiling.to(y.dtype))
                z = z[:, :half] @ components[:half] + rest
        offset, scale, signs, lower, upper = self.table.to(y.dtype)
        t = offset + scale * z
        return torch.where(signs == 0, t, signs * t.clamp(lower, upper).exp())
