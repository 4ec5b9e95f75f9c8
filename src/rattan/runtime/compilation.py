"""Compiling the body of a scan. The loop itself is never compiled, so length costs no time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

Step = TypeVar("Step", bound=Callable[..., Any])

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
