"""dl4mt's conditional GRU: attention between two GRUs that share one state."""

from typing import NamedTuple

import torch
from torch import Tensor

from rattan.models.decoder import Decoded, Decoder
from rattan.models.encoders.base import Encoded
from rattan.models.gating import Dl4mtGru, gru, summed_terms
from rattan.models.recurrent.attention import Attention, Memory
from rattan.models.recurrent.layers import Layer
from rattan.runtime.kernels.activations import tanh
from rattan.runtime.linear import Linear, StepLinear
from rattan.runtime.precision import upcast
from rattan.runtime.scan import scan
from rattan.settings.schema import ModelSettings


class ConditionalState(NamedTuple):
    s: Tensor
    """(rows, width)"""
    has_begun: Tensor
    """(rows, 1): 0 before the first token, where this decoder reads zeros for BOS"""


class ConditionalDecoder(Decoder):
    def __init__(self, attention: Attention, settings: ModelSettings) -> None:
        super().__init__()
        width = settings.num_units
        self.first = Layer(Dl4mtGru(width, width), settings.dropout)
        self.attention = attention
        # The second GRU has its bias inside the reset product.
        self.second_input = StepLinear(attention.context_width, 3 * width, bias=False)
        self.second_state = StepLinear(width, 3 * width)
        self.readout = Linear(2 * width + attention.context_width, width)
        self.queries_previous = settings.attention_query == "previous"
        # Otherwise the network's layer norm takes the place of the tanh.
        self.squashes = not settings.layer_norm

    def start_as_identity(self) -> None:
        """The context, if it is as wide as the features, outweighs all else in them."""
        width = len(self.readout.weight)
        if self.attention.context_width == width:
            self.readout.weight.data[:, -width:] = 2 * torch.eye(width)

    def begin(self, encoded: Encoded) -> tuple[Memory, ConditionalState]:
        [(s,)] = encoded.start or [self.first.cell.zero_state(encoded.annotations)]
        return self.attention.remember(encoded), ConditionalState(s, s.new_zeros(len(s), 1))

    def forward(self, embedded: Tensor, memory: Memory, state: ConditionalState) -> Decoded:
        embedded = torch.cat([embedded[:1] * state.has_begun, embedded[1:]])
        dropout_masks = self.first.draw_mask(embedded, self.attention.context_width)
        inputs = (self.first.project_inputs(embedded), dropout_masks)
        _, outputs = scan(ConditionalDecoder._step, self, state.s, inputs, (memory,))
        return self._read_out(embedded, *outputs)

    def step(
        self, embedded: Tensor, memory: Memory, state: ConditionalState
    ) -> tuple[Decoded, ConditionalState]:
        embedded = embedded * state.has_begun
        s, outputs = self._step(state.s, self.first.project_inputs(embedded), None, memory)
        next_state = ConditionalState(s, state.has_begun * 0 + 1)
        return self._read_out(embedded, *outputs), next_state

    def _read_out(self, embedded: Tensor, s: Tensor, context: Tensor, weights: Tensor) -> Decoded:
        features = upcast(self.readout(s, embedded, context))
        if self.squashes:
            features = self.first.dropout(tanh(features), self.training)
        return Decoded(features, weights)

    def _step(
        self, s: Tensor, input_proj: Tensor, dropout_mask: Tensor | None, memory: Memory
    ) -> tuple[Tensor, tuple[Tensor, Tensor, Tensor]]:
        (t,) = self.first.cell(input_proj, (), (s,))
        context, weights = self.attention(s if self.queries_previous else t, memory)
        from_context = self.second_input(self.first.dropout.apply(context, dropout_mask))
        s = gru(summed_terms(from_context, [self.second_state(t)], t.shape[-1]), t)
        dtype = self.readout.dtype
        return s, (s.to(dtype), context.to(dtype), weights.detach())
