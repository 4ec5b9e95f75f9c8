"""The scan over trees: each step gathers its nodes' inputs from the states computed so far."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import Function

from rattan.runtime.linear import differentiable
from rattan.runtime.scan import stepping
from rattan.syntax.schedules import Schedule


def tree_scan(
    step: Callable[..., Tensor],
    module: nn.Module,
    known: Tensor,
    schedule: Schedule,
    inputs: tuple[Tensor, ...] = (),
    *,
    outputs_per_slot: int = 1,
) -> Tensor:
    """Call `states = step(module, gathered, *inputs_of_these_slots)` for each step of `schedule`.

    known: (rows, width), the states with which the buffer starts
    inputs: tensors (slots, ...)
    gathered: (step_slots, reads, width)
    states: (step_slots * outputs_per_slot, width)
    Returns the whole buffer (rows + slots * outputs_per_slot, width).

    As in `scan`, weight gradients are deferred and `step` may be compiled.
    """
    widths = schedule.widths
    buffer = _Buffer(known, len(known) + outputs_per_slot * sum(widths))
    states = known
    with stepping(step, module, widths, ()) as run_step:
        for reads, *step_inputs in zip(
            *(part.split(widths) for part in (schedule.reads, *inputs)), strict=True
        ):
            states = run_step(differentiable(_Exchange, states, buffer, reads), *step_inputs)
    return differentiable(_Exchange, states, buffer, None)


def rows_at(states: Tensor, indices: Tensor) -> Tensor:
    """`states[indices]`, with a backward pass that is faster and, on a CPU, repeatable."""
    return states.index_select(0, indices.flatten()).view(*indices.shape, *states.shape[1:])


class _Buffer:
    """Written in place, out of autograd's sight, which would copy all of it at every step."""

    def __init__(self, like: Tensor, rows: int) -> None:
        self.states = like.new_empty(rows, like.shape[1])
        self.gradients = self.states
        self.filled = 0


class _Exchange(Function):
    """Append one step's states and gather the next step's inputs, or at the end everything.

    Each exchange depends on the one before, so in the backward pass all readers of a state have
    added to its gradient by the time that it is handed on.
    """

    @staticmethod
    def forward(ctx: Any, states: Tensor, buffer: _Buffer, reads: Tensor | None) -> Tensor:
        ctx.buffer, ctx.reads = buffer, reads
        ctx.written = slice(buffer.filled, buffer.filled + len(states))
        buffer.states[ctx.written] = states
        buffer.filled += len(states)
        # An alias, since the buffer must not hold the tensor that holds this node that holds it.
        return buffer.states.detach() if reads is None else rows_at(buffer.states, reads).detach()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        buffer = ctx.buffer
        if ctx.reads is None:
            buffer.gradients = gradients[0].clone(memory_format=torch.contiguous_format)
        else:
            buffer.gradients.index_add_(0, ctx.reads.flatten(), gradients[0].flatten(0, 1))
        return buffer.gradients[ctx.written], None, None
