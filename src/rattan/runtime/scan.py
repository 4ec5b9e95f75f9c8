"""The loop over time, shared by every recurrent part of every model."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from operator import itemgetter
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from rattan.runtime import compilation
from rattan.runtime.linear import SentenceMatrices, StepLinear
from rattan.runtime.nested import leaves, map_tensors
from rattan.runtime.tape import Tape

State = TypeVar("State")
Outputs = TypeVar("Outputs")


def scan(
    step: Callable[..., tuple[State, Outputs]],
    module: nn.Module,
    state: State,
    inputs: tuple[Any, ...],
    constants: tuple[Any, ...] = (),
    *,
    reverse: bool = False,
) -> tuple[State, Outputs]:
    """Call `state, outputs = step(module, state, *inputs_at_t, *constants)` for each t.

    state: tensors (batch, ...), nested in tuples
    inputs: tensors (time, batch, ...), nested in tuples; None stays None
    constants: what every step reads: tensors (batch, source_len, ...) and SentenceMatrices
    Returns the last state, and the outputs stacked to (time, batch, ...).

    In training, the gradients of the module's StepLinear maps and of the SentenceMatrices are
    deferred, and `step` may be compiled, so it must be a pure function of its arguments.
    """
    length, batch = next(leaves(inputs)).shape[:2]
    if torch.compiler.is_exporting() and not isinstance(length, int):
        return _exported_scan(partial(step, module), state, inputs, constants, reverse=reverse)
    if length == 1 and not torch.is_grad_enabled():
        # Search takes one step at a time, and for one sentence the loop would cost as much again.
        state, only = step(module, state, *map_tensors(itemgetter(0), inputs), *constants)
        return state, map_tensors(itemgetter(None), only)
    inputs_by_step = _unstack(inputs, length)
    direction = slice(None, None, -1 if reverse else 1)
    outputs = []
    with stepping(step, module, [batch] * length, constants) as run_step:
        for step_inputs in inputs_by_step[direction]:
            state, step_outputs = run_step(state, *step_inputs)
            outputs.append(step_outputs)
    return state, map_tensors(lambda *steps: torch.stack(steps), *outputs[direction])


@contextmanager
def stepping(
    step: Callable[..., Outputs], module: nn.Module, rows: Sequence[int], constants: tuple[Any, ...]
) -> Iterator[Callable[..., Outputs]]:
    """Yield `step` on the fast path, to be called once for each entry of `rows`, on that many."""
    if not torch.is_grad_enabled():
        yield lambda *arguments: step(module, *arguments, *constants)
        return

    maps = [
        part
        for part in (*module.modules(), *leaves(constants))
        if isinstance(part, StepLinear | SentenceMatrices)
    ]
    tapes = [Tape(linear, rows) for linear in maps]
    compiled = compilation.compiled(step) if compilation.is_on() else None
    is_first = True

    def run_step(*arguments: Any) -> Outputs:
        nonlocal is_first
        if compiled and is_first:
            # Copies, since code compiled for a view would be tied to its place in the sequence.
            state, *inputs = map_tensors(Tensor.clone, arguments)
            # Later states need gradients. A start that did not would be compiled apart.
            arguments = (map_tensors(Tensor.requires_grad_, state), *inputs)
            _mark_varying_sizes(arguments, constants, tapes)
        is_first = False
        result = (compiled or step)(module, *arguments, *constants)
        for tape in tapes:
            tape.end_step()
        return result

    for linear, tape in zip(maps, tapes, strict=True):
        linear.product = tape
    try:
        yield run_step
    finally:
        for linear in maps:
            linear.product = None


def _exported_scan(
    step: Callable[..., tuple[State, Outputs]],
    state: State,
    inputs: Any,
    constants: Any,
    *,
    reverse: bool,
) -> tuple[State, Outputs]:
    """As one operation, so that the exported graph serves sentences of any length."""
    from torch._higher_order_ops.scan import scan as scan_operation

    def body(state: State, tensors: list[Tensor]) -> tuple[State, Outputs]:
        given = iter(tensors)
        result = step(
            state, *(None if part is None else next(given) for part in inputs), *constants
        )
        return map_tensors(Tensor.clone, result)

    ordered = [part.flip(0) if reverse else part for part in leaves(inputs)]
    state, outputs = scan_operation(body, map_tensors(Tensor.clone, state), ordered)
    return state, map_tensors(lambda part: part.flip(0) if reverse else part, outputs)


def _mark_varying_sizes(arguments: Any, constants: Any, tapes: Sequence[Tape]) -> None:
    """Compile for any batch size and source length at once, rather than again at each surprise."""
    for tensor in (*leaves(arguments), *(tape.slot for tape in tapes)):
        compilation.mark_varying(tensor, 0)
    for constant in leaves(constants):
        if isinstance(constant, Tensor) and constant.dim() > 1:
            compilation.mark_varying(constant, 0, 1)
        elif isinstance(constant, SentenceMatrices) and isinstance(constant.product, Tape):
            compilation.mark_varying(constant.rows, 0, 1)
            compilation.mark_varying(next(leaves(constant.product.forward)), 0, 1)
            if not constant.transposed:
                compilation.mark_varying(constant.product.slot, 1)


def _unstack(nested: Any, length: int) -> Sequence[Any]:
    if isinstance(nested, Tensor):
        return nested.unbind()
    if nested:
        return list(zip(*(_unstack(part, length) for part in nested), strict=True))
    return [nested] * length
