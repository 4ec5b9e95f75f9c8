"""The recurrent encoders of tensorflow/nmt."""

import torch
from torch import Tensor

from rattan.data.batches import Source
from rattan.models.encoders.base import Encoded, Encoder
from rattan.models.recurrent.layers import both_ways, build_stack
from rattan.settings.schema import ModelSettings


class UnidirectionalEncoder(Encoder):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings.num_units)
        self.stack = build_stack([self.width] * settings.num_encoder_layers, settings)

    def forward(self, embedded: Tensor, source: Source) -> Encoded:
        outputs, states = self.stack(embedded, is_real=source.is_real)
        return Encoded(outputs.transpose(0, 1), source.is_real.T, states)


class BidirectionalEncoder(Encoder):
    """Two independent stacks, joined only at the top."""

    def __init__(self, settings: ModelSettings, depth: int | None = None) -> None:
        super().__init__(2 * settings.num_units)
        input_widths = [settings.num_units] * (depth or settings.num_encoder_layers // 2)
        self.rightward = build_stack(input_widths, settings)
        self.leftward = build_stack(input_widths, settings)

    def forward(self, embedded: Tensor, source: Source) -> Encoded:
        outputs, states = [embedded, embedded], []
        for layers in zip(self.rightward, self.leftward, strict=True):
            outputs, last = both_ways(*layers, outputs, source.is_real, needs_states=True)
            states += last
        annotations = torch.cat([one.transpose(0, 1) for one in outputs], dim=-1)
        return Encoded(annotations, source.is_real.T, tuple(states))


class GnmtEncoder(Encoder):
    """One bidirectional layer under a stack of rightward ones."""

    def __init__(self, settings: ModelSettings) -> None:
        width, depth = settings.num_units, settings.num_encoder_layers
        super().__init__(width if depth > 1 else 2 * width)
        self.bottom = BidirectionalEncoder(settings, depth=1)
        self.stack = build_stack([2 * width, *[width] * depth][: depth - 1], settings)

    def forward(self, embedded: Tensor, source: Source) -> Encoded:
        annotations, mask, (_, leftward_state) = self.bottom(embedded, source)
        outputs, states = self.stack(annotations.transpose(0, 1), is_real=source.is_real)
        return Encoded(outputs.transpose(0, 1), mask, (leftward_state, *states))
