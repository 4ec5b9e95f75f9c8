"""Finding the few best continuations among many thousands."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rattan.runtime.jit import topk as kernel
from rattan.runtime.jit.compiler import can_compile
from rattan.runtime.jit.ir import lanes_for
from rattan.runtime.jit.program import Program
from rattan.runtime.jit.tracing import Symbol
from rattan.syntax.schedules import Integers

BLOCK = 64
"""A vocabulary that is padded to a multiple of this is searched fastest."""


class Adjustments(NamedTuple):
    """What is added to some tokens' log-probabilities. Both are (groups, rows or 1, any)."""

    tokens: Tensor
    amounts: Tensor

    def added_to(self, scores: Tensor) -> Tensor:
        """(groups * rows, entries), in place."""
        by_group = scores.view(len(self.tokens), -1, scores.shape[1])
        tokens, amounts = (part.to(scores.device).expand(*by_group.shape[:2], -1) for part in self)
        by_group.scatter_add_(2, tokens, amounts.to(scores.dtype))
        return scores


def topk(
    logits: Tensor, offsets: NDArray[Any], count: int, adjustments: Adjustments, *, normalizes: bool
) -> tuple[NDArray[Any], Integers]:
    """The largest log-probabilities plus their row's offset, in each group of adjacent rows.

    logits: (groups * rows, entries), which may be overwritten
    offsets: (groups, rows)
    normalizes: False takes the logits for log-probabilities, which spares the softmax
    Returns the sums and their places, row * entries + entry, both (groups, count) and unsorted.
    """
    groups, entries = len(offsets), logits.shape[1]
    if logits.is_cpu and logits.dtype == torch.float32 and can_compile():
        sums, places = np.empty((groups, count), np.float32), np.empty((groups, count), np.int64)
        arrays = map(torch.from_numpy, (sums, places, offsets.astype(np.float32)))
        _program(lanes_for(entries, BLOCK), normalizes)([*arrays, logits, *adjustments])
        return sums, places
    on_device = torch.from_numpy(offsets).to(logits.dtype).to(logits.device)
    values, indices = topk_on_device(logits, on_device, count, adjustments, normalizes=normalizes)
    return values.numpy(force=True), indices.numpy(force=True)


def topk_on_device(
    logits: Tensor, offsets: Tensor, count: int, adjustments: Adjustments, *, normalizes: bool
) -> tuple[Tensor, Tensor]:
    """As `topk`, but it reads nothing back to the host."""
    scores = adjustments.added_to(logits.log_softmax(dim=-1) if normalizes else logits)
    totals = scores.view(*offsets.shape, -1).add_(offsets.to(scores.dtype)[..., None]).flatten(1)
    return totals.topk(min(count, totals.shape[1]), sorted=False)


@cache
def _program(lanes: int, normalizes: bool) -> Program:
    def traced(*arrays: Symbol) -> None:
        arrays[0].trace.call(kernel.topk, *arrays, lanes=lanes, normalizes=normalizes)

    floats = torch.empty(1, 1)
    return Program(
        traced, (floats, floats.long(), floats, floats, floats[None].long(), floats[None])
    )
