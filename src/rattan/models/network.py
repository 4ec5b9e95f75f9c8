"""A whole model: embeddings, an encoder, a decoder and the projection onto the vocabulary."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from rattan.data.batches import Batch, Source
from rattan.models.attention import Memory, build_attention
from rattan.models.decoders import recurrent
from rattan.models.decoders.base import Decoder
from rattan.models.encoders import sequential
from rattan.models.encoders.base import Encoded, Encoder
from rattan.runtime.linear import Embedding, Linear
from rattan.settings.schema import Settings

_ENCODERS = {
    "uni": sequential.Unidirectional,
    "bi": sequential.Bidirectional,
    "gnmt": sequential.Gnmt,
}


class Network(nn.Module):
    def __init__(self, settings: Settings, source_entries: int, target_entries: int) -> None:
        """The matrices hold no values until `initialise` or `set_weights` is called."""
        super().__init__()
        self.settings = settings
        width = settings.num_units
        self.source_embedding = Embedding(source_entries, width)
        self.target_embedding = (
            self.source_embedding if settings.share_vocab else Embedding(target_entries, width)
        )
        self.encoder: Encoder = _ENCODERS[settings.encoder_type](settings)
        self.decoder = _build_decoder(self.encoder.width, settings)
        self.projection = Linear(width, target_entries, bias=False)
        if settings.tie_projection:
            self.projection.weight = self.target_embedding.weight

    def initialise(self) -> None:
        """Draw every matrix at random. Biases and gains keep what their owners gave them."""
        bound = self.settings.init_weight
        for parameter in self.parameters():
            if parameter.dim() < 2:
                continue
            if self.settings.init_op == "uniform":
                nn.init.uniform_(parameter, -bound, bound)
            elif self.settings.init_op == "glorot_uniform":
                nn.init.xavier_uniform_(parameter)
            else:
                nn.init.xavier_normal_(parameter)

    def weights(self) -> dict[str, Tensor]:
        """A copy of each parameter on the CPU. A tied one appears once, under its first name."""
        return {
            name: value.detach().to("cpu", copy=True) for name, value in self.named_parameters()
        }

    def set_weights(self, weights: Mapping[str, Tensor]) -> None:
        shapes = {name: parameter.shape for name, parameter in self.named_parameters()}
        if shapes != {name: weight.shape for name, weight in weights.items()}:
            raise ValueError("its weights do not fit the settings and vocabularies beside it")
        with torch.no_grad():
            for name, parameter in self.named_parameters():
                parameter.copy_(weights[name])

    def begin(self, source: Source) -> tuple[Encoded, Memory | None, Any]:
        """Encode a batch, and give the decoder's memory and start state."""
        encoded: Encoded = self.encoder(self.source_embedding(source.ids), source)
        if not self.settings.passes_state:
            encoded = encoded._replace(start=None)
        return encoded, *self.decoder.begin(encoded)

    def forward(self, batch: Batch) -> Tensor:
        """The features (target_len, batch, num_units) that predict each label."""
        _, memory, state = self.begin(batch.source)
        embedded = self.target_embedding(batch.target[:-1])
        features: Tensor = self.decoder(embedded, memory, state).features
        return features


def _build_decoder(annotation_width: int, settings: Settings) -> Decoder:
    if settings.attention == "none":
        return recurrent.Plain(settings)
    attention = build_attention(annotation_width, settings)
    if settings.attention_architecture == "standard":
        return recurrent.Standard(attention, settings)
    return recurrent.Gnmt(attention, settings)
