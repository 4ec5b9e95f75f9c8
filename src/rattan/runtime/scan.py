"""The loop over time, shared by every recurrent part of every model."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from rattan.runtime import compilation
from rattan.runtime.deferred_grad import DeferredWeightGrad
from rattan.runtime.jit.program import replayed_scan
from rattan.runtime.kernels.export_scan import export_scan
from rattan.runtime.linear import Linear, SentenceMatrices, StepLinear
from rattan.runtime.nested import leaves, map_tensors
from rattan.runtime.traced_scan import traced_scan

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
    twin: nn.Module | None = None,
) -> tuple[State, Outputs]:
    """Call `state, outputs = step(module, state, *inputs_at_t, *constants)` for each t.

    state: tensors (batch, ...), nested in tuples
    inputs: tensors (time, batch, ...), nested in tuples; None stays None
    constants: what every step reads: tensors (batch, source_len, ...) and SentenceMatrices
    twin: where `suits_twin`, a module like the first whose weights serve the batch's second half
    Returns the last state, and the outputs stacked to (time, batch, ...).

    In training, the gradients of the module's StepLinear maps and of the SentenceMatrices are
    deferred, and `step` may be traced or compiled, so it must be a pure function of its arguments.
    """
    length, batch = next(leaves(inputs)).shape[:2]
    if torch.compiler.is_exporting() and not isinstance(length, int):
        return export_scan(partial(step, module), state, inputs, constants, reverse=reverse)
    if replay := replayed_scan(step, module, state, inputs, constants, reverse):
        return replay
    if traced := traced_scan(step, module, (state, inputs, constants), reverse):
        return traced
    inputs_by_step = _unstack(inputs, length)
    direction = slice(None, None, -1 if reverse else 1)
    outputs = []
    with stepping(step, module, [batch] * length, constants, twin) as run_step:
        for step_inputs in inputs_by_step[direction]:
            state, step_outputs = run_step(state, *step_inputs)
            outputs.append(step_outputs)
    return state, map_tensors(_stacked, *outputs[direction])


def suits_twin(module: nn.Module) -> bool:
    """Whether two scans of such modules should run as one, with batched matmuls.

    That halves the kernels, and a GPU takes about as long over a kernel with twice the rows.
    """
    return module.training and _is_on_gpu(module) and _has_only_linear_weights(module)


def _is_on_gpu(module: nn.Module) -> bool:
    return not all(parameter.is_cpu for parameter in module.parameters())


def _has_only_linear_weights(module: nn.Module) -> bool:
    others = (part for part in module.modules() if not isinstance(part, Linear))
    return not any([*part.parameters(recurse=False), *part.buffers()] for part in others)


@contextmanager
def stepping(
    step: Callable[..., Outputs],
    module: nn.Module,
    rows: Sequence[int],
    constants: tuple[Any, ...],
    twin: nn.Module | None = None,
) -> Iterator[Callable[..., Outputs]]:
    """Yield `step` on the fast path, to be called once for each entry of `rows`, on that many."""
    if not module.training:
        yield lambda *arguments: step(module, *arguments, *constants)
        return

    maps = [
        part
        for part in (*module.modules(), *leaves(constants))
        if isinstance(part, StepLinear | SentenceMatrices)
    ]
    twins: dict[Any, Any] = {}
    if twin is not None:
        twins = dict(zip(module.modules(), twin.modules(), strict=True))
    deferred = [DeferredWeightGrad(linear, rows, twins.get(linear)) for linear in maps]
    compiled = compilation.compiled(step, fewest_kernels=_is_on_gpu(module))
    is_first = True

    def run_step(*arguments: Any) -> Outputs:
        nonlocal is_first
        if is_first and compilation.is_on():
            # Copies, since code compiled for a view would be tied to its place in the sequence.
            state, *inputs = map_tensors(Tensor.clone, arguments)
            # Later states need gradients. A start that did not would be compiled apart.
            arguments = (map_tensors(Tensor.requires_grad_, state), *inputs)
            _mark_dynamic_sizes(arguments, constants, deferred)
        is_first = False
        result = compiled(module, *arguments, *constants)
        for grad in deferred:
            grad.end_step()
        return result

    for linear, grad in zip(maps, deferred, strict=True):
        linear.kernel = grad
    try:
        yield run_step
    finally:
        for linear in maps:
            linear.kernel = None


def _mark_dynamic_sizes(
    arguments: Any, constants: Any, deferred: Sequence[DeferredWeightGrad]
) -> None:
    """Compile for any batch size and source length at once, rather than again at each surprise."""
    for tensor in (*leaves(arguments), *(grad.slot for grad in deferred)):
        compilation.mark_dynamic(tensor, 0)
    for constant in leaves(constants):
        if isinstance(constant, Tensor) and constant.dim() > 1:
            compilation.mark_dynamic(constant, 0, 1)
        elif isinstance(constant, SentenceMatrices) and isinstance(
            constant.kernel, DeferredWeightGrad
        ):
            compilation.mark_dynamic(constant.rows, 0, 1)
            compilation.mark_dynamic(next(leaves(constant.kernel.forward)), 0, 1)
            if not constant.transposed:
                compilation.mark_dynamic(constant.kernel.slot, 1)


def _stacked(*steps: Tensor) -> Tensor:
    stacked = torch.stack(steps)
    if stacked.requires_grad and compilation.is_on():
        # A compiled step copies a gradient that is not contiguous. One copy serves all steps.
        stacked.register_hook(lambda gradient: map_tensors(Tensor.contiguous, gradient))
    return stacked


def _unstack(nested: Any, length: int) -> Sequence[Any]:
    if isinstance(nested, Tensor):
        return nested.unbind()
    if nested:
        return list(zip(*(_unstack(part, length) for part in nested), strict=True))
    return [nested] * length
