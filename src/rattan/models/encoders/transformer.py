"""The Transformer's encoder (Vaswani et al. 2017), with its norms before the sublayers."""

from torch import Tensor, nn

from rattan.data.batches import Source
from rattan.models.encoders.base import Encoded, Encoder
from rattan.models.sublayers import (
    FeedForward,
    SelfAttention,
    draw_masks,
    padding_scores,
    with_positions,
)
from rattan.runtime import compilation
from rattan.runtime.dropout import Dropout
from rattan.runtime.linear import Multiplying
from rattan.settings.schema import ModelSettings


class Transformer(Encoder, Multiplying):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings.num_units)
        self.dropout = Dropout(settings.dropout)
        self.layers = nn.ModuleList(_Layer(settings) for _ in range(settings.num_encoder_layers))

    def forward(self, embedded: Tensor, source: Source) -> Encoded:
        stream = self.dropout(with_positions(embedded), self.training)
        padding = padding_scores(source.is_real.T, self.dtype)
        for layer in self.layers:
            keeps = draw_masks(self.dropout, 2, stream, self.training)
            stream = compilation.call(_Layer.forward, layer, stream, padding, *keeps)
        return Encoded(stream.transpose(0, 1), source.is_real.T)


class _Layer(nn.Module):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.attention = SelfAttention(settings)
        self.feed_forward = FeedForward(settings)
        self.dropout = Dropout(settings.dropout)

    def forward(self, stream: Tensor, padding: Tensor, *keeps: Tensor | None) -> Tensor:
        stream = stream + self.dropout.apply(self.attention(stream, padding), keeps[0])
        return stream + self.dropout.apply(self.feed_forward(stream), keeps[1])
