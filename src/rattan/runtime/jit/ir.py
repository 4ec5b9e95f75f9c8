"""Writing a kernel in Python: arithmetic on a `Value` emits LLVM's intermediate representation.

Vectors have any number of lanes, and LLVM fits them to the processor. It never reorders a sum, so
a kernel's result for a row depends on nothing but that row.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeAlias

from llvmlite import ir

Type: TypeAlias = Any
Operand: TypeAlias = "Value | float"

BYTE, SHORT, INT, LONG = (ir.IntType(bits) for bits in (8, 16, 32, 64))
FLOAT, POINTER = ir.FloatType(), ir.PointerType()
FLOATS_IN_A_CACHE_LINE = 16

BUILDER: ContextVar[Any] = ContextVar("builder")


def type_of(element: Type, lanes: int) -> Type:
    return element if lanes == 1 else ir.VectorType(element, lanes)


def lanes_for(width: int, most: int = 32) -> int:
    """So many divide the width, which leaves no tail to handle."""
    return math.gcd(width, most)


class Value:
    """A number or a vector of numbers. Beside a vector, a number stands for each of its lanes."""

    def __init__(self, raw: Any) -> None:
        self.raw = raw
        self.lanes: int = getattr(raw.type, "count", 1)
        self.element: Type = getattr(raw.type, "element", raw.type)

    def __add__(self, other: Operand) -> "Value":
        return _arithmetic("add", "fadd", self, other)

    def __sub__(self, other: Operand) -> "Value":
        return _arithmetic("sub", "fsub", self, other)

    def __mul__(self, other: Operand) -> "Value":
        return _arithmetic("mul", "fmul", self, other)

    def __truediv__(self, other: Operand) -> "Value":
        """Of whole numbers, the whole part."""
        return _arithmetic("sdiv", "fdiv", self, other)

    def __mod__(self, other: Operand) -> "Value":
        return _arithmetic("srem", "frem", self, other)

    def __rsub__(self, other: float) -> "Value":
        return constant(other, self.element) - self

    def __rtruediv__(self, other: float) -> "Value":
        return constant(other, self.element) / self

    __radd__, __rmul__ = __add__, __mul__

    def __lt__(self, other: Operand) -> "Value":
        return _arithmetic("icmp_signed", "fcmp_ordered", self, other, "<")

    def __gt__(self, other: Operand) -> "Value":
        return _arithmetic("icmp_signed", "fcmp_ordered", self, other, ">")

    def equals(self, other: Operand) -> "Value":
        return _arithmetic("icmp_signed", "fcmp_ordered", self, other, "==")

    def converted(self, instruction: str, element: Type) -> "Value":
        """By one of LLVM's casts, such as sitofp."""
        return Value(getattr(BUILDER.get(), instruction)(self.raw, type_of(element, self.lanes)))

    def as_bits_of(self, element: Type, lanes: int) -> "Value":
        return Value(BUILDER.get().bitcast(self.raw, type_of(element, lanes)))

    def picked(self, lanes: Sequence[int]) -> "Value":
        builder = BUILDER.get()
        if len(lanes) == 1:
            return Value(builder.extract_element(self.raw, INT(lanes[0])))
        places = ir.Constant(ir.VectorType(INT, len(lanes)), list(lanes))
        return Value(builder.shuffle_vector(self.raw, self.raw, places))

    def spread(self, lanes: int) -> "Value":
        if lanes == self.lanes:
            return self
        builder, zeros = BUILDER.get(), ir.Constant(type_of(self.element, lanes), None)
        first = builder.insert_element(zeros, self.raw, INT(0))
        return Value(builder.shuffle_vector(first, zeros, ir.Constant(type_of(INT, lanes), None)))

    def reduced(self, combine: Any) -> "Value":
        """All lanes as one number. `combine` takes two values."""
        if self.lanes == 1:
            return self
        half = self.lanes // 2
        halves = self.picked(range(half)), self.picked(range(half, self.lanes))
        combined: Value = combine(*halves)
        return combined.reduced(combine)


def constant(number: float, element: Type = FLOAT, lanes: int = 1) -> Value:
    return Value(element(float(number) if element == FLOAT else number)).spread(lanes)


def _alike(*operands: Operand) -> list[Value]:
    given = [one for one in operands if isinstance(one, Value)]
    element, lanes = given[0].element if given else LONG, max([1, *(one.lanes for one in given)])
    return [
        (one if isinstance(one, Value) else constant(one, element)).spread(lanes)
        for one in operands
    ]


def _arithmetic(of_whole: str, of_floats: str, left: Value, right: Operand, *signs: str) -> Value:
    instruction = getattr(BUILDER.get(), of_floats if left.element == FLOAT else of_whole)
    return Value(instruction(*signs, *(one.raw for one in _alike(left, right))))


def where(condition: Value, chosen: Operand, otherwise: Operand) -> Value:
    return Value(BUILDER.get().select(condition.raw, *(x.raw for x in _alike(chosen, otherwise))))


def maximum(left: Value, right: Operand) -> Value:
    return where(left > right, left, right)


def minimum(left: Value, right: Operand) -> Value:
    return where(left < right, left, right)


def intrinsic(name: str, result: Type, *operands: Value) -> Value:
    builder = BUILDER.get()
    signature = ir.FunctionType(result, [one.raw.type for one in operands])
    function = builder.module.globals.get(name) or ir.Function(builder.module, signature, name)
    return Value(builder.call(function, [one.raw for one in operands]))


def of_floats(name: str, *operands: Operand) -> Value:
    """One of LLVM's functions of floats, such as sqrt."""
    values = _alike(*operands)
    lanes = f"v{values[0].lanes}" * (values[0].lanes > 1)
    return intrinsic(f"llvm.{name}.{lanes}f32", values[0].raw.type, *values)


def multiply_add(left: Operand, right: Operand, addend: Operand) -> Value:
    return of_floats("fmuladd", left, right, addend)


class Variable:
    """A value that a loop changes. LLVM keeps it in registers."""

    def __init__(self, value: Value) -> None:
        builder, self._type = BUILDER.get(), value.raw.type
        with builder.goto_entry_block():
            self._place = builder.alloca(self._type)
        self.value = value

    @property
    def value(self) -> Value:
        return Value(BUILDER.get().load(self._place, typ=self._type))

    @value.setter
    def value(self, value: Value) -> None:
        BUILDER.get().store(value.raw, self._place)


def loop(stop: Operand, step: int = 1, start: Operand = 0) -> Iterator[Value]:
    """The body of `for index in loop(...)` is emitted once, and runs for each index."""
    builder = BUILDER.get()
    index = Variable(*_alike(start))
    test, body, after = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    builder.cbranch((index.value < stop).raw, body, after)
    builder.position_at_end(body)
    yield index.value
    index.value += step
    builder.branch(test)
    builder.position_at_end(after)


def when(condition: Value) -> AbstractContextManager[object]:
    return BUILDER.get().if_then(condition.raw)  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Pointer:
    raw: Any
    element: Type

    @classmethod
    def to(cls, address: Value, element: Type) -> "Pointer":
        return cls(BUILDER.get().inttoptr(address.raw, POINTER), element)

    @classmethod
    def on_stack(cls, count: Value, element: Type) -> "Pointer":
        return cls(BUILDER.get().alloca(element, count.raw), element)

    def __add__(self, elements: Operand) -> "Pointer":
        places = [one.raw for one in _alike(elements)]
        moved = BUILDER.get().gep(self.raw, places, source_etype=self.element)
        moved.type = POINTER
        return Pointer(moved, self.element)

    def as_pointer_to(self, element: Type) -> "Pointer":
        return Pointer(self.raw, element)

    def load(self, at: Operand, lanes: int) -> Value:
        kind = type_of(self.element, lanes)
        return Value(BUILDER.get().load((self + at).raw, typ=kind, align=1))

    def prefetch(self, at: Operand) -> None:
        """Start loading a cache line, to be read soon."""
        hints = (constant(number, INT) for number in (0, 3, 1))
        intrinsic("llvm.prefetch.p0", ir.VoidType(), Value((self + at).raw), *hints)

    def __getitem__(self, at: Operand) -> Value:
        return self.load(at, 1)

    def __setitem__(self, at: Operand, value: Value) -> None:
        BUILDER.get().store(value.raw, (self + at).raw, align=1)


@dataclass(frozen=True)
class Array:
    """A tensor (*leading, width), as rows that lie `stride` elements apart."""

    start: Pointer
    stride: Value
    width: Value
    leading: Sequence[Value]

    @property
    def rows(self) -> Value:
        return math.prod(self.leading, start=constant(1, LONG))

    def row(self, index: Operand) -> Pointer:
        return self.start + self.stride * index

    def at(self, *indices: Operand) -> Pointer:
        """A dimension of size 1 is broadcast, and so are any last ones that the array lacks."""
        row = constant(0, LONG)
        for size, index in zip(self.leading, indices, strict=False):
            row = row * size + where(size > 1, index, constant(0, LONG))
        return self.row(row)
