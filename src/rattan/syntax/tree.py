"""A sentence with its syntax. Nothing in this package recurses, so depth is no limit."""

from collections.abc import Sequence
from dataclasses import dataclass

Merges = tuple[tuple[int, int], ...]
"""A binary tree over N words. Nodes 0 to N - 1 are the words; node N + j joins `merges[j]`."""


@dataclass(frozen=True, kw_only=True)
class Tree:
    """Has dependencies, constituents or both. One without words stands for a blank line."""

    text: str = ""
    words: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    heads: tuple[int, ...] | None = None
    """As in CoNLL-U: words count from 1, and 0 marks the one root."""
    labels: tuple[str, ...] = ()
    merges: Merges | None = None
    brackets: str | None = None
    """The constituents that `merges` binarises, in Penn notation."""
    origin: str = "a tree"
    """Where it was read, for error messages."""

    def __str__(self) -> str:
        return self.text

    def __bool__(self) -> bool:
        return bool(self.words)


Sentence = str | Tree


def dependents_of(heads: Sequence[int]) -> list[list[int]]:
    """For each word, and at 0 for the root's place, its dependents in sentence order."""
    dependents: list[list[int]] = [[] for _ in range(len(heads) + 1)]
    for word, head in enumerate(heads, start=1):
        dependents[head].append(word)
    return dependents


def preorder(dependents: Sequence[Sequence[int]]) -> list[int]:
    """Each word before its dependents. A word in a cycle is never reached."""
    order, waiting = [], list(dependents[0][::-1])
    while waiting:
        order.append(waiting.pop())
        waiting += dependents[order[-1]][::-1]
    return order


def postorder(dependents: Sequence[Sequence[int]]) -> list[int]:
    """Each word after its dependents."""
    return preorder([words[::-1] for words in dependents])[::-1]


def with_one_root(heads: Sequence[int]) -> tuple[int, ...]:
    """Attach any further roots to the first."""
    first = heads.index(0) + 1
    return tuple(head or first * (word != first) for word, head in enumerate(heads, start=1))
