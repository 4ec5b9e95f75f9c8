"""Compiling a scan's step or a stack's layer. No loop is compiled, so size costs no time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

from rattan.runtime.nested import leaves

Step = TypeVar("Step", bound=Callable[..., Any])
Result = TypeVar("Result")

_IS_ON = ContextVar("compilation", default=False)
# One step function serves every cell, width and precision that a process trains.
_MOST_VARIANTS = 256


def is_on() -> bool:
    return _IS_ON.get()


@contextmanager
def compiling(on: bool) -> Iterator[None]:
    token = _IS_ON.set(on)
    try:
        yield
    finally:
        _IS_ON.reset(token)


@cache
def _compile(step: Callable[..., Any]) -> Callable[..., Any]:
    # Imported late: it takes seconds, which a short job should not spend.
    from torch._dynamo import config

    config.recompile_limit = max(config.recompile_limit, _MOST_VARIANTS)
    return torch.compile(step, fullgraph=True, options={"cpp.use_decompose_tanh": True})


def compiled(step: Step) -> Step:
    return cast(Step, _compile(step))


def call(function: Callable[..., Result], *arguments: Any) -> Result:
    """Run a function of whole sequences, compiled for any length and batch if that is on."""
    if not (is_on() and torch.is_grad_enabled()):
        return function(*arguments)
    for tensor in leaves(arguments):
        if isinstance(tensor, Tensor):
            # Only attention's entries and scores have a length last.
            mark_varying(tensor, *((0, 3) if tensor.dim() == 4 else (0, 1)))
    return compiled(function)(*arguments)


def mark_varying(tensor: Tensor, *dimensions: int) -> None:
    torch._dynamo.maybe_mark_dynamic(tensor, list(dimensions))


def failure_of(attempt: Callable[[], object]) -> str | None:
    """Run `attempt` compiled. Say why not if this machine cannot, as without a C++ compiler."""
    from torch._dynamo.exc import TorchDynamoException

    try:
        with compiling(True):
            attempt()
    except TorchDynamoException as error:
        return str(error).strip().splitlines()[0]
    return None
