"""A small language for kernels whose register blocks are unrolled by Python.

A `routine` is a Python function that runs once, at compile time, and writes LLVM code for numba.
Its own loops and lists unroll; `for i in e.range(n)` writes a loop that runs in the kernel. This
gives exact control of registers, and compiles many times faster than the same code typed by numba.
Nothing is checked for bounds. Sums are never reordered, so a lane's result does not depend on
which variant of a block computed it.

numba's disk cache does not see changes to this file: clear `__pycache__` after editing it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Any, get_type_hints

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .lanes import LANES

_INT = ir.IntType(64)
_INT32 = ir.IntType(32)
_DOUBLE = ir.DoubleType()
_VECTOR = ir.VectorType(_DOUBLE, LANES)
_BITS = ir.VectorType(_INT, LANES)


def _operator(integer: str, real: str = "") -> Callable[[Value, Any], Value]:
    def apply(self: Value, other: Any) -> Value:
        e, kind = self.e, self.ir.type
        if isinstance(other, Value) and other.ir.type == _VECTOR:
            kind = _VECTOR
        instruction = getattr(e.builder, integer if kind == _INT else real)
        return Value(e, instruction(e.lower(self, kind), e.lower(other, kind)))

    return apply


class Value:
    """An integer, a double or a vector of doubles in the kernel."""

    def __init__(self, e: Emitter, value: Any) -> None:
        self.e, self._value = e, value

    @property
    def ir(self) -> Any:
        return self._value

    __add__ = __radd__ = _operator("add", "fadd")
    __mul__ = __rmul__ = _operator("mul", "fmul")
    __sub__ = _operator("sub", "fsub")
    __floordiv__ = _operator("udiv")
    __mod__ = _operator("urem")
    __truediv__ = _operator("", "fdiv")
    __and__ = _operator("", "and_")
    __or__ = _operator("", "or_")

    def __rtruediv__(self, other: float) -> Value:
        return Value(self.e, self.e.builder.fdiv(self.e.lower(other, self.ir.type), self.ir))

    def __lt__(self, other: Any) -> Value:
        left, builder = self.ir, self.e.builder
        compare = builder.icmp_signed if left.type == _INT else builder.fcmp_ordered
        return Value(self.e, compare("<", left, self.e.lower(other, left.type)))


class Variable(Value):
    """A value that a loop of the kernel may change."""

    def __init__(self, start: Value) -> None:
        super().__init__(start.e, cgutils.alloca_once_value(start.e.builder, start.ir))

    @property
    def ir(self) -> Any:
        return self.e.builder.load(self._value)

    def set(self, value: Value) -> None:
        self.e.builder.store(value.ir, self._value)

    def add_product(self, a: Value, b: Value) -> None:
        self.set(self.e.fma(a, b, self))


class Pointer:
    """A contiguous array, indexed flat. `p + i` starts i items later; `p.row(i)` is array[i]."""

    def __init__(self, e: Emitter, address: Any, shape: list[Value]) -> None:
        self.e, self.address, self.shape = e, address, shape

    def __add__(self, offset: Value | int) -> Any:
        address = self.e.builder.gep(self.address, [self.e.lower(offset, _INT)], inbounds=True)
        return type(self)(self.e, address, self.shape)

    def row(self, i: Value | int) -> Any:
        for size in self.shape[1:]:
            i = size * i
        return type(self)(self.e, (self + i).address, self.shape[1:])


class Indices(Pointer):
    """An array of integers that are not negative."""

    def __getitem__(self, i: Value | int) -> Value:
        return Value(self.e, self.e.builder.zext(self.e.builder.load((self + i).address), _INT))


class Numbers(Pointer):
    """An array of doubles. Beside a vector, an item stands in every lane."""

    def __getitem__(self, i: Value | int) -> Value:
        return Value(self.e, self.e.builder.load((self + i).address, align=8))

    def __setitem__(self, i: Value | int, value: Value | float) -> None:
        item = self.e.lower(value, self.address.type.pointee)
        self.e.builder.store(item, (self + i).address, align=8)

    def scaled(self, offset: Value) -> Any:
        """Start offset / LANES items later. That product, unlike the count, fits an x86 address."""
        size = 8 if isinstance(self, Lanes) else 8 // LANES
        builder = self.e.builder
        start = builder.bitcast(self.address, cgutils.voidptr_t)
        moved = builder.gep(start, [(offset * size).ir], inbounds=True)
        return type(self)(self.e, builder.bitcast(moved, self.address.type), self.shape)

    def as_lanes(self) -> Lanes:
        return Lanes(self.e, self.e.builder.bitcast(self.address, _VECTOR.as_pointer()), self.shape)

    def as_numbers(self) -> Numbers:
        return Numbers(self.e, self.e.builder.bitcast(self.address, _DOUBLE.as_pointer()), [])


class Lanes(Numbers):
    """A lane array: an item is a vector, and `shape` leaves out the lanes."""


class Emitter:
    """The control flow and functions of the language."""

    def __init__(self, builder: Any) -> None:
        self.builder = builder

    def lower(self, value: Value | float, kind: Any) -> Any:
        """Return a value or a Python number as LLVM's type `kind`."""
        if not isinstance(value, Value):
            return kind([value] * LANES) if kind == _VECTOR else kind(value)
        if (given := value.ir).type == kind:
            return given
        empty, zeros = _VECTOR(ir.Undefined), ir.VectorType(_INT32, LANES)(None)
        first = self.builder.insert_element(empty, given, _INT32(0))
        return self.builder.shuffle_vector(first, empty, zeros)

    def integer(self, value: Value | int) -> Value:
        return Value(self, self.lower(value, _INT))

    def number(self, value: float) -> Value:
        return Value(self, _DOUBLE(value))

    def vector(self, value: Value | float) -> Value:
        return Value(self, self.lower(value, _VECTOR))

    def sums(self, count: int, like: Numbers | None = None) -> list[Variable]:
        """Return variables that start at zero: vectors, or items of the array `like`."""
        kind = _VECTOR if like is None else like.address.type.pointee
        return [Variable(Value(self, kind(None))) for _ in range(count)]

    def range(self, start: Value | int, stop: Value | int, step: int = 1) -> Iterator[Any]:
        """Write a loop with the caller's body, or unroll it if its ends are Python integers."""
        if isinstance(start, int) and isinstance(stop, int):
            yield from range(start, stop, step)
            return
        builder, last = self.builder, self.integer(stop)
        index = Variable(self.integer(start))
        test, body, after = (builder.append_basic_block() for _ in range(3))
        builder.branch(test)
        builder.position_at_end(test)
        builder.cbranch((index < last if step > 0 else last < index).ir, body, after)
        builder.position_at_end(body)
        yield self.integer(index)
        index.set(Value(self, builder.add(index.ir, _INT(step), flags=["nsw"])))
        builder.branch(test).set_metadata("llvm.loop", self._keep_rolled())
        builder.position_at_end(after)

    def any_nonzero(self, values: Iterable[Value]) -> Value:
        flags = [self.builder.fcmp_unordered("!=", v.ir, _VECTOR(None)) for v in values]
        return self.any(Value(self, reduce(self.builder.or_, flags)))

    def any(self, condition: Value) -> Value:
        """Return whether a condition holds in any lane."""
        mask = self.builder.bitcast(
            condition.ir, ir.IntType(getattr(condition.ir.type, "count", 1))
        )
        return Value(self, self.builder.icmp_unsigned("!=", mask, mask.type(0)))

    def _keep_rolled(self) -> Any:
        """Unrolling loops of a few trips costs both compile time and mispredicted branches."""
        module = self.builder.module
        hint = module.add_metadata([ir.MetaDataString(module, "llvm.loop.unroll.disable")])
        loop = ir.MDValue(module, [], name=str(len(module.metadata)))
        loop.operands = (loop, hint)
        return loop

    def cases(self, value: Value | int, options: Iterable[int]) -> Iterator[int]:
        """Write the caller's body once for each option, to run if `value` equals it."""
        if isinstance(value, int):
            yield from [value] * (value in options)
            return
        after = self.builder.append_basic_block()
        switch = self.builder.switch(value.ir, after)
        for option in options:
            block = self.builder.append_basic_block()
            switch.add_case(_INT(option), block)
            self.builder.position_at_end(block)
            yield option
            self.builder.branch(after)
        self.builder.position_at_end(after)

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        with self.builder.if_then(condition.ir):
            yield

    def select(self, condition: Value, yes: Value | float, no: Value | float) -> Value:
        kind = next(value.ir.type for value in (yes, no) if isinstance(value, Value))
        options = self.lower(yes, kind), self.lower(no, kind)
        return Value(self, self.builder.select(condition.ir, *options))

    def max(self, a: Value, b: Value) -> Value:
        return self.select(a < b, b, a)

    def min(self, a: Any, b: Any) -> Any:
        if isinstance(a, int) and isinstance(b, int):
            return min(a, b)
        return self.select(self.integer(a) < b, self.integer(a), b)

    def _function(self, name: str, *arguments: Value | float) -> Value:
        """Call an LLVM function, on vectors if any argument is one."""
        wide = any(isinstance(a, Value) and a.ir.type == _VECTOR for a in arguments)
        kind, suffix = (_VECTOR, f"v{LANES}f64") if wide else (_DOUBLE, "f64")
        signature = ir.FunctionType(kind, [kind] * len(arguments))
        module = self.builder.module
        function = cgutils.get_or_insert_function(module, signature, f"llvm.{name}.{suffix}")
        return Value(self, self.builder.call(function, [self.lower(a, kind) for a in arguments]))

    def fma(self, a: Value | float, b: Value | float, c: Value | float) -> Value:
        """Return a b + c, fused where the processor can."""
        return self._function("fmuladd", a, b, c)

    def sqrt(self, a: Value) -> Value:
        return self._function("sqrt", a)

    def abs(self, a: Value) -> Value:
        return self._function("fabs", a)

    def as_exponent(self, a: Value) -> Value:
        """Return the power of two whose exponent field is the lowest bits of `a`."""
        shifted = self.builder.shl(self.builder.bitcast(a.ir, _BITS), _BITS([52] * LANES))
        return Value(self, self.builder.bitcast(shifted, _VECTOR))


def routine(write: Callable[..., None]) -> Any:
    """Turn `write(e, ...)` into a numba intrinsic that takes the other arguments as one tuple.

    Each argument is annotated as `Lanes`, `Numbers`, `Indices` or, for an integer, `Value`. A
    flat array given for `Lanes` holds one sample alone, and arrives as `Numbers`.
    """
    kinds = list(get_type_hints(write).values())[1:-1]

    def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
        e, values = Emitter(builder), cgutils.unpack_tuple(builder, packed[0])
        arguments: list[Value | Pointer] = []
        for kind, given, value in zip(kinds, signature.args[0], values, strict=True):
            if kind is Value:
                arguments.append(Value(e, context.cast(builder, value, given, types.int64)))
                continue
            array = context.make_array(given)(context, builder, value)
            shape = [Value(e, size) for size in cgutils.unpack_tuple(builder, array.shape)]
            if kind is Indices:
                arguments.append(Indices(e, array.data, shape))
            elif kind is Numbers or given.ndim == 1:
                arguments.append(Numbers(e, array.data, shape))
            else:
                arguments.append(Numbers(e, array.data, shape[:-1]).as_lanes())
        write(e, *arguments)
        return context.get_dummy_value()

    @intrinsic
    def typed(typing: Any, arguments: Any) -> Any:
        contiguous = all(getattr(argument, "layout", "C") == "C" for argument in arguments)
        return (types.none(arguments), generate) if contiguous else None

    return typed
