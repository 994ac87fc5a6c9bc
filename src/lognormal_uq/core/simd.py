"""A vector of doubles for numba kernels: one sample in each SIMD lane.

`load(array, offset, width)` reads `width` consecutive doubles of a contiguous array, with no bounds
check; `width` is a compile-time constant. Vectors support + - * / with each other and with floats,
and a * b + c fuses where the processor can. LLVM splits a vector that is wider than a register, so
any width is right on any processor.

numba's disk cache does not see changes to this file: clear `__pycache__` after editing it.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.extending import models, overload, register_model

from .arrays import Array

intrinsic: Any = extending.intrinsic  # callers leave out the first argument, the typing context


class Vector(types.Type):
    """The numba type of `width` doubles."""

    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(name=f"Vector{width}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(ir.DoubleType(), vector.width))


def aligned_empty(size: int) -> Array:
    """Return `size` uninitialised doubles that start on a cache line."""
    buffer = np.empty(size + 8)
    start = -buffer.ctypes.data % 64 // 8
    return buffer[start : start + size]


def _address(context: Any, builder: Any, signature: Any, args: Any, vector: Vector) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    offset = context.cast(builder, args[1], signature.args[1], types.intp)
    pointer = builder.gep(data, [offset], inbounds=True)
    return builder.bitcast(pointer, context.get_value_type(vector).as_pointer())


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    scalar = context.cast(builder, value, kind, types.float64)
    first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    zeros = ir.Constant(ir.VectorType(ir.IntType(32), vector.width), None)
    return builder.shuffle_vector(first, empty, zeros)


def _is_flat(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float64 and array.layout == "C"


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, offset: Any, width: Any) -> Any:
    """Return array.flat[offset : offset + width]."""
    if not (_is_flat(array) and isinstance(width, types.IntegerLiteral)):
        return None
    vector = Vector(width.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, vector), align=8)

    return vector(array, offset, width), generate


@intrinsic
def store(typing: Any, array: Any, offset: Any, value: Any) -> Any:
    """Write a vector to array.flat[offset:]."""
    if not (_is_flat(array) and isinstance(value, Vector)):
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, value), align=8)

    return types.none(array, offset, value), generate


@intrinsic(prefer_literal=True)
def splat(typing: Any, value: Any, width: Any) -> Any:
    """Return a vector with `value` in every lane."""
    if not isinstance(width, types.IntegerLiteral):
        return None
    vector = Vector(width.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _as_vector(context, builder, args[0], signature.args[0], vector)

    return vector(value, width), generate


@intrinsic
def lane_sum(typing: Any, value: Any) -> Any:
    """Return the sum of the lanes, halving a vector whose width is a power of two."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total, width = args[0], value.width
        while (width := width // 2) > 0:
            mask = ir.VectorType(ir.IntType(32), width)
            low, high = (
                builder.shuffle_vector(total, total, mask(list(range(start, start + width))))
                for start in (0, width)
            )
            total = builder.fadd(low, high)
        return builder.extract_element(total, ir.IntType(32)(0))

    return types.float64(value), generate


def _lanewise(emit: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def operation(typing: Any, left: Any, right: Any) -> Any:
        vector = left if isinstance(left, Vector) else right

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            a, b = (
                _as_vector(context, builder, value, kind, vector)
                for value, kind in zip(args, signature.args, strict=True)
            )
            return emit(builder, a, b)

        return vector(left, right), generate

    return operation


def _define(instruction: str, *operators: Any) -> None:
    operation = _lanewise(lambda ops, a, b: getattr(ops, instruction)(a, b, flags=("contract",)))

    def implement(left: Any, right: Any) -> Any:
        def apply(left: Any, right: Any) -> Any:
            return operation(left, right)

        return apply if isinstance(left, Vector) or isinstance(right, Vector) else None

    for symbol in operators:
        overload(symbol, jit_options={"forceinline": True})(implement)


maximum = _lanewise(lambda ops, a, b: ops.select(ops.fcmp_ordered("<", a, b), b, a))
minimum = _lanewise(lambda ops, a, b: ops.select(ops.fcmp_ordered(">", a, b), b, a))
_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul, operator.imul)
_define("fdiv", operator.truediv, operator.itruediv)
