"""What every decoder takes and returns."""

from typing import Any, NamedTuple

from torch import Tensor, nn

from rattan.models.encoders.base import Encoded
from rattan.runtime.nested import Shrinking, map_tensors

Memory = tuple[Any, ...]
"""What a decoder keeps of a batch of sources: tensors (batch, ...), nested in tuples."""


class Decoded(NamedTuple):
    features: Tensor
    """(time, rows, num_units), from which the projection gives logits"""
    state: Any
    attention: Tensor | None
    """(time, rows, positions), without gradient"""


class Decoder(nn.Module):
    """Training runs a decoder over whole sentences, and search over one token at a time.

    A state is any nesting of tuples of tensors, which are (rows, ...) unless `reorder` knows
    better. The memory has one entry a sentence, however many rows that sentence has in a beam.
    """

    prepared_width: int | None = None
    """Of what `prepare` gives, if it does anything."""

    def begin(self, encoded: Encoded) -> tuple[Memory | None, Any]:
        """The memory, and the state before the first token."""
        raise NotImplementedError

    def prepare(self, embedded: Tensor) -> Tensor:
        """The work on each token (time, rows, num_units) that depends on nothing else."""
        return embedded

    def forward(self, prepared: Tensor, memory: Any, state: Any, /) -> Decoded:
        """Read on from `state`. prepared: (time, rows, ...), each step's previous token."""
        raise NotImplementedError

    def reorder(self, state: Any, rows: Tensor, shrinking: Shrinking | None) -> Any:
        """The state of these `rows` (new_rows,), of the sentences that `shrinking` leaves."""
        return map_tensors(lambda part: part.index_select(0, rows), state)
