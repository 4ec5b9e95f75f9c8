"""A batch of sentences being decoded: all that a search needs to know of a model."""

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

    def __init__(self, network: Network, source: Source) -> None:
        self._network = network
        encoded, self._memory, self._state = network.begin(source)
        self.source_mask = encoded.mask
        self._tokens = torch.full_like(source.ids[0], START)
        self._is_first_step = True

    def predict(self) -> tuple[Tensor, Tensor | None]:
        """Log-probabilities (rows, vocabulary) of the next token; attention (rows, positions)."""
        network = self._network
        features, self._state, attention = network.decoder.step(
            network.target_embedding(self._tokens), self._memory, self._state
        )
        log_probabilities = precise(network.projection(features)).log_softmax(dim=-1)
        log_probabilities[:, START] = -torch.inf
        if self._is_first_step:
            # A model that is unsure of everything would otherwise rate saying nothing best.
            log_probabilities[:, END] = -torch.inf
        self._is_first_step = False
        return log_probabilities, attention

    def extend(
        self, tokens: Tensor, rows: Tensor | None = None, sentences: Tensor | None = None
    ) -> None:
        """Append `tokens` (new_rows,) to the old `rows` (new_rows,). Only `sentences` go on."""
        self._tokens = tokens
        if rows is not None:
            self._state = map_tensors(lambda part: part.index_select(0, rows), self._state)
        if sentences is not None:
            self.source_mask = self.source_mask[sentences]
            self._memory = None if self._memory is None else self._memory.select(sentences)
