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
from rattan.runtime.dropout import Dropout
from rattan.runtime.linear import Multiplying
from rattan.settings.schema import ModelSettings

Cache = tuple[Tensor, ...] | None
"""For each layer, the keys and values (rows, past_len, 2 * width) of the tokens read so far"""


class SourceEntries(NamedTuple):
    layers: tuple[Tensor, ...]
    """Each layer's keys and values (batch, positions, 2 * width)"""
    padding: Tensor

    def select(self, sentences: Tensor) -> "SourceEntries":
        return SourceEntries(tuple(one[sentences] for one in self.layers), self.padding[sentences])


class Transformer(Decoder, Multiplying):
    def __init__(self, annotation_width: int, settings: ModelSettings) -> None:
        super().__init__()
        depth = settings.num_decoder_layers
        self.dropout = Dropout(settings.dropout)
        self.layers = nn.ModuleList(_Layer(annotation_width, settings) for _ in range(depth))
        # The last layer but one is the nearest to a word alignment (Garg et al. 2019).
        self.aligning_layer = max(0, depth - 2)

    def begin(self, encoded: Encoded) -> tuple[SourceEntries, Cache]:
        annotations = encoded.annotations.to(self.dtype).contiguous()
        layers = [layer for layer in self.layers if isinstance(layer, _Layer)]
        entries = tuple(layer.source.entries(annotations) for layer in layers)
        return SourceEntries(entries, padding_scores(encoded.mask, self.dtype)), None

    def forward(self, embedded: Tensor, memory: SourceEntries, state: Cache) -> Decoded:
        stream = with_positions(embedded, first=state[0].shape[1] if state else 0)
        stream = self.dropout(stream, self.training)
        cache, attention = [], None
        for index, layer in enumerate(self.layers):
            stream, entries, weights = compilation.call(
                _Layer.forward,
                layer,
                stream,
                state[index].transpose(0, 1) if state else None,
                memory.layers[index],
                memory.padding,
                index == self.aligning_layer and not torch.is_grad_enabled(),
                *draw_masks(self.dropout, 3, stream, self.training),
            )
            cache.append(entries.transpose(0, 1))
            attention = attention if weights is None else weights
        return Decoded(stream, tuple(cache), attention)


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
        past: Tensor | None,
        source: Tensor,
        padding: Tensor,
        with_weights: bool,
        *keeps: Tensor | None,
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        change, entries = self.attention(stream, None, past)
        stream = stream + self.dropout.apply(change, keeps[0])
        change, weights = self.source(stream, source, padding, with_weights=with_weights)
        stream = stream + self.dropout.apply(change, keeps[1])
        return stream + self.dropout.apply(self.feed_forward(stream), keeps[2]), entries, weights
