"""The Transformer's decoder (Vaswani et al. 2017), with its norms before the sublayers."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from rattan.models.decoders.base import Decoded, Decoder
from rattan.models.encoders.base import Encoded
from rattan.models.sublayers import (
    FeedForward,
    SelfAttention,
    SourceAttention,
    draw_masks,
    padding_scores,
    with_positions,
)
from rattan.runtime import compilation
from rattan.runtime.attending import Entries
from rattan.runtime.dropout import Dropout
from rattan.runtime.linear import Multiplying
from rattan.runtime.nested import Shrinking
from rattan.runtime.past import Past
from rattan.settings.schema import ModelSettings


class SourceEntries(NamedTuple):
    layers: tuple[Entries, ...]
    padding: Tensor


class Transformer(Decoder, Multiplying):
    def __init__(self, annotation_width: int, settings: ModelSettings) -> None:
        super().__init__()
        depth = settings.num_decoder_layers
        self.dropout = Dropout(settings.dropout)
        self.layers = nn.ModuleList(_Layer(annotation_width, settings) for _ in range(depth))
        # The last layer but one is the nearest to a word alignment (Garg et al. 2019).
        self.aligning_layer = max(0, depth - 2)

    def begin(self, encoded: Encoded) -> tuple[SourceEntries, None]:
        annotations = encoded.annotations.to(self.dtype).contiguous()
        layers = [layer for layer in self.layers if isinstance(layer, _Layer)]
        entries = tuple(layer.source.remember(annotations) for layer in layers)
        return SourceEntries(entries, padding_scores(encoded.mask, self.dtype)), None

    def forward(self, embedded: Tensor, memory: SourceEntries, state: Past | None) -> Decoded:
        """Reads whole sentences from their start or, in search, one token."""
        stream = with_positions(embedded, first=state.steps if state else 0)
        stream = self.dropout(stream, self.training)
        ancestry = attention = None
        if len(embedded) == 1 and not torch.is_grad_enabled():
            state = (state or Past.empty(memory.layers)).stepped()
            ancestry = state.ancestry.view(len(memory.padding), 1, -1, state.ancestry.shape[1])
        for index, layer in enumerate(self.layers):
            stream, weights = compilation.call(
                _Layer.forward,
                layer,
                stream,
                ancestry,
                state.layers[index] if state else None,
                memory.layers[index],
                memory.padding,
                index == self.aligning_layer and not torch.is_grad_enabled(),
                *draw_masks(self.dropout, 3, stream, self.training),
            )
            attention = attention if weights is None else weights
        return Decoded(stream, state, attention)

    def reorder(self, state: Past, rows: Tensor, shrinking: Shrinking | None) -> Past:
        return state.reordered(rows, shrinking)


class _Layer(nn.Module):
    def __init__(self, annotation_width: int, settings: ModelSettings) -> None:
        super().__init__()
        self.attention = SelfAttention(settings)
        self.source = SourceAttention(annotation_width, settings)
        self.feed_forward = FeedForward(settings)
        self.dropout = Dropout(settings.dropout)

    def forward(
        self,
        stream: Tensor,
        ancestry: Tensor | None,
        past: Entries | None,
        source: Entries,
        padding: Tensor,
        with_weights: bool,
        *keeps: Tensor | None,
    ) -> tuple[Tensor, Tensor | None]:
        stream = stream + self.dropout.apply(self.attention(stream, ancestry, past), keeps[0])
        change, weights = self.source(stream, source, padding, with_weights=with_weights)
        stream = stream + self.dropout.apply(change, keeps[1])
        return stream + self.dropout.apply(self.feed_forward(stream), keeps[2]), weights
