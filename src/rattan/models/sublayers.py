"""The parts of a pre-norm Transformer layer. Each is added to a stream (time, rows, width).

They have no biases, and their norms no gains, which the next matrix can learn just as well.
"""

import torch
from torch import Tensor, nn

from rattan.runtime.attending import attend, attention_weights
from rattan.runtime.dropout import Dropout
from rattan.runtime.linear import Linear
from rattan.settings.schema import ModelSettings

_LONGEST_WAVE = 10_000


def with_positions(embedded: Tensor, first: int = 0) -> Tensor:
    """Add sines, then cosines, of each position to (time, rows, width)."""
    length, _, width = embedded.shape
    shares = torch.linspace(0, 1, width // 2, dtype=embedded.dtype, device=embedded.device)
    rates = _LONGEST_WAVE**-shares
    angles = torch.arange(first, first + length, device=embedded.device)[:, None, None] * rates
    return embedded + torch.cat([angles.sin(), angles.cos()], dim=-1)


def padding_scores(mask: Tensor, dtype: torch.dtype) -> Tensor:
    """From a mask (batch, positions) to what is added to scores: (batch, 1, 1, positions)."""
    # Finite, because -inf would turn a row that is all padding into NaN.
    scores = torch.zeros(mask.shape, dtype=dtype, device=mask.device)
    return scores.masked_fill(~mask, torch.finfo(dtype).min / 2)[:, None, None]


def draw_masks(dropout: Dropout, count: int, like: Tensor, training: bool) -> list[Tensor | None]:
    """Drawn ahead, so that a layer is a pure function that can be compiled."""
    is_due = training and dropout.rate
    return [dropout.draw(like.shape, like.device) if is_due else None for _ in range(count)]


class SelfAttention(nn.Module):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        width = settings.num_units
        self.heads = settings.num_heads
        self.norm = nn.LayerNorm(width, elementwise_affine=False)
        self.project = Linear(width, 3 * width, bias=False)
        self.combine = Linear(width, width, bias=False)

    def forward(
        self, stream: Tensor, padding: Tensor | None, past: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Without `padding` scores, each position reads only itself and those before it.

        past: (past_len, rows, 2 * width), the keys and values of earlier positions
        Returns what to add to the stream, and the keys and values with these positions'.
        """
        width = stream.shape[-1]
        queries, entries = self.project(self.norm(stream)).split([width, 2 * width], dim=-1)
        if past is not None:
            entries = torch.cat([past, entries])
        keys, values = (_by_head(part, self.heads) for part in entries.chunk(2, dim=-1))
        read = attend(_by_head(queries, self.heads), keys, values, padding)
        return self.combine(_joined(read)), entries.detach()


class SourceAttention(nn.Module):
    def __init__(self, annotation_width: int, settings: ModelSettings) -> None:
        super().__init__()
        width = settings.num_units
        self.heads = settings.num_heads
        self.norm = nn.LayerNorm(width, elementwise_affine=False)
        self.query = Linear(width, width, bias=False)
        self.entries = Linear(annotation_width, 2 * width, bias=False)
        self.combine = Linear(width, width, bias=False)

    def forward(
        self, stream: Tensor, entries: Tensor, padding: Tensor, *, with_weights: bool
    ) -> tuple[Tensor, Tensor | None]:
        """entries: (batch, positions, 2 * width), keys and values. A sentence owns adjacent rows.

        Returns what to add to the stream, and perhaps the heads' mean (time, rows, positions).
        """
        length, batch = len(stream), len(entries)
        # A sentence's hypotheses are so many more queries of its one source.
        queries = self.query(self.norm(stream)).unflatten(1, (batch, -1)).transpose(1, 2)
        queries = _by_head(queries.flatten(0, 1), self.heads)
        keys, values = (_by_head(part, self.heads) for part in entries.transpose(0, 1).chunk(2, -1))

        def by_row(result: Tensor) -> Tensor:
            return torch.unflatten(result, 0, (length, -1)).transpose(1, 2).flatten(1, 2)

        read = attend(queries, keys, values, padding)
        weights = None
        if with_weights:
            weights = by_row(attention_weights(queries, keys, padding).mean(dim=1).transpose(0, 1))
        return self.combine(by_row(_joined(read))), weights


class FeedForward(nn.Module):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(settings.num_units, elementwise_affine=False)
        self.widen = Linear(settings.num_units, settings.feedforward_size, bias=False)
        self.narrow = Linear(settings.feedforward_size, settings.num_units, bias=False)

    def forward(self, stream: Tensor) -> Tensor:
        change: Tensor = self.narrow(nn.functional.gelu(self.widen(self.norm(stream))))
        return change


def _by_head(sequence: Tensor, heads: int) -> Tensor:
    """(time, rows, width) to (rows, heads, time, width / heads)."""
    return torch.unflatten(sequence, -1, (heads, -1)).permute(1, 2, 0, 3)


def _joined(by_head: Tensor) -> Tensor:
    return by_head.permute(2, 0, 1, 3).flatten(2)
