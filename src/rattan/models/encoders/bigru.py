"""dl4mt's encoder, which also reads the words for every tree encoder."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from rattan.data.batches import Source
from rattan.models.encoders.base import Encoded, Encoder
from rattan.models.gating import Dl4mtGru
from rattan.models.recurrent.layers import Layer, both_ways
from rattan.settings.schema import ModelSettings


class BiGru(Encoder):
    """Its `width` is that of both directions together. Without `use_bigru` it changes nothing."""

    def __init__(self, settings: ModelSettings) -> None:
        depth = settings.num_encoder_layers if settings.use_bigru else 0
        *inputs, width = [settings.num_units] + [2 * settings.units_per_direction] * depth
        super().__init__(width)
        self.rightward = nn.ModuleList(one_direction(width, settings) for width in inputs)
        self.leftward = nn.ModuleList(one_direction(width, settings) for width in inputs)

    def read(self, embedded: Tensor, is_real: Tensor) -> Tensor:
        """(source_len, batch, num_units) to (source_len, batch, width)."""
        pairs: Iterable[tuple[Any, Any]] = zip(self.rightward, self.leftward, strict=True)
        for layers in pairs:
            outputs, _ = both_ways(*layers, [embedded, embedded], is_real, needs_states=False)
            embedded = torch.cat(outputs, dim=-1)
        return embedded

    def start_as_identity(self) -> None:
        """Each direction hands on its own half of a layer's input, if that is as wide."""
        for half, direction in enumerate((self.rightward, self.leftward)):
            for cell in direction.modules():
                if isinstance(cell, Dl4mtGru):
                    cell.start_copying(half, of=2)

    def forward(self, embedded: Tensor, source: Source) -> Encoded:
        return Encoded(self.read(embedded, source.is_real).transpose(0, 1), source.is_real.T)


def one_direction(input_width: int, settings: ModelSettings) -> Layer:
    return Layer(Dl4mtGru(input_width, settings.units_per_direction), settings.dropout)
