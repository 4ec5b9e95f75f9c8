"""What every encoder takes and returns."""

from typing import ClassVar, NamedTuple

from torch import Tensor, nn

from rattan.data.batches import Source
from rattan.data.codec import TreeKind
from rattan.models.recurrent.cells import CellState


class Encoded(NamedTuple):
    annotations: Tensor
    """(batch, positions, width). Positions need not be tokens: they may be a tree's nodes."""
    mask: Tensor
    """(batch, positions), True where the decoder may attend"""
    start: tuple[CellState, ...] | None = None
    """A state for each decoder layer, if the encoder has them to give"""


class Encoder(nn.Module):
    reads: ClassVar[TreeKind | None] = None
    """The trees that `source` must bring."""
    capturable: ClassVar[bool] = True
    """It reads no value back to the host, so a CUDA graph can hold it."""

    def __init__(self, width: int) -> None:
        """`width` is that of the annotations."""
        super().__init__()
        self.width = width

    def forward(self, embedded: Tensor, source: Source) -> Encoded:
        """embedded: (source_len, batch, num_units)"""
        raise NotImplementedError


def masked_mean(annotations: Tensor, mask: Tensor) -> Tensor:
    """(batch, positions, width) and (batch, positions) to (batch, width); 0 for an empty row."""
    weights = mask.to(annotations.dtype)
    weights = weights / weights.sum(dim=1, keepdim=True).clamp(min=1)
    weighted = weights[..., None] * annotations
    # `sum` adds in an order that depends on the padding, which a translation must not.
    return weighted.sum(dim=1) if weighted.requires_grad else weighted.cumsum(dim=1)[:, -1]
