"""One model or several as a single step of search. Their attention is that of the first."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rattan.data.batches import Source
from rattan.models.decoders.base import Memory
from rattan.models.network import Network
from rattan.runtime.graphs import Replayer
from rattan.runtime.machine import precise
from rattan.runtime.nested import Shrinking
from rattan.runtime.past import Past

Memories = tuple[Memory | None, ...]
States = tuple[Any, ...]


class Step(NamedTuple):
    tokens: Tensor
    """(1, rows), the last of each hypothesis"""
    rows: Tensor | None
    """(rows,), the row of `states` that each goes on from; None if that is its own"""
    shrinking: Shrinking | None
    """If some sentences of `states` do not go on"""
    memories: Memories
    states: States
    normalised: bool


class Ensemble:
    def __init__(self, networks: Sequence[Network]) -> None:
        self.networks = networks

    def begin(self, source: Source) -> tuple[Tensor, Memories, States]:
        """The positions (batch, positions) that are open to attention, and each model's start."""
        encodings, memories, states = zip(
            *(network.begin(source) for network in self.networks), strict=True
        )
        return encodings[0].mask, memories, states

    def step(self, step: Step) -> tuple[Tensor, Tensor | None, States]:
        """Scores (rows, vocabulary) of the next token, attention (rows, positions), new states."""
        predictions, decoded = [], []
        for network, memory, state in zip(self.networks, step.memories, step.states, strict=True):
            if step.rows is not None:
                state = network.decoder.reorder(state, step.rows, step.shrinking)
            decoded.append(network.decode(step.tokens, memory, state))
            logits = precise(network.projection(decoded[-1].features[0]))
            if step.normalised or len(self.networks) > 1:
                torch.log_softmax(logits, dim=-1, out=logits)
            predictions.append(logits)
        return mixed(predictions), decoded[0].attention, tuple(one.state for one in decoded)


class ReplayedEnsemble(Ensemble):
    """For few sentences on a GPU, which would otherwise wait for Python to launch its kernels."""

    # A capture costs about as much as three plain calls, and each graph holds some memory.
    _CALLS_BEFORE_CAPTURE, _MOST_GRAPHS = 3, 1000

    def __init__(self, networks: Sequence[Network]) -> None:
        super().__init__(networks)
        limits = {"patience": self._CALLS_BEFORE_CAPTURE, "most_graphs": self._MOST_GRAPHS}
        self._begin = Replayer(super().begin, (), **limits)
        self._step = Replayer(super().step, (), **limits)

    def begin(self, source: Source) -> tuple[Tensor, Memories, States]:
        is_capturable = all(network.encoder.capturable for network in self.networks)
        return self._begin(source) if is_capturable else super().begin(source)

    def step(self, step: Step) -> tuple[Tensor, Tensor | None, States]:
        # A Transformer's past has another shape at each step, and would need a graph for each.
        is_capturable = not any(isinstance(state, Past | None) for state in step.states)
        return self._step(step) if is_capturable else super().step(step)


def mixed(log_probabilities: Sequence[Tensor]) -> Tensor:
    """The log of the models' mean probability."""
    if len(log_probabilities) == 1:
        return log_probabilities[0]
    return torch.stack([*log_probabilities]).logsumexp(dim=0) - math.log(len(log_probabilities))
