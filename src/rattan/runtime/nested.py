"""Tensors nested in tuples, the form of all batches and states."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

from torch import Tensor

Nested = TypeVar("Nested")


def map_tensors(function: Callable[..., Any], nested: Nested, *alike: Any) -> Nested:
    """Apply `function` to each tensor, and to its peers in `alike`. Other leaves stay."""
    if isinstance(nested, Tensor):
        return cast(Nested, function(nested, *alike))
    if not isinstance(nested, tuple):
        return nested
    parts = [map_tensors(function, *peers) for peers in zip(nested, *alike, strict=True)]
    return cast(Nested, getattr(nested, "_make", tuple)(parts))


def leaves(nested: Any) -> Iterator[Any]:
    if isinstance(nested, tuple):
        for part in nested:
            yield from leaves(part)
    elif nested is not None:
        yield nested
