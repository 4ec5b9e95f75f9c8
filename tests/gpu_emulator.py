"""A GPU and its CUDA graphs, acted out on the CPU, so that every GPU branch runs in any test.

It is as strict as CUDA about what a graph may hold. It cannot show a fault inside a kernel.
"""

from contextlib import contextmanager, nullcontext
from functools import cache
from types import SimpleNamespace

import torch
from torch import Tensor
from torch._dynamo.variables import ConstantVariable, TensorVariable
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from rattan.runtime import compilation
from rattan.runtime.dropout import Dropout
from rattan.runtime.machine import Machine

aten = torch.ops.aten
# These wait for the device, have a shape that depends on values, or copy from the host.
NOT_CAPTURABLE = {
    *(aten._local_scalar_dense, aten.item, aten.is_nonzero, aten.equal),
    *(aten.nonzero, aten.masked_select, aten._unique2, aten.bincount, aten.lift_fresh),
}
_DEFAULT_STREAM = "default"


class Stream:
    def wait_stream(self, other):
        pass


def _memory_of(tensor):
    return tensor.untyped_storage()._cdata


def _window(tensor):
    """On the same memory. Later changes to the tensor's shape or history do not reach it."""
    with torch.inference_mode(False):
        layout = tensor.storage_offset(), tensor.shape, tensor.stride()
        return torch.empty(0, dtype=tensor.dtype).set_(tensor.untyped_storage(), *layout)


def _tensors(nested):
    return [leaf for leaf in tree_leaves(nested) if isinstance(leaf, Tensor)]


class Recorder(TorchDispatchMode):
    """Notes each kernel with its addresses, as a capture does."""

    def __init__(self, refused=NOT_CAPTURABLE):
        super().__init__()
        self.kernels, self.allocated, self._refused = [], {}, refused

    @classmethod
    def ignore_compile_internals(cls):
        return True

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, operator.overloadpacket
        indices = args[1] if name in (aten.index, aten.index_put_) else ()
        if name in self._refused or any(one.dtype == torch.bool for one in _tensors(indices)):
            raise RuntimeError(f"{operator} is not permitted while a stream is capturing")
        given = set(map(_memory_of, _tensors((args, kwargs))))
        result = operator(*args, **kwargs)
        outputs = [None if _memory_of(one) in given else _window(one) for one in _tensors(result)]
        new = {_memory_of(one): one for one in outputs if one is not None}
        self.allocated |= new
        writes = operator._schema.is_mutable and torch.Tag.inplace_view not in operator.tags
        if writes or (new and "empty" not in operator.__name__):
            self.kernels.append((operator, tree_map_only(Tensor, _window, (args, kwargs)), outputs))
        return result


class Graph:
    def __init__(self, gpu):
        self._gpu, self.recorder, self.pool = gpu, Recorder(), None

    def scribble(self):
        for tensor in self.recorder.allocated.values():
            tensor.untyped_storage().fill_(255)

    @torch.no_grad()
    def replay(self):
        # Graphs of one pool share their memory, so this one ruins what the last left there.
        if self.pool.last:
            self.pool.last.scribble()
        self.pool.last = self
        for operator, (args, kwargs), outputs in self.recorder.kernels:
            for output, value in zip(outputs, _tensors(operator(*args, **kwargs)), strict=True):
                if output is not None:
                    output.copy_(value)
        self._gpu.replays += 1
        self._gpu.after_replay(self)


class Generator:
    """In PyTorch 2.11, a failed capture leaves the generator unusable until it gets a new state."""

    is_stuck = False

    def clone_state(self):
        return Generator()

    def graphsafe_set_state(self, state):
        self.is_stuck = state.is_stuck


class EmulatedGpu:
    """While `patch` lasts, every machine is a GPU. Tests plant faults by replacing the hooks."""

    def __init__(self, patch):
        self.captures = self.replays = 0
        self.after_replay = self.in_capture = lambda graph: None
        self.stream, self.is_capturing, self.generator = _DEFAULT_STREAM, False, Generator()
        properties = SimpleNamespace(major=9, minor=0, multi_processor_count=1)
        cuda = {
            "CUDAGraph": lambda: Graph(self),
            "Stream": Stream,
            "current_stream": Stream,
            "stream": self._on_stream,
            "graph": self._capturing,
            "graph_pool_handle": lambda: SimpleNamespace(last=None),
            "default_generators": [self.generator],
            "current_device": lambda: 0,
            "device": lambda _: nullcontext(),
            "get_device_name": lambda _: "an emulated GPU",
            "get_device_properties": lambda _: properties,
        }
        for name, stand_in in cuda.items():
            patch.setattr(torch.cuda, name, stand_in)
        backward = Tensor.backward
        patch.setattr(Tensor, "backward", lambda loss: backward(self._on_one_stream(loss)))
        patch.setattr(Tensor, "is_cpu", property(lambda _: False))
        # The compiler cannot follow that property into the tensors that a step makes.
        off_cpu = ConstantVariable.create(False)
        patch.setattr(TensorVariable, "method_attr_is_cpu", lambda *_: off_cpu, raising=False)
        patch.setattr(Tensor, "pin_memory", lambda tensor: tensor)
        patch.setattr(Machine, "is_cuda", property(lambda _: True))
        patch.setattr(Machine, "workers", 1)
        patch.setattr("rattan.runtime.machine.fastest_precision", lambda *_, **__: "bfloat16")
        patch.setattr(Dropout, "draw", lambda dropout, shape, _: self._draw(dropout.rate, shape))
        # Inductor's kernels would be invisible to the recorder.
        traced = cache(lambda step, **_: torch.compile(step, fullgraph=True, backend="aot_eager"))
        patch.setattr(compilation, "_compile", traced)

    def _draw(self, rate, shape):
        if self.generator.is_stuck:
            raise RuntimeError("Offset increment outside graph capture encountered unexpectedly")
        return (torch.rand(shape) >= rate).view(torch.uint8)

    @contextmanager
    def _on_stream(self, stream):
        before, self.stream = self.stream, stream
        try:
            yield
        finally:
            self.stream = before

    @contextmanager
    def _capturing(self, graph, pool, stream, mode):
        assert not self.is_capturing, "two captures at once"
        before, self.stream, self.is_capturing, graph.pool = self.stream, stream, True, pool
        self.captures += 1
        try:
            with graph.recorder:
                self.in_capture(graph)
                yield
        except Exception:
            # As in `torch.cuda.graph`, the stream is not switched back either.
            self.generator.is_stuck = True
            raise
        finally:
            self.is_capturing = False
        self.stream = before
        # A real capture runs no kernel, so it leaves no results.
        graph.scribble()

    def _on_one_stream(self, loss):
        """A parameter's AccumulateGrad node keeps the stream that made it while it lives."""
        waiting, seen = [loss.grad_fn], set()
        while waiting:
            if (node := waiting.pop()) is None or node in seen:
                continue
            seen.add(node)
            waiting += [following for following, _ in node.next_functions]
            if hasattr(node, "variable"):
                stream = node.metadata.setdefault("stream", self.stream)
                if self.is_capturing and stream is not self.stream:
                    raise RuntimeError(
                        "an AccumulateGrad node of another stream ruined the capture"
                    )
        return loss


class OneDevice(TorchDispatchMode):
    """With a model on the `meta` device, refuses a CPU tensor among the operands, as a GPU does."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        devices = {one.device.type for one in _tensors((args, kwargs)) if one.dim()}
        if len(devices) > 1:
            raise RuntimeError(f"{operator} has operands on {sorted(devices)}")
        return operator(*args, **kwargs or {})
