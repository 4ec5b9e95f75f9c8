"""The recurrent decoders of tensorflow/nmt."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from rattan.models.attention import Attention, Memory
from rattan.models.cells import CellState, build_cell
from rattan.models.decoders.base import Decoded, Decoder
from rattan.models.encoders.base import Encoded
from rattan.models.layers import Layer, Stack, build_stack
from rattan.runtime.linear import StepLinear
from rattan.runtime.machine import precise
from rattan.runtime.scan import scan
from rattan.settings.schema import ModelSettings

LayerStates = tuple[CellState, ...]


class FedState(NamedTuple):
    layers: LayerStates
    fed: Tensor
    """(rows, width): what attention gave at the last step, and the first layer reads at this"""


class Plain(Decoder):
    """No attention: all it knows of the source is its start state."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        widths = [settings.num_units] * settings.num_decoder_layers
        self.stack = build_stack(widths, settings, first_residual=_first_residual(settings))

    def begin(self, encoded: Encoded) -> tuple[None, LayerStates]:
        return None, _start_states(self.stack, encoded)

    def forward(self, embedded: Tensor, memory: None, state: LayerStates) -> Decoded:
        features, state = self.stack(embedded, states=state)
        return Decoded(features, state, attention=None)


class Standard(Decoder):
    """Attention on top of the stack, fed back to its bottom at the next step."""

    def __init__(self, attention: Attention, settings: ModelSettings) -> None:
        super().__init__()
        width = settings.num_units
        self.stack = Stack(
            [
                Layer(
                    build_cell(0 if index else width, width, settings),
                    settings.dropout,
                    residual=settings.residual and index >= _first_residual(settings),
                )
                for index in range(settings.num_decoder_layers)
            ]
        )
        self.attention = attention
        self.combine = StepLinear(width + attention.context_width, width, bias=False)
        self.queries_previous = settings.attention_query == "previous"
        self.output_attention = settings.output_attention
        self.prepared_width = next(iter(self.stack)).cell.drive_width

    def begin(self, encoded: Encoded) -> tuple[Memory, FedState]:
        layers = _start_states(self.stack, encoded)
        return self.attention.remember(encoded), FedState(layers, torch.zeros_like(layers[0][0]))

    def prepare(self, embedded: Tensor) -> Tensor:
        return next(iter(self.stack)).drives(embedded)

    def forward(self, drives: Tensor, memory: Memory, state: FedState) -> Decoded:
        keeps = tuple(layer.draw_mask(drives, layer.cell.width) for layer in self.stack)
        state, outputs = scan(Standard._step, self, state, (drives, keeps), (memory,))
        features, weights = outputs
        return Decoded(features, state, weights)

    def _step(
        self, state: FedState, drive: Tensor, keeps: tuple[Tensor | None, ...], memory: Memory
    ) -> tuple[FedState, tuple[Tensor, Tensor]]:
        output, layers = state.fed, []
        for index, layer in enumerate(self.stack):
            output, stepped = layer.step(
                None if index else drive, output, keeps[index], state.layers[index]
            )
            layers.append(stepped)
        query = state.layers[-1][0] if self.queries_previous else output
        context, weights = self.attention(query, memory)
        attended = self.combine(output, context)
        features = attended if self.output_attention else output
        return FedState(tuple(layers), precise(attended)), (features, weights.detach())


class Gnmt(Decoder):
    """Attention after the first layer. The others only read it, so they run outside its loop."""

    def __init__(self, attention: Attention, settings: ModelSettings) -> None:
        super().__init__()
        width, context_width = settings.num_units, attention.context_width
        self.bottom = _AttendingLayer(attention, settings)
        self.stack = build_stack(
            [width + context_width] * (settings.num_decoder_layers - 1),
            settings,
            first_residual=_first_residual(settings) - 1,
        )
        self.reads_current_context = settings.attention_architecture == "gnmt_v2"
        self.prepared_width = self.bottom.layer.cell.drive_width

    def begin(self, encoded: Encoded) -> tuple[Memory, FedState]:
        layers = _start_states([self.bottom.layer, *self.stack], encoded)
        attention = self.bottom.attention
        no_context = layers[0][0].new_zeros(len(encoded.mask), attention.context_width)
        return attention.remember(encoded), FedState(layers, no_context)

    def prepare(self, embedded: Tensor) -> Tensor:
        return self.bottom.layer.drives(embedded)

    def forward(self, drives: Tensor, memory: Memory, state: FedState) -> Decoded:
        inputs = (drives, self.bottom.layer.draw_mask(drives, state.fed.shape[-1]))
        (first_state, last_context), (outputs, contexts, weights) = scan(
            _AttendingLayer.step, self.bottom, (state.layers[0], state.fed), inputs, (memory,)
        )
        if not self.reads_current_context:
            contexts = torch.cat([state.fed[None], contexts[:-1]])
        features, upper_states = self.stack(outputs, contexts, states=state.layers[1:])
        return Decoded(features, FedState((first_state, *upper_states), last_context), weights)


class _AttendingLayer(nn.Module):
    def __init__(self, attention: Attention, settings: ModelSettings) -> None:
        super().__init__()
        cell = build_cell(settings.num_units, attention.context_width, settings)
        self.layer = Layer(cell, settings.dropout)
        self.attention = attention
        self.queries_previous = settings.attention_query == "previous"

    def step(
        self, state: tuple[CellState, Tensor], drive: Tensor, keep: Tensor | None, memory: Memory
    ) -> tuple[tuple[CellState, Tensor], tuple[Tensor, Tensor, Tensor]]:
        before, context = state
        output, after = self.layer.step(drive, context, keep, before)
        context, weights = self.attention(before[0] if self.queries_previous else output, memory)
        return (after, context), (output, context, weights.detach())


def _start_states(layers: Iterable[Layer], encoded: Encoded) -> LayerStates:
    return encoded.start or tuple(layer.cell.zero_state(encoded.annotations) for layer in layers)


def _first_residual(settings: ModelSettings) -> int:
    """A decoder as deep as its gnmt encoder has as many residual layers: all but two."""
    same_depth = settings.num_encoder_layers == settings.num_decoder_layers
    return 2 if settings.encoder_type == "gnmt" and same_depth else 1
