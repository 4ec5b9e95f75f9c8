"""The KV cache: the keys and values of the tokens that a Transformer's search has written.

Copying them at each step, to follow the beam's reordering, would take longer than the model does.
So a sentence keeps those of all its hypotheses where they were written, and each hypothesis has a
mask that opens only its own ancestors.
"""

from functools import cache
from typing import NamedTuple, Self

import torch
from torch import Tensor

from rattan.models.transformer.sublayers import masking_scores
from rattan.runtime.nested import BatchCompaction

_SPARE_STEPS = 8


class KVCache(NamedTuple):
    layers: tuple[Tensor, ...]
    """Each (sentences, capacity, 2 * width), and filled as far as `beam_mask` is long"""
    beam_mask: Tensor
    """(sentences, 1, beam, entries): 0 at a hypothesis's own entries, and far below at others'"""
    steps: int
    usual_steps: int
    """It first makes room for so many."""

    @classmethod
    def empty(cls, source: tuple[Tensor, ...]) -> Self:
        """For layers with these keys and values of the source."""
        sentences, positions, _ = source[0].shape
        layers = tuple(entries[:, :0] for entries in source)
        return cls(layers, source[0].new_empty(sentences, 1, 1, 0), 0, positions + _SPARE_STEPS)

    def stepped(self) -> Self:
        """With one more entry from each hypothesis, which only it will see."""
        mask, layers = self.beam_mask, self.layers
        sentences, _, beam, filled = mask.shape
        if filled + beam > layers[0].shape[1]:
            # The first step has one hypothesis, so the width of the beam is not yet known.
            capacity = filled + max(self.usual_steps * beam, filled // 2) if filled else 1
            layers = tuple(_grown(entries, filled, capacity) for entries in layers)
        own = _own_entries(beam, mask.dtype, mask.device).expand(sentences, 1, beam, beam)
        return type(self)(layers, torch.cat([mask, own], dim=3), self.steps + 1, self.usual_steps)

    def reordered(self, rows: Tensor, compaction: BatchCompaction | None) -> Self:
        entries, layers = self.beam_mask.shape[3], self.layers
        if compaction:
            compaction.apply(tuple(layer[:, :entries] for layer in layers))
            layers = tuple(layer[: compaction.size] for layer in layers)
        mask = self.beam_mask.flatten(0, 2).index_select(0, rows)
        return self._replace(layers=layers, beam_mask=mask.unflatten(0, (len(layers[0]), 1, -1)))


def _grown(entries: Tensor, filled: int, capacity: int) -> Tensor:
    # A CUDA graph is checked on all that it gives, so there the spare room must have a value too.
    new = entries.new_empty if entries.is_cpu else entries.new_zeros
    grown = new(len(entries), capacity, entries.shape[2])
    grown[:, :filled] = entries[:, :filled]
    return grown


@cache
def _own_entries(beam: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    return masking_scores(~torch.eye(beam, dtype=torch.bool, device=device), dtype)
