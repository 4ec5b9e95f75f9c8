"""A batch of sentences being decoded: all that a search needs to know of a model."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from rattan.data.batches import Source
from rattan.models.network import Network
from rattan.runtime.machine import precise
from rattan.runtime.nested import map_tensors
from rattan.text.vocabulary import END, START


class Hypothesis(NamedTuple):
    ids: list[int]
    """Without the end mark."""
    score: float


class Decoding:
    """Starts with one row a sentence. Later each may have several, adjacent and as many."""

    def __init__(self, networks: Sequence[Network], source: Source) -> None:
        """Several networks are an ensemble, whose attention is that of the first."""
        self._networks = networks
        encodings, self._memories, self._states = zip(
            *(network.begin(source) for network in networks), strict=True
        )
        self.source_mask: Tensor = encodings[0].mask
        self._tokens = torch.full_like(source.ids[0], START)
        self._is_first_step = True

    def predict(self) -> tuple[Tensor, Tensor | None]:
        """Log-probabilities (rows, vocabulary) of the next token; attention (rows, positions)."""
        steps = [
            network.decode(self._tokens[None], memory, state)
            for network, memory, state in zip(
                self._networks, self._memories, self._states, strict=True
            )
        ]
        self._states = tuple(step.state for step in steps)
        log_probabilities = mixed(
            [
                precise(network.projection(step.features[0])).log_softmax(dim=-1)
                for network, step in zip(self._networks, steps, strict=True)
            ]
        )
        log_probabilities[:, START] = -torch.inf
        if self._is_first_step:
            # A model that is unsure of everything would otherwise rate saying nothing best.
            log_probabilities[:, END] = -torch.inf
        self._is_first_step = False
        attention = steps[0].attention
        return log_probabilities, None if attention is None else attention[0]

    def extend(
        self, tokens: Tensor, rows: Tensor | None = None, sentences: Tensor | None = None
    ) -> None:
        """Append `tokens` (new_rows,) to the old `rows` (new_rows,). Only `sentences` go on."""
        self._tokens = tokens
        if rows is not None:
            self._states = map_tensors(lambda part: part.index_select(0, rows), self._states)
        if sentences is not None:
            self.source_mask = self.source_mask[sentences]
            self._memories = tuple(one and one.select(sentences) for one in self._memories)


def mixed(log_probabilities: Sequence[Tensor]) -> Tensor:
    """The log of the models' mean probability."""
    if len(log_probabilities) == 1:
        return log_probabilities[0]
    return torch.stack([*log_probabilities]).logsumexp(dim=0) - math.log(len(log_probabilities))
