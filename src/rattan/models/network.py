"""A whole model: embeddings, an encoder, a decoder and the projection onto the vocabulary."""

from collections.abc import Mapping
from typing import Any, get_args

import torch
from torch import Tensor, nn

from rattan.data.batches import Batch, Source
from rattan.data.codec import Syntax, TreeKind
from rattan.data.encoded import Sentences
from rattan.errors import RattanError
from rattan.models import initialization
from rattan.models.decoder import Decoded, Decoder, Memory
from rattan.models.encoders.base import Encoded, Encoder
from rattan.models.encoders.bigru import BiGru
from rattan.models.encoders.custom import CustomEncoder, read_options
from rattan.models.recurrent.attention import build_attention
from rattan.models.recurrent.bridge import Bridge
from rattan.models.recurrent.conditional import ConditionalDecoder
from rattan.models.recurrent.decoders import GnmtDecoder, PlainDecoder, StandardDecoder
from rattan.models.recurrent.encoders import (
    BidirectionalEncoder,
    GnmtEncoder,
    UnidirectionalEncoder,
)
from rattan.models.transformer.decoder import TransformerDecoder
from rattan.models.transformer.encoder import ParentScaledEncoder, TransformerEncoder
from rattan.models.transformer.sublayers import final_norm
from rattan.models.tree.constituency import ConstituencyEncoder
from rattan.models.tree.dependency import DependencyEncoder, DependencySequencesEncoder
from rattan.runtime.dropout import Dropout
from rattan.runtime.jit.program import replayed
from rattan.runtime.kernels.topk import BLOCK
from rattan.runtime.linear import Embedding, Linear
from rattan.runtime.precision import upcast
from rattan.runtime.token_table import TokenTable
from rattan.settings.schema import Settings

_ENCODERS: dict[str, Any] = {
    "uni": UnidirectionalEncoder,
    "bi": BidirectionalEncoder,
    "gnmt": GnmtEncoder,
    "bigru": BiGru,
    "constituency": ConstituencyEncoder,
    "dependency": DependencyEncoder,
    "dependency_sequences": DependencySequencesEncoder,
    "transformer": TransformerEncoder,
}
_DECODERS = {
    "standard": StandardDecoder,
    "gnmt": GnmtDecoder,
    "gnmt_v2": GnmtDecoder,
    "conditional": ConditionalDecoder,
}


class Network(nn.Module):
    def __init__(
        self,
        settings: Settings,
        vocabulary_sizes: tuple[int, int],
        syntax: Syntax | None = None,
        custom: type[CustomEncoder] | None = None,
    ) -> None:
        """The matrices hold no values until `initialize` or `set_weights` is called."""
        super().__init__()
        self.settings = settings
        width, (source_entries, target_entries) = settings.num_units, vocabulary_sizes
        self.source_embedding = _embedding(source_entries, settings.src_embed_size, width)
        self.target_embedding = (
            self.source_embedding
            if settings.share_vocab
            else _embedding(target_entries, settings.tgt_embed_size, width)
        )
        self.encoder: Encoder = (
            custom(settings, read_options(custom, settings), syntax)
            if custom
            else _built_in_encoder(settings)(settings)
        )
        self.bridge = Bridge(self.encoder.width, settings) if settings.has_bridge else None
        self.decoder = _build_decoder(self.encoder.width, settings)
        self.token_table = TokenTable(target_entries, self.decoder.prepared_width)
        has_bias = settings.layer_norm or isinstance(self.decoder, ConditionalDecoder)
        self.projection = Linear(width, target_entries, bias=has_bias, block=BLOCK)
        self.annotation_norm = final_norm(self.encoder.width, settings)
        self.feature_norm = final_norm(width, settings)
        if settings.tie_projection:
            self.projection.weight = self.target_embedding.weight

    def initialize(self) -> None:
        """Draw the matrices as `init_op` says. A module's own `initialise` has the last word."""
        initialization.draw_matrices(self, self.settings)
        if self.settings.init_op == "orthogonal":
            for part in filter(None, (self.encoder, self.bridge, self.decoder)):
                initialization.make_square_blocks_orthogonal(part)
        for module in self.modules():
            if callable(own := getattr(module, "initialise", None)):
                own()

    def init_output_bias(self, targets: Sentences) -> None:
        """Start the output bias, if there is one, at the log-frequencies of the targets' tokens.

        From zero, Adam learns them faster by saturating the tanh below, and is then stuck there.
        """
        if self.projection.bias is not None:
            counts = torch.from_numpy(targets.counts(len(self.projection.bias)))
            self.projection.bias.data.copy_(counts.log1p().log_softmax(dim=0))

    def pass_embeddings_through(self) -> None:
        """Start as a dictionary: the source embedding that attention reads reaches the projection.

        That suits embeddings in which a word lies near its translations.
        """
        # A user's encoder starts as its own `initialise` says.
        for module in (self.decoder if self.settings.custom_encoder else self).modules():
            if isinstance(module, BiGru | ConditionalDecoder):
                module.start_as_identity()

    def weights(self) -> dict[str, Tensor]:
        """A copy on the CPU of all that is learnt. A tied weight appears under its first name."""
        return {name: value.detach().to("cpu", copy=True) for name, value in self.learnt().items()}

    def set_weights(self, weights: Mapping[str, Tensor]) -> None:
        learnt = self.learnt()
        if {name: value.shape for name, value in learnt.items()} != {
            name: weight.shape for name, weight in weights.items()
        }:
            raise ValueError("its weights do not fit the settings and vocabularies beside it")
        for name, value in learnt.items():
            value.data.copy_(weights[name])

    def learnt(self) -> dict[str, Tensor]:
        """The parameters, and the buffers that a user's encoder may keep."""
        return {**dict(self.named_parameters()), **dict(self.named_buffers())}

    def encode(self, source: Source) -> tuple[Encoded, Memory | None, Any]:
        """Encode a batch, and give the decoder's memory and start state."""
        encoded: Encoded = self.encoder(self.embed(self.source_embedding, source.ids), source)
        if self.annotation_norm is not None:
            annotations = self.annotation_norm(upcast(encoded.annotations))
            encoded = encoded._replace(annotations=annotations)
        if self.bridge is not None:
            encoded = encoded._replace(start=self.bridge(encoded))
        elif not self.settings.passes_state:
            encoded = encoded._replace(start=None)
        return encoded, *self.decoder.begin(encoded)

    def forward(self, batch: Batch) -> Decoded:
        """Teacher forcing: predict each label of the batch from the labels before it."""
        _, memory, start = self.encode(batch.source)
        prepared = self.token_table(self._prepare, batch.target[:-1])
        return self._normalized(self.decoder(prepared, memory, start))

    def step(
        self, tokens: Tensor, memory: Memory | None, state: Any
    ) -> tuple[Tensor, Tensor | None, Any]:
        """After `tokens` (rows,): the logits (rows, vocabulary), attention and the next state."""
        return replayed(Network._step, self, tokens, memory, self.decoder.advance(state))

    def _step(
        self, tokens: Tensor, memory: Memory | None, state: Any
    ) -> tuple[Tensor, Tensor | None, Any]:
        decoded, state = self.decoder.step(self.token_table(self._prepare, tokens), memory, state)
        features, attention = self._normalized(decoded)
        return upcast(self.projection(features)), attention, state

    def embed(self, embedding: Embedding, ids: Tensor) -> Tensor:
        """(...) to (..., num_units), for either of the two embeddings."""
        embedded: Tensor = embedding(ids)
        if self.settings.layer_norm:
            embedded = embedded * self.settings.num_units**0.5
        if self.training and self.settings.word_dropout:
            dropout = Dropout(self.settings.word_dropout)
            embedded = dropout.apply(embedded, dropout.draw((*ids.shape, 1), ids.device))
        return embedded

    def _prepare(self, tokens: Tensor) -> Tensor:
        return self.decoder.prepare(self.embed(self.target_embedding, tokens))

    def _normalized(self, decoded: Decoded) -> Decoded:
        if self.feature_norm is None:
            return decoded
        features = self.feature_norm(upcast(decoded.features))
        if not isinstance(self.decoder, TransformerDecoder):
            features = Dropout(self.settings.dropout)(features, self.training)
        return Decoded(features, decoded.attention)


def tree_kind_of(settings: Settings, custom: type[CustomEncoder] | None) -> TreeKind | None:
    encoder: type[Encoder] = custom or _built_in_encoder(settings)
    if encoder.reads not in (None, *get_args(TreeKind)):
        kinds = "dependency, constituency or None"
        raise RattanError(f"{encoder.__name__}.reads cannot be {encoder.reads!r}: choose {kinds}")
    return encoder.reads


def _built_in_encoder(settings: Settings) -> Any:
    return ParentScaledEncoder if settings.parent_scaled_heads else _ENCODERS[settings.encoder_type]


class _MappedEmbedding(Embedding):
    """Of another size than the model's width, as pretrained vectors often are."""

    def __init__(self, entries: int, size: int, width: int) -> None:
        super().__init__(entries, size)
        self.map = Linear(size, width, bias=False)

    def forward(self, ids: Tensor) -> Tensor:
        return upcast(self.map(super().forward(ids)))


def _embedding(entries: int, size: int | None, width: int) -> Embedding:
    return (
        _MappedEmbedding(entries, size, width)
        if size and size != width
        else Embedding(entries, width)
    )


def _build_decoder(annotation_width: int, settings: Settings) -> Decoder:
    if settings.attention_architecture == "transformer":
        return TransformerDecoder(annotation_width, settings)
    if settings.attention == "none":
        return PlainDecoder(settings)
    attention = build_attention(annotation_width, settings)
    decoder: Decoder = _DECODERS[settings.attention_architecture](attention, settings)
    return decoder
