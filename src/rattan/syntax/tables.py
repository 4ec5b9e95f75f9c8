"""A tree over words as a table over tokens, a row each, from which batches are scheduled."""

from collections.abc import Sequence
from enum import IntEnum
from itertools import accumulate

from rattan.syntax.tree import Merges, dependents_of, postorder, preorder

Row = tuple[int, ...]


class DependencyColumn(IntEnum):
    """Heads, siblings and orders count tokens from 1, so that 0 can mean none."""

    ID = 0
    HEAD = 1
    SIBLING = 2
    """The token before this one in its head's chain on this side, which starts nearest the head."""
    LEVEL = 3
    """One more than the level of its head or its sibling, whichever is later."""
    PREORDER = 4
    """The token visited at this position."""
    POSTORDER = 5
    LABEL = 6
    TAG = 7


class BinaryColumn(IntEnum):
    """Row j also holds inner node j, numbered as in `Merges`. The last row has none: height 0."""

    ID = 0
    LEFT = 1
    RIGHT = 2
    HEIGHT = 3


def dependency_rows(
    pieces: Sequence[Sequence[int]],
    heads: Sequence[int],
    labels: Sequence[int],
    tags: Sequence[int],
    piece_label: int,
) -> list[Row]:
    """`pieces` are each word's ids. Its first stands for it, and the rest depend on that."""
    first_tokens = [0, *accumulate((len(ids) for ids in pieces[:-1]), initial=1)]
    tokens = [
        (id_, first_tokens[word], piece_label, tag)
        if index
        else (id_, first_tokens[head], label, tag)
        for word, (ids, head, label, tag) in enumerate(
            zip(pieces, heads, labels, tags, strict=True), 1
        )
        for index, id_ in enumerate(ids)
    ]
    ids, token_heads, token_labels, token_tags = zip(*tokens, strict=True)
    dependents = dependents_of(token_heads)
    top_down = preorder(dependents)
    siblings, levels = [0] * len(dependents), [0] * len(dependents)
    for head in (0, *top_down):
        left = [token for token in dependents[head] if token < head]
        for chain in (left[::-1], dependents[head][len(left) :]):
            sibling = 0
            for token in chain:
                siblings[token], levels[token] = sibling, 1 + levels[sibling or head]
                sibling = token
    orders = top_down, postorder(dependents)
    columns = ids, token_heads, siblings[1:], levels[1:], *orders, token_labels, token_tags
    return list(zip(*columns, strict=True))


def binary_rows(pieces: Sequence[Sequence[int]], merges: Merges) -> list[Row]:
    """`pieces` are each word's ids, which become a left-branching subtree."""
    ids = [id_ for word in pieces for id_ in word]
    heights = [0] * len(ids)
    inner: list[Row] = []

    def join(left: int, right: int) -> int:
        heights.append(1 + max(heights[left], heights[right]))
        inner.append((left, right, heights[-1]))
        return len(heights) - 1

    nodes, start = [], 0
    for word in pieces:
        node = start
        for token in range(start + 1, start + len(word)):
            node = join(node, token)
        nodes.append(node)
        start += len(word)
    for left, right in merges:
        nodes.append(join(nodes[left], nodes[right]))
    return [(id_, *node) for id_, node in zip(ids, [*inner, (0, 0, 0)], strict=True)]
