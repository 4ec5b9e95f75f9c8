"""Compiling a scan's step or a stack's layer. No loop is compiled, so size costs no time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar, cast

import torch
from torch import Tensor, nn

from rattan.runtime.jit.program import replayed
from rattan.runtime.kernels.probe import Probe
from rattan.runtime.nested import tensors_in

Step = TypeVar("Step", bound=Callable[..., Any])
Result = TypeVar("Result")

_IS_ON = ContextVar("compilation", default=False)
# One step function serves every cell, width and precision that a process trains.
_MAX_VARIANTS = 256
# A GPU's kernels for one time step are so short that their number counts, not the memory they read.
_FOR_FEWEST_KERNELS = {
    "aggressive_fusion": True,
    "score_fusion_memory_threshold": 0,
    # Then each part of a `cat` is written into its place by the kernel that computes it.
    "max_pointwise_cat_inputs": 0,
    "max_complex_pointwise_cat_inputs": 0,
}


def is_on() -> bool:
    return _IS_ON.get()


@contextmanager
def compiling() -> Iterator[None]:
    # Imported late: it takes seconds, which a short job should not spend.
    from torch._dynamo import config

    # The compiler can read a probe's result, but cannot trace the probe itself.
    for probe in Probe.all:
        probe()
    token = _IS_ON.set(True)
    try:
        # Or a second model's dropout rate would become a CPU tensor, made anew at each step.
        limit = max(config.recompile_limit, _MAX_VARIANTS)
        with config.patch(recompile_limit=limit, specialize_float=True):
            yield
    finally:
        _IS_ON.reset(token)


@cache
def _compile(step: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    from torch._inductor import list_options

    # They differ between versions of PyTorch, which refuses one that it lacks.
    known = {name: options[name] for name in options.keys() & list_options()}
    return torch.compile(step, fullgraph=True, options={"cpp.use_decompose_tanh": True, **known})


def compiled(step: Step, *, fewest_kernels: bool = False) -> Step:
    """`step` itself, unless compilation is on."""
    options = _FOR_FEWEST_KERNELS if fewest_kernels else {}
    return cast(Step, _compile(step, **options)) if is_on() else step


def call(function: Callable[..., Result], module: nn.Module, *arguments: Any) -> Result:
    """Run a layer over whole sequences: compiled for any length and batch, replayed, or plain."""
    if not is_on():
        return replayed(function, module, *arguments)
    for tensor in tensors_in(arguments):
        # Only what is added to attention's scores has its lengths last.
        mark_dynamic(tensor, *((0, 2, 3) if tensor.dim() == 4 else (0, 1)))
    return compiled(function)(module, *arguments)


def mark_dynamic(tensor: Tensor, *dimensions: int) -> None:
    torch._dynamo.maybe_mark_dynamic(tensor, list(dimensions))
