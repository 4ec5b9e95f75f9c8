"""What every decoder takes and returns."""

from typing import Any, NamedTuple, Protocol, Self

from torch import Tensor, nn

from rattan.models.encoders.base import Encoded


class Memory(Protocol):
    """What a decoder keeps of a batch of sources."""

    def select(self, sentences: Tensor) -> Self: ...


class Decoded(NamedTuple):
    features: Tensor
    """(time, rows, num_units), from which the projection gives logits"""
    state: Any
    attention: Tensor | None
    """(time, rows, positions), without gradient"""


class Decoder(nn.Module):
    """Training runs a decoder over whole sentences, and search over one token at a time.

    A state is any nesting of tuples of tensors (rows, ...), which search reorders by row. The
    memory has one entry a sentence, however many rows that sentence has in a beam.
    """

    def begin(self, encoded: Encoded) -> tuple[Memory | None, Any]:
        """The memory, and the state before the first token."""
        raise NotImplementedError

    def forward(self, embedded: Tensor, memory: Any, state: Any) -> Decoded:
        """Read on from `state`. embedded: (time, rows, num_units), each step's previous token."""
        raise NotImplementedError
