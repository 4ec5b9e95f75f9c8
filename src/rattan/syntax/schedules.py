"""Planning a batch of trees: which nodes are computed together, and where each finds its inputs.

All states of a batch lie in one buffer: first those known at the start, then the nodes in the
order of their steps. A place in that order is a slot. Spare slots read row 0, and are never read.
Tables are (columns, source_len, batch), and token t of sentence b is numbered t * batch + b.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rattan.syntax.tables import BinaryColumn, DependencyColumn

Integers = NDArray[np.int64]
Array = Any
"""A NumPy array here, and a tensor once the batch is made."""

# oneDNN builds a kernel for each number of rows, so a step's is rounded up to a multiple.
_ROW_MULTIPLE = 8
_STEP_MULTIPLE = 4


class Schedule(NamedTuple):
    reads: Array
    """(slots, inputs): the rows of the buffer from which each slot is computed"""
    widths: list[int]
    """The slots in each step"""
    results: Array
    """(batch, positions): the row of the buffer that holds each position's state"""


class Dependencies(NamedTuple):
    """Each array is (source_len, batch), and 0 at padding."""

    heads: Array
    """Counted from 1, with 0 for the root"""
    labels: Array
    tags: Array
    preorder: Array
    """The token visited at each position, from 0; padding stays where it is"""
    postorder: Array
    schedule: Schedule | None
    """Reads [head, sibling]. The buffer starts with each root's head, then the two chain starts."""
    tokens: Array
    """(slots,): the token that each slot computes"""


class Constituents(NamedTuple):
    """Positions are the leaves, padded to source_len, and then the inner nodes."""

    upward: Schedule
    """Reads [left child, right child]. The buffer starts with the leaves."""
    downward: Schedule
    """The same slots in reverse, after the roots. Each reads its node and gives both children."""
    roots: Array
    """(batch,): their rows in the upward buffer"""
    heights: Array
    """(batch, positions): 0 at a leaf"""
    is_node: Array
    """(batch, positions)"""


def plan_dependencies(
    table: Integers, is_real: NDArray[np.bool_], *, scheduled: bool, fixed_width: bool
) -> Dependencies:
    length, batch = is_real.shape
    positions = np.arange(length)[:, None]
    preorder, postorder = (
        np.where(is_real, table[column] - 1, positions)
        for column in (DependencyColumn.PREORDER, DependencyColumn.POSTORDER)
    )
    heads, labels, tags = table[
        [DependencyColumn.HEAD, DependencyColumn.LABEL, DependencyColumn.TAG]
    ]
    plain = Dependencies(heads, labels, tags, preorder, postorder, None, None)
    if not scheduled:
        return plain

    token, sentence = is_real.nonzero()
    head, sibling, level = (
        table[column][is_real]
        for column in (DependencyColumn.HEAD, DependencyColumn.SIBLING, DependencyColumn.LEVEL)
    )
    slots, widths = _pack(level, _step_width(length, batch) if fixed_width else None)
    rows = np.zeros((batch, length), np.int64)
    rows[sentence, token] = batch + 2 + slots
    reads, tokens = np.zeros((sum(widths), 2), np.int64), np.zeros(sum(widths), np.int64)
    reads[slots, 0] = np.where(head > 0, rows[sentence, head - 1], sentence)
    reads[slots, 1] = np.where(sibling > 0, rows[sentence, sibling - 1], batch + (token >= head))
    tokens[slots] = token * batch + sentence
    return plain._replace(schedule=Schedule(reads, widths, rows), tokens=tokens)


def plan_constituents(
    table: Integers, is_real: NDArray[np.bool_], *, fixed_width: bool
) -> Constituents:
    length, batch = is_real.shape
    lengths, everyone = is_real.sum(axis=0), np.arange(batch)
    is_inner = table[BinaryColumn.HEIGHT] > 0
    inner, sentence = is_inner.nonzero()
    slots, widths = _pack(
        table[BinaryColumn.HEIGHT][is_inner], _step_width(length, batch) if fixed_width else None
    )
    children = table[[BinaryColumn.LEFT, BinaryColumn.RIGHT]][:, is_inner]
    children += (children >= lengths[sentence]) * (length - lengths[sentence])
    root_positions = np.where(lengths > 1, length + lengths - 2, 0)

    up_rows = np.zeros((batch, 2 * length - 1), np.int64)
    up_rows[:, :length] = np.arange(length * batch).reshape(length, batch).T
    up_rows[sentence, length + inner] = length * batch + slots
    up_reads = np.zeros((sum(widths), 2), np.int64)
    up_reads[slots] = up_rows[sentence, children].T

    # A parent is higher than its children, so the upward steps in reverse are a way down.
    down_slots = sum(widths) - 1 - slots
    down_rows = np.zeros_like(up_rows)
    down_rows[everyone, root_positions] = everyone
    down_rows[sentence, children] = batch + 2 * down_slots + np.arange(2)[:, None]
    down_reads = np.zeros((sum(widths), 1), np.int64)
    down_reads[down_slots, 0] = down_rows[sentence, length + inner]

    heights = np.concatenate([np.zeros_like(table[0]), table[BinaryColumn.HEIGHT, :-1]])
    return Constituents(
        upward=Schedule(up_reads, widths, up_rows),
        downward=Schedule(down_reads, widths[::-1], down_rows),
        roots=up_rows[everyone, root_positions],
        heights=heights.T,
        is_node=np.concatenate([is_real, is_inner[:-1]]).T,
    )


def _pack(levels: Integers, width: int | None) -> tuple[Integers, list[int]]:
    """A slot for each node, and the steps: one a level or, given `width`, as many as it takes."""
    counts = np.bincount(levels, minlength=2)[1:]
    multiple = width or _ROW_MULTIPLE
    spans = -(-counts.clip(min=1) // multiple) * multiple
    spare = spans - counts
    order = np.argsort(levels, kind="stable")
    slots = np.empty_like(levels)
    slots[order] = np.arange(len(levels)) + (spare.cumsum() - spare)[levels[order] - 1]
    if width is None:
        return slots, spans.tolist()
    return slots, [width] * (-(-int(spans.sum()) // (width * _STEP_MULTIPLE)) * _STEP_MULTIPLE)


def _step_width(length: int, batch: int) -> int:
    """Wide enough that few levels need a second step; on a GPU, steps cost more than rows."""
    return batch * max(2, length // 8)
