"""CUDA graphs: a GPU runs a recurrent step far faster than Python can launch its kernels."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Generic

import torch
from torch import Tensor

from rattan.runtime.nested import Nested, leaves, map_tensors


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


class Replayer(Generic[Nested]):
    """Captures a function once for each shape of its argument, and replays it from then on.

    The function returns nothing, changes only the tensors `written`, and reads nothing back to
    the host. Since no result outlives a call, all graphs share one pool of memory.
    """

    def __init__(self, function: Callable[[Nested], None], written: Sequence[Tensor]) -> None:
        self._function = function
        self._written = written
        self._stream = torch.cuda.Stream()
        self._pool = torch.cuda.graph_pool_handle()
        self._graphs: dict[tuple[torch.Size, ...], tuple[torch.cuda.CUDAGraph, Nested]] = {}

    def __call__(self, argument: Nested) -> None:
        shapes = tuple(tensor.shape for tensor in leaves(argument) if isinstance(tensor, Tensor))
        if shapes not in self._graphs:
            self._graphs[shapes] = self._capture(map_tensors(Tensor.clone, argument))
        graph, fixed_argument = self._graphs[shapes]
        map_tensors(Tensor.copy_, fixed_argument, argument)
        graph.replay()

    def _capture(self, argument: Nested) -> tuple[torch.cuda.CUDAGraph, Nested]:
        graph = torch.cuda.CUDAGraph()
        with rehearsal(self._written):
            # Libraries choose kernels and allocate workspaces at first use, which capture forbids.
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                self._function(argument)
            torch.cuda.current_stream().wait_stream(self._stream)
            with torch.cuda.graph(graph, pool=self._pool, stream=self._stream):
                self._function(argument)
        return graph, argument
