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
from typing import Any, get_type_hints

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .lanes import LANES

_INT = ir.IntType(64)
_INT32 = ir.IntType(32)
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_BITS = ir.VectorType(_INT, LANES)


def _operator(integer: str, real: str = "") -> Callable[[Value, Any], Value]:
    def apply(self: Value, other: Any) -> Value:
        left = self.ir
        instruction = getattr(self.e.builder, real if left.type == _VECTOR else integer)
        return Value(self.e, instruction(left, _lower(other, left.type)))

    return apply


def _lower(value: Any, kind: Any) -> Any:
    if isinstance(value, Value):
        return value.ir
    return kind([value] * LANES) if kind == _VECTOR else kind(value)


class Value:
    """An integer or a vector of doubles in the kernel."""

    def __init__(self, e: Emitter, value: Any) -> None:
        self.e, self._value = e, value

    @property
    def ir(self) -> Any:
        return self._value

    __add__ = __radd__ = _operator("add", "fadd")
    __mul__ = __rmul__ = _operator("mul", "fmul")
    __sub__ = _operator("sub", "fsub")
    __floordiv__ = _operator("udiv")
    __truediv__ = _operator("", "fdiv")
    __mod__ = _operator("urem")

    def __lt__(self, other: Any) -> Value:
        left, builder = self.ir, self.e.builder
        compare = builder.fcmp_ordered if left.type == _VECTOR else builder.icmp_signed
        return Value(self.e, compare("<", left, _lower(other, left.type)))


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
        address = self.e.builder.gep(self.address, [_lower(offset, _INT)], inbounds=True)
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
    """An array of doubles that all samples share: an item is read into every lane."""

    def __getitem__(self, i: Value | int) -> Value:
        builder, empty = self.e.builder, _VECTOR(ir.Undefined)
        first = builder.insert_element(empty, builder.load((self + i).address), _INT32(0))
        zeros = ir.VectorType(_INT32, LANES)(None)
        return Value(self.e, builder.shuffle_vector(first, empty, zeros))


class Lanes(Pointer):
    """A lane array: an item is a vector, and `shape` leaves out the lanes."""

    def __getitem__(self, i: Value | int) -> Value:
        return Value(self.e, self.e.builder.load((self + i).address, align=8))

    def __setitem__(self, i: Value | int, value: Value | float) -> None:
        self.e.builder.store(_lower(value, _VECTOR), (self + i).address, align=8)

    def at_double(self, offset: Value) -> Lanes:
        """Start `offset` doubles later. Unlike a count of vectors, that fits in an x86 address."""
        builder = self.e.builder
        doubles = builder.bitcast(self.address, ir.DoubleType().as_pointer())
        moved = builder.gep(doubles, [offset.ir], inbounds=True)
        return Lanes(self.e, builder.bitcast(moved, _VECTOR.as_pointer()), self.shape)

    def prefetch(self) -> None:
        pointer = self.e.builder.bitcast(self.address, cgutils.voidptr_t)
        self.e.call("llvm.prefetch.p0", ir.VoidType(), pointer, *map(_INT32, (0, 3, 1)))


class Emitter:
    """The control flow and functions of the language."""

    def __init__(self, builder: Any) -> None:
        self.builder = builder

    def integer(self, value: Value | int) -> Value:
        return Value(self, _lower(value, _INT))

    def vector(self, value: Value | float) -> Value:
        return Value(self, _lower(value, _VECTOR))

    def sums(self, count: int) -> list[Variable]:
        return [Variable(self.vector(0.0)) for _ in range(count)]

    def range(self, start: Value | int, stop: Value | int, step: int = 1) -> Iterator[Value]:
        """Write a loop, whose body is what the caller writes for the one index yielded."""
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

    def _keep_rolled(self) -> Any:
        """Unrolling loops of a few trips costs both compile time and mispredicted branches."""
        module = self.builder.module
        hint = module.add_metadata([ir.MetaDataString(module, "llvm.loop.unroll.disable")])
        loop = ir.MDValue(module, [], name=str(len(module.metadata)))
        loop.operands = (loop, hint)
        return loop

    def cases(self, value: Value, options: Iterable[int]) -> Iterator[int]:
        """Write the caller's body once for each option, to run if `value` equals it."""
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

    def select(self, condition: Value, yes: Value, no: Value | float) -> Value:
        chosen = yes.ir
        return Value(self, self.builder.select(condition.ir, chosen, _lower(no, chosen.type)))

    def min(self, a: Value, b: Value | int) -> Value:
        return self.select(a < b, a, b)

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return self.builder.call(function, arguments)

    def _lanewise(self, name: str, *arguments: Value | float) -> Value:
        vectors = [_lower(argument, _VECTOR) for argument in arguments]
        return Value(self, self.call(f"llvm.{name}.v{LANES}f64", _VECTOR, *vectors))

    def fma(self, a: Value | float, b: Value | float, c: Value | float) -> Value:
        """Return a b + c, fused where the processor can."""
        return self._lanewise("fmuladd", a, b, c)

    def sqrt(self, a: Value) -> Value:
        return self._lanewise("sqrt", a)

    def abs(self, a: Value) -> Value:
        return self._lanewise("fabs", a)

    def as_exponent(self, a: Value) -> Value:
        """Return the power of two whose exponent field is the lowest bits of `a`."""
        shifted = self.builder.shl(self.builder.bitcast(a.ir, _BITS), _BITS([52] * LANES))
        return Value(self, self.builder.bitcast(shifted, _VECTOR))


def routine(write: Callable[..., None]) -> Any:
    """Turn `write(e, ...)` into a numba intrinsic that takes the other arguments as one tuple.

    Each argument is annotated as `Lanes`, `Numbers`, `Indices` or, for an integer, `Value`.
    """
    kinds = list(get_type_hints(write).values())[1:-1]

    def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
        e, arguments = Emitter(builder), []
        values = cgutils.unpack_tuple(builder, packed[0])
        for kind, given, value in zip(kinds, signature.args[0], values, strict=True):
            if kind is Value:
                arguments.append(Value(e, context.cast(builder, value, given, types.int64)))
                continue
            array = context.make_array(given)(context, builder, value)
            shape = [Value(e, size) for size in cgutils.unpack_tuple(builder, array.shape)]
            if kind is Lanes:
                address = builder.bitcast(array.data, _VECTOR.as_pointer())
                arguments.append(Lanes(e, address, shape[:-1]))
            else:
                arguments.append(kind(e, array.data, shape))
        write(e, *arguments)
        return context.get_dummy_value()

    @intrinsic
    def typed(typing: Any, arguments: Any) -> Any:
        contiguous = all(getattr(argument, "layout", "C") == "C" for argument in arguments)
        return (types.none(arguments), generate) if contiguous else None

    return typed
