"""A torch module that runs compiled kernels on the CPU and plain torch operations elsewhere."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

from .arrays import Array, IntArray, finite
from .errors import AccuracyError
from .streams import generator

FLOAT32_LIMIT = 1e-3
_CHUNK = 2**24  # values that the plain path holds at a time


def as_array(tensor: Tensor) -> Array:
    """Return a tensor's values in float64, without a copy where possible."""
    return tensor.detach().to("cpu", torch.float64).numpy()


def _readable(*tensors: Tensor) -> bool:
    """Return whether these are plain CPU tensors, and not the stand-ins of a torch transform."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing():
        return False
    try:
        for tensor in tensors:
            tensor.data_ptr()
    except RuntimeError:  # vmap and grad wrap their tensors, and the wrappers have no storage
        return False
    return all(t.is_cpu and forward_ad.unpack_dual(t).tangent is None for t in tensors)


class _Kernel(torch.autograd.Function):
    """The backward pass recomputes the layers, so that only the input is kept for it."""

    generate_vmap_rule = True

    @staticmethod
    def forward(module: KernelModule, y: Tensor, *parameters: Tensor) -> Tensor:
        return torch.from_numpy(module.kernel(as_array(y), parameters)).to(y.dtype)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.module = inputs[0]
        ctx.save_for_backward(*inputs[1:])

    @staticmethod
    def backward(ctx: Any, w: Tensor) -> tuple[Tensor | None, ...]:
        (y, *parameters), wanted = ctx.saved_tensors, ctx.needs_input_grad[1:]
        if not torch.is_grad_enabled() and _readable(w):
            slopes = ctx.module.pull_back(as_array(y), as_array(w), parameters, any(wanted[1:]))
            found = (
                torch.from_numpy(s).to(y.dtype)
                for s, use in zip(slopes, wanted, strict=True)
                if use
            )
        else:
            with torch.enable_grad():
                values = ctx.module.in_chunks(y, parameters)
            inputs = [t for t, use in zip(ctx.saved_tensors, wanted, strict=True) if use]
            again = torch.is_grad_enabled()
            found = (
                g
                for g in torch.autograd.grad(
                    values, inputs, w, create_graph=again, allow_unused=True
                )
            )
        return None, *(next(found) if use else None for use in wanted)


class KernelModule(torch.nn.Module):
    """Maps (..., n_inputs) to (..., n_outputs), in the module's dtype; NumPy in gives NumPy out.

    `work` is the most values that `plain` holds for one sample, and outputs with one label in
    `groups` pool their error.
    """

    n_inputs: int
    n_outputs: int
    work: int
    groups: IntArray
    anchor: Tensor

    def __init__(self) -> None:
        super().__init__()
        # Follows `.to`, so it tells the module's dtype and device.
        self.register_buffer("anchor", torch.empty(0, dtype=torch.float64), persistent=False)

    def tensors(self) -> Sequence[Tensor]:
        """Return the tensors that gradients may be taken for, beside the input."""
        return ()

    def kernel(self, y: Array, parameters: Sequence[Tensor]) -> Array:
        """Return the values at (n, n_inputs), computed in float64."""
        raise NotImplementedError

    def pull_back(
        self, y: Array, w: Array, parameters: Sequence[Tensor], for_parameters: bool
    ) -> Sequence[Array]:
        """Return the gradients of sum(w * values) for y and, if asked, for each parameter."""
        raise NotImplementedError

    def plain(self, y: Tensor, parameters: Sequence[Tensor]) -> Tensor:
        """Return the values at (n, n_inputs) by torch operations, with y's device and dtype."""
        raise NotImplementedError

    def in_chunks(self, y: Tensor, parameters: Sequence[Tensor]) -> Tensor:
        """Return `plain` for a batch of any size."""
        chunks = y.split(max(1, _CHUNK // self.work))
        return torch.cat([self.plain(chunk, parameters) for chunk in chunks])

    def forward(self, y: Any) -> Any:
        """Return the values at y."""
        if not isinstance(y, Tensor):
            with torch.no_grad():
                samples = torch.from_numpy(np.require(finite(y, "y"), requirements=["C", "W"]))
                return as_array(self.forward(samples.to(self.anchor.device)))
        if y.ndim == 0 or y.shape[-1] != self.n_inputs or y.is_complex():
            raise ValueError(
                f"y has shape {tuple(y.shape)} and type {y.dtype}, but there are {self.n_inputs} "
                f"modes; pass real numbers of shape (..., {self.n_inputs})."
            )
        if y.device != self.anchor.device:
            raise ValueError(
                f"y is on {y.device} and the module on {self.anchor.device}; move one with `.to`."
            )
        rows, parameters = y.reshape(-1, self.n_inputs).to(self.anchor.dtype), self.tensors()
        if not _readable(rows, *parameters):
            values = self.in_chunks(rows, parameters)
        elif torch.is_grad_enabled():
            values = _Kernel.apply(self, rows, *parameters)
        else:
            values = _Kernel.forward(self, rows, *parameters)
        return values.reshape(*y.shape[:-1], self.n_outputs)

    def float32_error(self) -> float:
        """Return the error that float32 arithmetic adds, measured on 256 Gaussian samples.

        As everywhere, it is relative to the spread, for the worst group of outputs.
        """
        y = generator(0, "float32").standard_normal((256, self.n_inputs))
        exact = self.kernel(y, self.tensors())
        with torch.no_grad():
            samples = torch.from_numpy(y).to(self.anchor.device, torch.float32)
            rounded = as_array(self.in_chunks(samples, self.tensors()))
        groups = np.unique(self.groups, return_inverse=True)[1]
        errors = np.bincount(groups, np.nan_to_num((rounded - exact) ** 2, nan=np.inf).mean(axis=0))
        spreads = np.bincount(groups, (exact - exact[0]).var(axis=0))
        return float(np.sqrt(errors[spreads > 0] / spreads[spreads > 0]).max(initial=0.0))

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Refuse a precision in which the module would be wrong; every `.to` ends up here."""
        dtype = fn(self.anchor).dtype
        if dtype not in (torch.float64, torch.float32):
            raise AccuracyError(f"{dtype} is too coarse for this module; use float64 or float32.")
        if dtype != self.anchor.dtype == torch.float64 and not self.anchor.is_meta:
            error = self.float32_error()
            if error > FLOAT32_LIMIT:
                raise AccuracyError(
                    f"float32 would add an error of {error:.1e} of the outputs' spread, above the "
                    f"limit of {FLOAT32_LIMIT:g}; keep the module in float64, which also takes "
                    "float32 inputs.",
                    error,
                )
        return super()._apply(fn, recurse)
