"""The keys and values of the tokens that a Transformer's search has written so far.

Copying them at each step, to follow the beam's reordering, would take longer than the model does.
So a sentence keeps those of all its hypotheses where they were written, and each hypothesis has a
mask that opens only its own ancestors.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from rattan.runtime.attending import Entries
from rattan.runtime.nested import Shrinking

_STEPS_OF_ROOM = 24


class Past(NamedTuple):
    layers: tuple[Entries, ...]
    """With room to spare: they are filled as far as `ancestry` is long"""
    ancestry: Tensor
    """(rows, entries): 0 at a hypothesis's own entries, and far below any score at the others'"""
    steps: int

    @classmethod
    def empty(cls, source: tuple[Entries, ...]) -> Self:
        """For layers with these entries of the source."""
        layers = tuple(Entries(keys[..., :0], values[..., :0]) for keys, values in source)
        return cls(layers, source[0].keys.new_empty(len(source[0].keys), 0), 0)

    def stepped(self) -> Self:
        """With one more entry from each hypothesis, which only it will see."""
        sentences, *_, room = self.layers[0].keys.shape
        rows, filled = self.ancestry.shape
        beam, layers = rows // sentences, self.layers
        if filled + beam > room:
            room = filled + max(_STEPS_OF_ROOM * beam if filled else 1, filled // 2)
            layers = tuple(layer.with_room(room, filled) for layer in layers)
        own = self.ancestry.new_full(
            (sentences, beam, beam), torch.finfo(self.ancestry.dtype).min / 2
        )
        own.diagonal(dim1=1, dim2=2).zero_()
        ancestry = torch.cat([self.ancestry, own.view(rows, beam)], dim=1)
        return type(self)(layers, ancestry, self.steps + 1)

    def reordered(self, rows: Tensor, shrinking: Shrinking | None) -> Self:
        layers = shrinking.apply(self.layers) if shrinking else self.layers
        return type(self)(layers, self.ancestry.index_select(0, rows), self.steps)
