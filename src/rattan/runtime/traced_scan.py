"""Training a scan on the JIT's kernels: its forward pass is one call, and so is its backward pass.

With a small model, Python would take longer over each time step than the arithmetic does. The step
is traced once from the model's own code, and differentiated there. Weight gradients are deferred to
one large matmul each, as in `deferred_grad`.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd import Function
from torch.nn.functional import pad

from rattan.runtime.jit import float_matmul
from rattan.runtime.jit.autodiff import GradientTrace
from rattan.runtime.jit.compiler import Tape, can_compile
from rattan.runtime.jit.tracing import FLOAT_BYTES, ROWS, Symbol
from rattan.runtime.kernels.gemm import matmul
from rattan.runtime.linear import Linear, StepLinear
from rattan.runtime.nested import flat_leaves, with_leaves
from rattan.runtime.precision import upcast

# The kernels run in float32 on one thread. Past so many weights in the loop, a library's faster
# format, or its threads, gain more than Python costs.
_MAX_WEIGHTS = {torch.float32: 8_000_000, torch.bfloat16: 1_000_000}
_PROGRAMS: WeakKeyDictionary[nn.Module, dict[Any, "_Program | None"]] = WeakKeyDictionary()


def suits_tracing(module: nn.Module) -> bool:
    """Whether the JIT would be the fastest way to train the module's steps."""
    linears = [part for part in module.modules() if isinstance(part, StepLinear)]
    if not (linears and linears[0].weight.is_cpu and can_compile()):
        return False
    weights = sum(linear.weight.numel() for linear in linears)
    return weights * torch.get_num_threads() <= _MAX_WEIGHTS.get(linears[0].dtype, 0)


def traced_scan(
    step: Callable[..., Any],
    module: nn.Module,
    arguments: tuple[Any, tuple[Any, ...], tuple[Any, ...]],
    reverse: bool,
) -> tuple[Any, Any] | None:
    """As `scan`, of its state, inputs and constants. None where it has to run in PyTorch."""
    if not (module.training and suits_tracing(module)):
        return None
    given = _Leaves(*map(flat_leaves, arguments))
    if not all(isinstance(one, Tensor) for one in given.flat()):
        return None
    given = given.like(upcast(one).contiguous() for one in given.flat())
    if not given.suit_kernels():
        return None
    key = step, _outline(arguments), given.widths(), *(one.requires_grad for one in given.flat())
    programs = _PROGRAMS.setdefault(module, {})
    if key not in programs:
        try:
            programs[key] = _Program(step, module, arguments, given)
        except (AttributeError, NotImplementedError, TypeError):
            # It uses an operation that has no kernel, or no gradient.
            programs[key] = None
    if (program := programs[key]) is None:
        return None
    weights = [one for use in program.uses for one in (use.linear.weight, use.linear.bias)]
    results = _Scan.apply(program, reverse, *given.flat(), *weights)  # type: ignore[no-untyped-call]
    return with_leaves(program.nesting, iter(results))  # type: ignore[no-any-return]


def _outline(nested: Any) -> Any:
    """Where the tensors are, and their numbers of dimensions."""
    if isinstance(nested, tuple):
        return tuple(map(_outline, nested))
    return nested.dim() if isinstance(nested, Tensor) else type(nested)


class _Leaves(NamedTuple):
    """A scan's arguments, flat: tensors or symbols."""

    state: list[Any]
    sequences: list[Any]
    constants: list[Any]

    def flat(self) -> list[Any]:
        return [*self.state, *self.sequences, *self.constants]

    def suit_kernels(self) -> bool:
        """The kernels take bare addresses, so they check neither sizes nor formats."""
        leading = self.sequences[0].shape[:2]
        return (
            all(one.dtype == torch.float32 for one in self.flat())
            and all(one.shape[:-1] == leading for one in self.sequences)
            and all(one.shape[:-1] == leading[1:] for one in self.state)
            and all(one.dim() == 1 or one.shape[:1] == leading[1:] for one in self.constants)
        )

    def widths(self) -> tuple[int, ...]:
        """Those that a program is tied to. Attention's mask is as wide as the source is long."""
        constants = [one for one in self.constants if one.dim() != 2]
        return tuple(one.shape[-1] for one in (*self.state, *self.sequences, *constants))

    def like(self, flat: Iterable[Any]) -> "_Leaves":
        others = iter(flat)
        return _Leaves(*([next(others) for _ in part] for part in self))


class _Use:
    """One call of a linear layer in the step."""

    def __init__(self, linear: Linear, inputs: Symbol, trace: GradientTrace) -> None:
        self.linear, self.inputs, self._trace = linear, inputs.whole(), trace
        self.packed = [[*map(trace.input, pair)] for pair in self.pack()]
        self.outputs = self._multiply(self.inputs, 0)
        trace.record(self.outputs, self._backward)

    def pack(self) -> list[tuple[Tensor, Tensor]]:
        """The matrix and the bias of the forward pass, and of the backward pass."""
        weight, bias = self.linear.weight.detach(), self.linear.bias
        return [_packed(weight, None if bias is None else bias.detach()), _packed(weight.T, None)]

    def _backward(self, gradient: Symbol) -> None:
        self.gradient = gradient.whole()
        if self._trace.needs_gradient(self.inputs):
            self._trace.add_gradient(self.inputs, self._multiply(self.gradient, 1))

    def _multiply(self, inputs: Symbol, direction: int) -> Symbol:
        trace, (panels, bias) = self._trace, self.packed[direction]
        if inputs.width != self.linear.weight.shape[1 - direction]:
            raise TypeError("PyTorch is to say which sizes differ")
        out = trace.buffer(bias.width)
        with trace.not_recording():
            trace.call(float_matmul.multiply, out, inputs, panels, bias, tile=float_matmul.tile())
        return out.columns(0, self.linear.weight.shape[direction])


def _packed(weight: Tensor, bias: Tensor | None) -> tuple[Tensor, Tensor]:
    """weight: (outputs, inputs). `float_matmul.multiply` gives the layout."""
    columns = float_matmul.tile().columns
    spare = -len(weight) % columns
    weight = pad(weight, (0, 0, 0, spare)) if spare else weight
    bias = weight.new_zeros(len(weight)) if bias is None else pad(bias, (0, spare))
    return weight.unflatten(0, (-1, columns)).mT.contiguous().flatten(1), bias


class _TracedKernel(NamedTuple):
    linear: Linear
    uses: list[_Use]
    trace: GradientTrace

    def multiply(self, inputs: Any) -> Any:
        if not isinstance(inputs, Symbol):
            raise TypeError("a tensor that is no argument of the step cannot be traced")
        if any(use.linear is self.linear for use in self.uses):
            raise NotImplementedError("other devices refuse a layer that is called twice")
        self.uses.append(_Use(self.linear, inputs, self.trace))
        return self.uses[-1].outputs


class _Program:
    """Both passes of one step. They share their slots, so the second reads what the first wrote."""

    def __init__(
        self, step: Callable[..., Any], module: nn.Module, arguments: Any, examples: _Leaves
    ) -> None:
        self.trace = trace = GradientTrace()
        self.given = given = _Leaves(
            [*map(trace.input, examples.state)],
            [trace.input(one[0]) for one in examples.sequences],
            [*map(trace.input, examples.constants)],
        )
        symbols = given.flat()
        for place, (symbol, example) in enumerate(zip(symbols, examples.flat(), strict=True)):
            if example.requires_grad or place < len(given.state):
                trace.require_gradient(symbol)
        trace.accumulators = dict.fromkeys(one.address.slot for one in given.constants)

        self.uses: list[_Use] = []
        linears = [part for part in module.modules() if isinstance(part, Linear)]
        state, inputs, constants = with_leaves(arguments, iter(symbols))
        try:
            for linear in linears:
                linear.kernel = _TracedKernel(linear, self.uses, trace)
            self.nesting = step(module, state, *inputs, *constants)
        finally:
            for linear in linears:
                linear.kernel = None
        self.results = [Symbol.whole(one) for one in flat_leaves(self.nesting)]
        """The next state, and then the outputs"""
        if [one.width for one in self.results[: len(given.state)]] != [
            one.width for one in given.state
        ]:
            raise TypeError("the state changes its shape")
        forward, self.forward_slots = trace.start_backward(), set(trace.buffers)

        self.result_gradients = [trace.input(torch.empty(1, one.width)) for one in self.results]
        for result, gradient in zip(self.results, self.result_gradients, strict=True):
            trace.add_gradient(result, gradient)
        trace.backward()
        self.gradients = [
            trace.gradient_of(one).whole() if trace.needs_gradient(one) else None
            for one in (*given.state, *given.sequences)
        ]
        self.forward, self.backward = Tape(forward), Tape(trace.calls)
        of_uses = [one for use in self.uses for one in (use.inputs, use.gradient)]
        read = {word.slot for _, words in trace.calls for word in words} & self.forward_slots
        wanted = (*self.results, *self.gradients, *of_uses)
        self.kept_slots = read | {one.address.slot for one in wanted if one is not None}
        """Of the buffers that have room for every time step. The steps share the others."""


class _Slots:
    """A row of a program's slots for each time step, in the order of the forward pass."""

    def __init__(self, program: _Program, length: int, rows: int, reverse: bool) -> None:
        self.table = np.zeros((length, program.trace.slots), np.int64)
        self.table[:, ROWS.slot] = rows
        self._program, self._times = program, np.arange(length)[:: -1 if reverse else 1]
        self.first, self.last = self._times[[0, -1]].tolist()

    def share(self, symbols: Sequence[Any], tensors: Sequence[Tensor]) -> None:
        """Every step reads the same tensors."""
        for symbol, tensor in zip(symbols, tensors, strict=True):
            slot = symbol.address.slot
            self.table[:, slot : slot + 1 + tensor.dim()] = tensor.data_ptr(), *tensor.shape

    def walk(self, symbols: Sequence[Symbol], sequences: Sequence[Tensor]) -> None:
        """Each step reads its own part of tensors (time, rows, width)."""
        for symbol, sequence in zip(symbols, sequences, strict=True):
            self.share([symbol], [sequence[0]])
            self.table[:, symbol.address.slot] += self._times * sequence[0].nbytes

    def carry(self, inputs: Sequence[Symbol], results: Sequence[Any], *, back: bool) -> None:
        """After the first step of a pass, each reads as its inputs the results of the last."""
        table = self.table[::-1] if back else self.table
        for given, result in zip(inputs, results, strict=False):
            table[1:, given.address.slot] = table[:-1, result.address.slot]

    def allocate(self, slots: Iterable[int]) -> dict[int, Tensor]:
        """The buffers (time or 1, rows, width), by slot."""
        buffers, rows = {}, int(self.table[0, ROWS.slot])
        for slot in slots:
            size, is_kept = self._program.trace.buffers[slot], slot in self._program.kept_slots
            width = int(self.table[0, size.slot]) + size.offset
            shape = len(self.table) if is_kept else 1, rows, width
            buffers[slot] = buffer = torch.empty(shape, dtype=torch.float32, device="cpu")
            stride = is_kept * rows * width * FLOAT_BYTES
            self.table[:, slot] = buffer.data_ptr() + self._times * stride
        return buffers


class _Scan(Function):
    @staticmethod
    def forward(ctx: Any, program: _Program, reverse: bool, *tensors: Any) -> tuple[Tensor, ...]:
        given = program.given.like(tensors)
        slots = _Slots(program, *given.sequences[0].shape[:2], reverse)  # type: ignore[call-arg]
        packed = [one for use in program.uses for pair in use.pack() for one in pair]
        slots.share([one for use in program.uses for pair in use.packed for one in pair], packed)
        slots.share(program.given.state + program.given.constants, given.state + given.constants)
        slots.walk(program.given.sequences, given.sequences)
        buffers = slots.allocate(program.forward_slots)
        slots.carry(program.given.state, program.results, back=False)
        program.forward.run_each(slots.table)

        ctx.program, ctx.slots = program, slots
        kept = {slot: buffers[slot] for slot in program.kept_slots & program.forward_slots}
        # The slots hold bare addresses, so these very tensors must live until the backward pass.
        # Those that are saved may be freed and recomputed elsewhere, by activation checkpointing.
        ctx.held = kept, given, packed
        # Saving them as well makes autograd refuse any change in place.
        ctx.save_for_backward(*kept.values(), *given.flat())
        stacked = [buffers[one.address.slot].detach() for one in program.results]
        results = [one[slots.last].clone() for one in stacked[: len(given.state)]]
        results += stacked[len(given.state) :]
        pairs = zip(results, program.results, strict=True)
        ctx.mark_non_differentiable(
            *(result for result, one in pairs if not program.trace.needs_gradient(one))
        )
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        program, slots, _checked = ctx.program, ctx.slots, ctx.saved_tensors
        (buffers, given, _), states = ctx.held, len(program.given.state)
        of_results = [one.contiguous() for one in gradients]
        slots.share(program.result_gradients[:states], of_results[:states])
        slots.walk(program.result_gradients[states:], of_results[states:])
        of_constants: list[Tensor | None] = []
        for symbol, constant in zip(
            program.trace.accumulators.values(), given.constants, strict=True
        ):
            of_constants.append(None if symbol is None else torch.zeros_like(constant))
            if (total := of_constants[-1]) is not None:
                slots.share([symbol], [total])
        buffers = buffers | slots.allocate(program.trace.buffers.keys() - program.forward_slots)
        slots.carry(program.result_gradients[:states], program.gradients, back=True)
        program.backward.run_each(slots.table[::-1])

        found = [None if one is None else buffers[one.address.slot] for one in program.gradients]
        found[:states] = [
            buffers[one.address.slot][slots.first] for one in program.gradients[:states]
        ]
        found += of_constants
        for use in program.uses:
            of_outputs, inputs = (
                buffers[one.address.slot].flatten(0, 1) for one in (use.gradient, use.inputs)
            )
            dtype = use.linear.dtype
            found.append(matmul(of_outputs.to(dtype).T, inputs.to(dtype)))
            found.append(None if use.linear.bias is None else of_outputs.sum(dim=0))
        return None, None, *found
