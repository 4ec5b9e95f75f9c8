"""What every encoder takes and returns."""

from typing import NamedTuple

from torch import Tensor, nn

from rattan.data.batches import Source
from rattan.models.cells import CellState


class Encoded(NamedTuple):
    annotations: Tensor
    """(batch, positions, width). Positions need not be tokens: they may be a tree's nodes."""
    mask: Tensor
    """(batch, positions), True where the decoder may attend"""
    start: tuple[CellState, ...] | None = None
    """A state for each decoder layer, if the encoder has them to give"""


class Encoder(nn.Module):
    def __init__(self, width: int) -> None:
        """`width` is that of the annotations."""
        super().__init__()
        self.width = width

    def forward(self, embedded: Tensor, source: Source) -> Encoded:
        """embedded: (source_len, batch, num_units)"""
        raise NotImplementedError
