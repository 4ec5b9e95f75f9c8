"""Attention: how one decoder step reads the source."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from rattan.errors import RattanError
from rattan.models.encoders.base import Encoded
from rattan.models.initialization import draw
from rattan.runtime.jit.tracing import Symbol
from rattan.runtime.kernels.activations import additive_scores
from rattan.runtime.kernels.attention import fused
from rattan.runtime.linear import Linear, MixedPrecisionModule, SentenceMatrices, StepLinear
from rattan.runtime.precision import upcast
from rattan.settings.schema import ModelSettings

# Finite, because -inf would turn a row that is all padding into NaN.
_PADDING_SCORE = -1e30


class Memory(NamedTuple):
    """What attention needs of a batch of sources, computed once before the loop."""

    keys: SentenceMatrices
    values: SentenceMatrices
    padding_scores: Tensor
    """(batch, source_len): 0, or far below any score at padding"""
    vector: Tensor | None = None
    """(width,), in training: a step's gradients can only reach its arguments and linear layers"""


class Attention(MixedPrecisionModule):
    def __init__(self, context_width: int) -> None:
        super().__init__()
        self.context_width = context_width

    def remember(self, encoded: Encoded) -> Memory:
        values = self.values(encoded.annotations)
        padding = upcast(torch.zeros_like(encoded.mask, dtype=values.dtype))
        values = values.to(self.dtype)
        return Memory(
            SentenceMatrices(self.keys(values), transposed=False),
            SentenceMatrices(values, transposed=True),
            padding.masked_fill(~encoded.mask, _PADDING_SCORE).contiguous(),
            self.score_vector() if self.training else None,
        )

    def forward(self, query: Tensor, memory: Memory) -> tuple[Tensor, Tensor]:
        """Summarise the source for each query (rows, width). A sentence owns adjacent rows.

        Returns contexts (rows, context_width) and weights (rows, source_len).
        """
        query = self.mapped_query(query)
        vector = self.score_vector() if memory.vector is None else memory.vector
        if isinstance(query, Symbol):
            read = memory.keys.rows, memory.values.rows, memory.padding_scores
            return fused(query, *read, heads=1, vector=vector, scale=1, with_weights=True)
        if vector is None:
            scores = upcast(memory.keys(query))
        else:
            queries = torch.unflatten(query, 0, (memory.keys.rows.shape[0], -1))
            scores = additive_scores(queries, memory.keys.rows, vector).flatten(0, 1)
        by_sentence = scores.unflatten(0, (memory.padding_scores.shape[0], -1))
        weights = (by_sentence + memory.padding_scores[:, None]).softmax(dim=-1).flatten(0, 1)
        return upcast(memory.values(weights)), weights

    def values(self, annotations: Tensor) -> Tensor:
        """(batch, source_len, annotation_width) to (batch, source_len, context_width)."""
        return annotations

    def keys(self, values: Tensor) -> Tensor:
        """The part of the score that does not depend on the query: (batch, source_len, width)."""
        raise NotImplementedError

    def mapped_query(self, query: Tensor) -> Tensor:
        return query

    def score_vector(self) -> Tensor | None:
        """A score is query · key or, with a vector (width,), vector · tanh(query + key)."""
        return None


class Dot(Attention):
    """q · m, where m is the sum of an annotation's directions if it has two."""

    def values(self, annotations: Tensor) -> Tensor:
        return torch.unflatten(annotations, -1, (-1, self.context_width)).sum(dim=-2)

    def keys(self, values: Tensor) -> Tensor:
        return values


class Luong(Attention):
    """q · Wk m, times a learnt number g if `scaled`."""

    def __init__(self, annotation_width: int, width: int, *, scaled: bool) -> None:
        super().__init__(annotation_width)
        self.key = Linear(annotation_width, width, bias=False)
        self.gain = nn.Parameter(torch.ones(())) if scaled else None

    def keys(self, values: Tensor) -> Tensor:
        keys: Tensor = self.key(values)
        return keys if self.gain is None else self.gain * keys


class Bahdanau(Attention):
    """v · tanh(Wk m + Wq q), with a bias inside if normed or dl4mt's. If normed, v has length g."""

    def __init__(self, annotation_width: int, settings: ModelSettings) -> None:
        super().__init__(annotation_width)
        self._settings = settings
        width, normed = settings.num_units, settings.attention == "normed_bahdanau"
        bias = normed or settings.attention_architecture == "conditional"
        self.key = Linear(annotation_width, width, bias=bias)
        self.query = StepLinear(width, width, bias=False)
        self.vector = nn.Parameter(torch.empty(1, width))
        self.gain = nn.Parameter(torch.tensor(width**-0.5)) if normed else None

    def initialise(self) -> None:
        draw(self.vector, self._settings)

    def keys(self, values: Tensor) -> Tensor:
        # Their gradient is summed over the steps, which half precision would do badly.
        return upcast(self.key(values))

    def mapped_query(self, query: Tensor) -> Tensor:
        return upcast(self.query(query))

    def score_vector(self) -> Tensor:
        v = self.vector[0]
        return v if self.gain is None else self.gain * v / v.norm()


def build_attention(annotation_width: int, settings: ModelSettings) -> Attention:
    kind, width = settings.attention, settings.num_units
    if kind == "dot":
        if annotation_width % width:
            raise RattanError(f"dot attention cannot read annotations {annotation_width} wide")
        return Dot(width)
    if kind in ("luong", "scaled_luong"):
        return Luong(annotation_width, width, scaled=kind == "scaled_luong")
    return Bahdanau(annotation_width, settings)
