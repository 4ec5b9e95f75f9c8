"""Finding the few best continuations among many thousands."""

from torch import Tensor

BLOCK = 64
"""A vocabulary that is padded to a multiple of this is searched fastest."""

_WORTH_TWO_PASSES = 20_000


def largest(scores: Tensor, offsets: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The largest of `scores` plus their row's offset, in each group of adjacent rows.

    scores: (groups * rows, entries)
    offsets: (groups, rows)
    Returns the sums and their places, row * entries + entry, both (groups, count) and unsorted.
    """
    (groups, rows), entries = offsets.shape, scores.shape[1]
    blocks = entries // BLOCK
    is_worth_it = scores.is_cpu and scores.numel() > _WORTH_TWO_PASSES and 2 * count < rows * blocks
    if entries % BLOCK or not is_worth_it:
        sums = (scores.view(groups, rows, entries) + offsets[..., None]).view(groups, -1)
        return tuple(sums.topk(min(count, rows * entries), sorted=False))  # type: ignore[return-value]
    # A CPU finds a maximum twenty times as fast as it sorts, and the best lie in the best blocks.
    by_block = scores.view(groups, rows * blocks, BLOCK)
    peaks = by_block.amax(dim=2).view(groups, rows, blocks).add_(offsets[..., None])
    best_blocks = peaks.view(groups, -1).topk(count, sorted=False).indices
    sums = by_block.gather(1, best_blocks[..., None].expand(-1, -1, BLOCK))
    sums += offsets.gather(1, best_blocks // blocks)[..., None]
    best, places = sums.view(groups, -1).topk(count, sorted=False)
    return best, best_blocks.gather(1, places // BLOCK) * BLOCK + places % BLOCK
