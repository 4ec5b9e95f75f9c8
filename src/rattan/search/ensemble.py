"""One model or several as a single step of search. Their attention is that of the first."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from rattan.data.batches import Source
from rattan.models.decoder import Memory
from rattan.models.network import Network
from rattan.runtime.cuda_graphs import CudaGraphCache
from rattan.runtime.machine import Machine
from rattan.runtime.nested import BatchCompaction

Result = TypeVar("Result")

Memories = tuple[Memory | None, ...]
States = tuple[Any, ...]


class Step(NamedTuple):
    tokens: Tensor
    """(rows,), the last of each hypothesis"""
    rows: Tensor | None
    """(rows,), the row of `states` that each goes on from; None if that is its own"""
    compaction: BatchCompaction | None
    """If some sentences of `states` do not go on"""
    memories: Memories
    states: States


class Ensemble:
    def __init__(self, networks: Sequence[Network]) -> None:
        self.networks = networks
        self.has_kv_cache = not all(network.decoder.capturable for network in networks)

    def encode(self, source: Source) -> tuple[Tensor, Memories, States]:
        """The positions (batch, positions) that are open to attention, and each model's start."""
        encodings, memories, states = zip(
            *(network.encode(source) for network in self.networks), strict=True
        )
        return encodings[0].mask, memories, states

    def step(self, step: Step) -> tuple[Tensor, Tensor | None, States]:
        """Logits (rows, vocabulary) of the next token, attention (rows, positions), new states."""
        predictions, attention, states = [], [], []
        before = step.states
        if step.rows is not None:
            before = self.reorder(before, step.rows, step.compaction)
        for network, memory, state in zip(self.networks, step.memories, before, strict=True):
            logits, weights, state = network.step(step.tokens, memory, state)
            predictions.append(logits.log_softmax(dim=-1) if len(self.networks) > 1 else logits)
            attention.append(weights)
            states.append(state)
        return mix_log_probs(predictions), attention[0], tuple(states)

    def reorder(self, states: States, rows: Tensor, compaction: BatchCompaction | None) -> States:
        return tuple(
            network.decoder.reorder(state, rows, compaction)
            for network, state in zip(self.networks, states, strict=True)
        )

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """`function(models, *arguments)`, which must be fit for a CUDA graph."""
        return function(self, *arguments)


class GraphedEnsemble(Ensemble):
    """For few sentences on a GPU, which would otherwise wait for Python to launch its kernels."""

    # A capture costs about as much as three eager calls.
    _EAGER_CALLS = 3

    def __init__(self, networks: Sequence[Network], machine: Machine) -> None:
        super().__init__(networks)
        plain = Ensemble(networks)
        # One cache for all functions, so that a failure is reported once.
        self._graphs: CudaGraphCache[tuple[Any, ...], Any] = CudaGraphCache(
            lambda call: plain.call(*call), machine, eager_calls=self._EAGER_CALLS
        )

    def encode(self, source: Source) -> Any:
        if all(network.encoder.capturable for network in self.networks):
            return self.call(Ensemble.encode, source)
        return super().encode(source)

    def step(self, step: Step) -> Any:
        return super().step(step) if self.has_kv_cache else self.call(Ensemble.step, step)

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self._graphs((function, *arguments))


def mix_log_probs(log_probs: Sequence[Tensor]) -> Tensor:
    """The log of the models' mean probability."""
    if len(log_probs) == 1:
        return log_probs[0]
    return torch.stack([*log_probs]).logsumexp(dim=0) - math.log(len(log_probs))
