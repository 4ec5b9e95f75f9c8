"""Tracing: a model's own code runs on `Symbol`s, and each operation notes a call of a kernel.

A symbol is a tensor (..., width) whose leading sizes are known only in a run. It has just the
operations that the models use, and any other raises an error.
"""

import operator
import weakref
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import torch
from torch import Tensor

from rattan.runtime.jit import functions, rowwise
from rattan.runtime.jit.compiler import Layout, Word, compiled_kernel
from rattan.runtime.jit.ir import Value, lanes_for

FLOAT_BYTES = 4
ROWS = Word(1)
"""The product of the leading sizes"""


class _Lease:
    """When no symbol holds it any more, its buffer is used again."""


@dataclass(frozen=True, eq=False)
class Symbol:
    trace: "Trace" = field(repr=False)
    address: Word
    stride: Word
    size: Word
    """Its width, in a run"""
    leading: tuple[Word, ...]
    width: int
    """As in the example that is traced, which holds in all runs unless it counts positions"""
    dtype: torch.dtype = torch.float32
    lease: _Lease | None = None

    device: ClassVar = torch.device("cpu")
    is_cpu: ClassVar = True
    requires_grad: ClassVar = False

    @property
    def shape(self) -> tuple[object, ...]:
        return *self.leading, self.width

    def dim(self) -> int:
        """Its rows count as one dimension."""
        return 2

    def __add__(self, other: Any) -> "Symbol":
        return self.trace.elementwise(operator.add, self, other)

    def __sub__(self, other: Any) -> "Symbol":
        return self.trace.elementwise(operator.sub, self, other)

    def __mul__(self, other: Any) -> "Symbol":
        return self.trace.elementwise(operator.mul, self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __bool__(self) -> bool:
        raise TypeError("a symbol has no value")

    def addcmul(self, left: "Symbol", right: "Symbol") -> "Symbol":
        return self + left * right

    def sigmoid(self) -> "Symbol":
        return self.trace.elementwise(functions.sigmoid, self)

    def tanh(self) -> "Symbol":
        return self.trace.elementwise(functions.tanh, self)

    def clone(self) -> "Symbol":
        return self.trace.elementwise(functions.identity, self)

    def to(self, *_: object) -> "Symbol":
        return self

    float = contiguous = to

    def detach(self) -> "Symbol":
        return self.trace.detach(self)

    def whole(self) -> "Symbol":
        """Itself if it fills a buffer of the trace, or else a copy that does."""
        return self if self.lease and self.size == self.stride else self.clone()

    def columns(self, first: int, width: int) -> "Symbol":
        address = Word(self.address.slot, self.address.offset + FLOAT_BYTES * first)
        return replace(self, address=address, size=Word(0, width), width=width)

    def split(self, sizes: int | Sequence[int], dim: int) -> list["Symbol"]:
        _require_last(dim)
        parts = torch.arange(self.width).split(sizes if isinstance(sizes, int) else list(sizes))
        return [self.columns(int(part[0]), len(part)) for part in parts]

    def chunk(self, parts: int, dim: int) -> list["Symbol"]:
        return self.split(self.width // parts, dim)

    @classmethod
    def __torch_function__(
        cls, function: Any, types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function.__name__ not in _FUNCTIONS:
            return NotImplemented
        return _FUNCTIONS[function.__name__](*args, **kwargs or {})


class Trace:
    """Its slots hold 0, `ROWS`, each input's address and sizes, and each buffer's address."""

    def __init__(self) -> None:
        self.calls: list[tuple[int, list[Word]]] = []
        self.buffers: dict[int, Word] = {}
        """By slot, the width of each"""
        self.constants: list[Tensor] = []
        self.leading: tuple[Word, ...] = ()
        """Of the first input, and of all that is computed"""
        self.slots = 2
        self._free: dict[Word, list[int]] = defaultdict(list)

    def input(self, example: Tensor) -> Symbol:
        """A vector of floats is broadcast over the rows, and one of ids has an id for each row."""
        address, *sizes = (Word(self.slots + place) for place in range(1 + example.dim()))
        self.slots += 1 + example.dim()
        if example.dtype not in (torch.float32, torch.int64):
            raise TypeError(f"no kernel takes {example.dtype}")
        stride = sizes[-1] if example.dim() > 1 else Word(0)
        leading = tuple(sizes[:-1])
        self.leading = self.leading or (leading if example.is_floating_point() else tuple(sizes))
        return Symbol(self, address, stride, sizes[-1], leading, example.shape[-1], example.dtype)

    def symbol(self, value: Symbol | Tensor | float) -> Symbol:
        """Anything else is a constant: a matrix, a vector or a number."""
        if isinstance(value, Symbol):
            return value
        tensor = torch.atleast_1d(torch.as_tensor(value).detach()).float().contiguous()
        self.constants.append(tensor)
        *leading, size = (Word(0, size) for size in tensor.shape)
        stride = size if leading else Word(0)
        return Symbol(self, Word(0, tensor.data_ptr()), stride, size, (*leading,), size.offset)

    def detach(self, symbol: Symbol) -> Symbol:
        return symbol

    def buffer(self, width: int, size: Word | None = None) -> Symbol:
        """size: where the width differs from run to run"""
        size = size or Word(0, width)
        if not (free := self._free[size]):
            self.buffers[self.slots] = size
            free.append(self.slots)
            self.slots += 1
        slot, lease = free.pop(), _Lease()
        weakref.finalize(lease, free.append, slot)
        return Symbol(self, Word(slot), size, size, self.leading, width, lease=lease)

    def call(self, kernel: Callable[..., None], *operands: Any, **options: Any) -> None:
        symbols = [None if one is None else self.symbol(one) for one in operands]
        layouts = tuple(
            None if one is None else Layout(one.dtype.is_floating_point, len(one.leading))
            for one in symbols
        )
        words = [
            word
            for one in symbols
            if one is not None
            for word in (one.address, one.stride, one.size, *one.leading)
        ]
        self.calls.append((compiled_kernel(kernel, layouts, **options), words))

    def call_by_row(self, kernel: Callable[..., None], *operands: Any, **options: Any) -> None:
        """The kernel sees the leading sizes as one, so one compilation serves all shapes."""
        flat = (
            replace(one, leading=(ROWS,)) if isinstance(one, Symbol) else one for one in operands
        )
        self.call(kernel, *flat, **options)

    def elementwise(
        self, function: Callable[..., Value], *operands: Any, out: Symbol | None = None
    ) -> Symbol:
        symbols = [*map(self.symbol, operands)]
        width = max(one.width for one in symbols)
        for one in symbols:
            is_per_row = len(one.leading) == len(self.leading) and one.address.slot
            if one.width not in (1, width) or (one.leading and not is_per_row):
                raise NotImplementedError("only a vector, or one number a row, is broadcast")
        out = self.buffer(width) if out is None else out
        self.call_by_row(
            rowwise.elementwise,
            out,
            *symbols,
            function=function,
            lanes=lanes_for(width),
            are_broadcast=tuple(one.width < width for one in symbols),
        )
        return out


def _require_last(dim: int) -> None:
    if dim != -1:
        raise NotImplementedError("only the last dimension has columns")


def _cat(parts: Sequence[Symbol], dim: int) -> Symbol:
    _require_last(dim)
    out, first = parts[0].trace.buffer(sum(part.width for part in parts)), 0
    for part in parts:
        out.trace.elementwise(functions.identity, part, out=out.columns(first, part.width))
        first += part.width
    return out


def _embedding(ids: Symbol, table: Tensor, **_: object) -> Symbol:
    out = ids.trace.buffer(table.shape[1])
    ids.trace.call_by_row(rowwise.embedding, out, ids, table, lanes=lanes_for(out.width))
    return out


def _norm(
    inputs: Symbol,
    shape: Sequence[int],
    weight: Tensor | None,
    eps: float,
    bias: Tensor | None = None,
    *,
    centers: bool = True,
) -> Symbol:
    out = inputs.trace.buffer(inputs.width)
    gain = torch.ones(shape) if weight is None else weight
    shift = torch.zeros(shape) if bias is None else bias
    options = {"width": out.width, "centers": centers, "eps": eps}
    out.trace.call_by_row(rowwise.norm, out, inputs, gain, shift, **options)
    return out


def _of_each(function: Callable[..., Value]) -> Callable[..., Symbol]:
    def traced(*operands: Any, **_: object) -> Symbol:
        trace = next(one.trace for one in operands if isinstance(one, Symbol))
        return trace.elementwise(function, *operands)

    return traced


_FUNCTIONS: dict[str, Callable[..., Symbol]] = {
    "cat": _cat,
    "embedding": _embedding,
    "layer_norm": _norm,
    "rms_norm": lambda *arguments, **options: _norm(*arguments, **options, centers=False),
    "add": _of_each(operator.add),
    "mul": _of_each(operator.mul),
    **{name: _of_each(getattr(functions, name)) for name in ("gelu", "relu", "silu", "lerp")},
}
