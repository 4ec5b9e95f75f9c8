"""CUDA graphs: a GPU runs a recurrent step far faster than Python can launch its kernels."""

import gc
import math
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

from rattan.runtime.nested import Nested, Wrapper, map_tensors

Result = TypeVar("Result")


@contextmanager
def rehearsal(written: Sequence[Tensor]) -> Iterator[None]:
    """Undo the block's effect on the tensors `written` and on the random generators."""
    before = [tensor.clone() for tensor in written]
    gpus = {tensor.device for tensor in written if tensor.is_cuda}
    try:
        with torch.random.fork_rng(devices=list(gpus)):
            yield
    finally:
        for tensor, value in zip(written, before, strict=True):
            tensor.copy_(value)


class Replayer(Generic[Nested, Result]):
    """Captures a function once for each shape of its argument, and replays it from then on.

    The function changes only the tensors `written`, and reads nothing back to the host. Its
    results are copied out after each replay, so all graphs can share one pool of memory.
    """

    def __init__(
        self,
        function: Callable[[Nested], Result],
        written: Sequence[Tensor],
        *,
        patience: int = 0,
        most_graphs: float = math.inf,
    ) -> None:
        """patience: how many calls with a shape run plainly before it is captured"""
        self._function = function
        self._written = written
        self._patience, self._most_graphs = patience, most_graphs
        self._pool = torch.cuda.graph_pool_handle()
        self._calls: Counter[object] = Counter()
        self._graphs: dict[object, tuple[torch.cuda.CUDAGraph, Nested, Result]] = {}
        self._lock = threading.Lock()

    @cached_property
    def _stream(self) -> torch.cuda.Stream:
        """Made at the first capture, when the right GPU is the current one."""
        return torch.cuda.Stream()

    def __call__(self, argument: Nested) -> Result:
        shapes = _shapes(argument)
        with self._lock:
            if shapes not in self._graphs:
                if len(self._graphs) >= self._most_graphs:
                    return self._function(argument)
                self._calls[shapes] += 1
                if self._calls[shapes] <= self._patience:
                    return self._function(argument)
                self._graphs[shapes] = self._capture(map_tensors(Tensor.clone, argument))
            graph, fixed_argument, fixed_result = self._graphs[shapes]
            map_tensors(Tensor.copy_, fixed_argument, argument)
            graph.replay()
            return map_tensors(Tensor.clone, fixed_result)

    def _capture(self, argument: Nested) -> tuple[torch.cuda.CUDAGraph, Nested, Result]:
        graph = torch.cuda.CUDAGraph()
        with rehearsal(self._written):
            # Libraries choose kernels and allocate workspaces at first use, which capture forbids.
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                self._function(argument)
            torch.cuda.current_stream().wait_stream(self._stream)
            with (
                _no_collecting(),
                torch.cuda.graph(graph, self._pool, self._stream, "thread_local"),
            ):
                result = self._function(argument)
        return graph, argument, result


@contextmanager
def _no_collecting() -> Iterator[None]:
    """The collector may free an old graph, which would ruin a capture that is under way."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _shapes(nested: Any) -> Hashable:
    """All that a graph is tied to: the tensors' shapes, and any plain values beside them."""
    if isinstance(nested, tuple | list):
        return tuple(map(_shapes, nested))
    tensor = nested.rows if isinstance(nested, Wrapper) else nested
    return tensor.shape if isinstance(tensor, Tensor) else nested
