"""Reverse-mode differentiation of a trace: the backward pass is one more list of kernel calls."""

import operator
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from rattan.runtime.jit import attention, functions
from rattan.runtime.jit.ir import Value
from rattan.runtime.jit.tracing import FLOAT_BYTES, Symbol, Trace

Backward = Callable[[Symbol], None]
"""Takes the gradient of an operation's result, and hands those of its operands to the trace."""

# For each operand, its gradient from the result's gradient g, the result y and all the operands.
_DERIVATIVES: dict[Callable[..., Value], tuple[Callable[..., Symbol], ...]] = {
    functions.identity: (lambda g, *_: g,),
    operator.add: (lambda g, *_: g, lambda g, *_: g),
    operator.sub: (lambda g, *_: g, lambda g, *_: g * -1),
    operator.mul: (lambda g, _, __, right: g * right, lambda g, _, left, __: g * left),
    functions.sigmoid: (lambda g, y, _: g.trace.elementwise(functions.sigmoid_backward, g, y),),
    functions.tanh: (lambda g, y, _: g.trace.elementwise(functions.tanh_backward, g, y),),
    functions.lerp: (lambda g, *given: g - g * given[-1], lambda g, *given: g * given[-1]),
}


class GradientTrace(Trace):
    """It refuses, with `NotImplementedError`, any operation that it cannot differentiate."""

    def __init__(self) -> None:
        super().__init__()
        self.accumulators: dict[int, Symbol | None] = {}
        """By the slot of each input that all steps share: the input to which its gradient is added,
        once that has been asked for"""
        self._is_recording = True
        # These hold on to their symbols, so no buffer that the backward pass reads is used again.
        self._operations: list[tuple[Symbol, Backward]] = []
        self._differentiable: set[int] = set()
        self._gradients: dict[int, list[tuple[int, Symbol]]] = defaultdict(list)

    def require_gradient(self, symbol: Symbol) -> None:
        self._differentiable.add(symbol.address.slot)

    def needs_gradient(self, value: object) -> bool:
        return isinstance(value, Symbol) and value.address.slot in self._differentiable

    def record(self, result: Symbol, backward: Backward) -> None:
        self.require_gradient(result)
        self._operations.append((result, backward))

    @contextmanager
    def not_recording(self) -> Iterator[None]:
        was_recording, self._is_recording = self._is_recording, False
        try:
            yield
        finally:
            self._is_recording = was_recording

    def start_backward(self) -> list[Any]:
        """Returns the calls of the forward pass. Later ones are those of the backward pass."""
        forward, self.calls, self._is_recording = self.calls, [], False
        self._free.clear()
        return forward

    def backward(self) -> None:
        for result, backward in reversed(self._operations):
            backward(self.gradient_of(result))

    def add_gradient(self, symbol: Symbol, gradient: Symbol) -> None:
        first = symbol.address.offset // FLOAT_BYTES
        self._gradients[symbol.address.slot].append((first, gradient))

    def gradient_of(self, symbol: Symbol) -> Symbol:
        """The sum of what was added for its columns, through any view of the same buffer."""
        first, added = symbol.address.offset // FLOAT_BYTES, self._gradients[symbol.address.slot]
        edges = {start + shift for start, one in added for shift in (0, one.width)}
        inner = sorted(edge for edge in edges if first < edge < first + symbol.width)
        parts = []
        for left, right in pairwise([first, *inner, first + symbol.width]):
            terms = [
                one.columns(left - start, right - left)
                for start, one in added
                if start <= left < start + one.width
            ]
            terms = terms or [symbol.columns(left - first, right - left) * 0]
            parts.append(reduce(operator.add, terms))
        return parts[0] if len(parts) == 1 else torch.cat(parts, dim=-1)  # type: ignore[arg-type,return-value]

    def detach(self, symbol: Symbol) -> Symbol:
        with self.not_recording():
            return symbol.clone() if self.needs_gradient(symbol) else symbol

    def symbol(self, value: Symbol | Tensor | float) -> Symbol:
        if isinstance(value, Tensor):
            raise NotImplementedError("a tensor that is no argument may change, or need a gradient")
        return super().symbol(value)

    def elementwise(
        self, function: Callable[..., Value], *operands: Any, out: Symbol | None = None
    ) -> Symbol:
        if any(
            isinstance(one, Symbol) and one.address.slot in self.accumulators for one in operands
        ):
            raise NotImplementedError("only attention reads the inputs that all steps share")
        with self.not_recording():
            result = super().elementwise(function, *operands, out=out)
        wanted = [place for place, one in enumerate(operands) if self.needs_gradient(one)]
        if not (wanted and self._is_recording):
            return result
        derivatives = _DERIVATIVES.get(function, ())
        for place, one in ((place, operands[place]) for place in wanted):
            if one.width < result.width or place >= len(derivatives):
                raise NotImplementedError(f"no gradient for operand {place} of {function.__name__}")

        def backward(gradient: Symbol) -> None:
            for place in wanted:
                self.add_gradient(operands[place], derivatives[place](gradient, result, *operands))

        self.record(result, backward)
        return result

    def call(self, kernel: Callable[..., None], *operands: Any, **options: Any) -> None:
        if self._is_recording:
            if kernel is not attention.attend:
                raise NotImplementedError(f"no gradient for {kernel.__name__}")
            self._record_attention(*operands, **options)
        super().call(kernel, *operands, **options)

    def _record_attention(self, *operands: Any, heads: int, scale: float, **_: object) -> None:
        out, weights, queries, keys, values, added, factors, vector = operands
        if (heads, scale, factors) != (1, 1, None) or weights is None or self.needs_gradient(added):
            raise NotImplementedError("only a recurrent decoder's attention has a gradient")

        def backward(gradient: Symbol) -> None:
            of_queries, shared = self.buffer(queries.width), (keys, values, vector)
            self.call(
                attention.attend_backward,
                *(of_queries, *map(self._accumulator, shared), gradient, weights, queries, *shared),
                key_size=keys.width,
                value_size=values.width,
            )
            self.add_gradient(queries, of_queries)

        self.record(out, backward)

    def _accumulator(self, shared: Symbol | None) -> Symbol | None:
        if shared is None:
            return None
        slot = shared.address.slot
        if slot not in self.accumulators or shared.size.slot == 0:
            raise NotImplementedError("attention must read whole inputs that all steps share")
        if self.accumulators[slot] is None:
            self.accumulators[slot] = self.input(torch.empty(*[1] * len(shared.leading), 1))
        return self.accumulators[slot]
