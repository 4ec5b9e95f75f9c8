"""Tensors nested in tuples, the form of all batches and states."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self, TypeVar, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Nested = TypeVar("Nested")


class Wrapper:
    """An object around one tensor, which `map_tensors` sees through."""

    rows: Tensor

    def with_rows(self, rows: Tensor) -> Self:
        raise NotImplementedError


def map_tensors(function: Callable[..., Any], nested: Nested, *alike: Any) -> Nested:
    """Apply `function` to each tensor, and to its peers in `alike`. Other leaves stay."""
    if isinstance(nested, Tensor):
        return cast(Nested, function(nested, *alike))
    if isinstance(nested, tuple):
        parts = [map_tensors(function, *peers) for peers in zip(nested, *alike, strict=True)]
        return cast(Nested, getattr(nested, "_make", tuple)(parts))
    if isinstance(nested, Wrapper):
        return nested.with_rows(function(nested.rows, *(peer.rows for peer in alike)))
    return nested


def leaves(nested: Any) -> Iterator[Any]:
    if isinstance(nested, tuple):
        for part in nested:
            yield from leaves(part)
    elif nested is not None:
        yield nested


def flat_leaves(nested: Any) -> list[Any]:
    """As `leaves`, with the tensor in place of each wrapper. Search calls it at every step."""
    found = []
    for part in nested if isinstance(nested, tuple) else [nested]:
        if isinstance(part, tuple):
            found += flat_leaves(part)
        elif part is not None:
            found.append(part.rows if isinstance(part, Wrapper) else part)
    return found


def with_leaves(nested: Any, flat: Iterator[Any]) -> Any:
    """The way back from `flat_leaves`."""
    if isinstance(nested, tuple):
        return getattr(nested, "_make", tuple)([with_leaves(part, flat) for part in nested])
    if isinstance(nested, Wrapper):
        return nested.with_rows(next(flat))
    return None if nested is None else next(flat)


def tensors_in(nested: Any) -> list[Tensor]:
    """In the order in which `map_tensors` visits them."""
    return [part for part in flat_leaves(nested) if isinstance(part, Tensor)]


class BatchCompaction(NamedTuple):
    """Drops sentences from a batch without copying the rest: the last ones fill their places."""

    size: int
    holes: Tensor
    movers: Tensor

    @classmethod
    def keeping(
        cls, places: NDArray[np.int64], size: int, device: torch.device
    ) -> tuple[Self, NDArray[np.int64]]:
        """Brings `places` below `size`. Gives the old place of each sentence that is then held."""
        kept, movers = np.arange(size), places[places >= size]
        holes = np.setdiff1d(kept, places, assume_unique=True)[: len(movers)]
        kept[holes] = movers
        return cls(size, *(torch.from_numpy(one).to(device) for one in (holes, movers))), kept

    def apply(self, nested: Nested) -> Nested:
        """To tensors (batch, ...), which it overwrites."""

        def compacted(part: Tensor) -> Tensor:
            part.index_copy_(0, self.holes, part.index_select(0, self.movers))
            return part[: self.size]

        return map_tensors(compacted, nested)
