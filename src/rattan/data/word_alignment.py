"""Word alignment by IBM Model 1 with a prior on the diagonal (Dyer et al., 2013), in NumPy."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from rattan.syntax.schedules import Integers

_ITERATIONS = 4
_TENSION = 3.0
_NULL_PROBABILITY = 0.08
_MIN_POSTERIOR, _MIN_COUNT = 0.5, 0.02

Words = Sequence[Sequence[str]]
Numbered = tuple[Integers, Integers]
"""The ids of sentences, end to end, and their lengths"""


class Links(NamedTuple):
    """For each word of one pair, the place of its likeliest partner, or -1 if that is in doubt."""

    of_source: list[int]
    of_target: list[int]


class _Cells(NamedTuple):
    """One for each source word and each target word of the same pair. Fields are (cells,)."""

    source: Integers
    target: Integers
    """The two words' places in all the text of their sides"""
    prior: np.ndarray
    entry: Integers
    """In the table of translation probabilities"""
    source_ids: Integers
    target_ids: Integers
    """These two are (entries,), in order"""

    @classmethod
    def of(cls, sources: Numbered, targets: Numbered) -> Self:
        (source_ids, widths), (target_ids, heights) = sources, targets
        sizes = widths * heights
        pair = np.arange(len(sizes)).repeat(sizes)
        row, column = np.divmod(np.arange(len(pair)) - _starts(sizes)[pair], widths[pair])
        source, target = _starts(widths)[pair] + column, _starts(heights)[pair] + row
        distance = np.abs((column + 0.5) / widths[pair] - (row + 0.5) / heights[pair])
        keys, entry = np.unique(source_ids[source] << 32 | target_ids[target], return_inverse=True)
        return cls(source, target, np.exp(-_TENSION * distance), entry, *np.divmod(keys, 1 << 32))

    def swapped(self) -> Self:
        return self._replace(
            source=self.target,
            target=self.source,
            source_ids=self.target_ids,
            target_ids=self.source_ids,
        )

    def posteriors(self, targets: Integers) -> np.ndarray:
        """That a cell's source word explains its target word, by expectation maximization.

        targets: the ids of all the target text
        """
        token, entry, given = self.target, self.entry, self.source_ids
        prior = self.prior / np.bincount(token, self.prior)[token] * (1 - _NULL_PROBABILITY)
        from_null = _NULL_PROBABILITY * (np.bincount(targets) / len(targets))[targets]
        table = np.ones(len(given))
        for _ in range(_ITERATIONS):
            posterior: np.ndarray = table[entry] * prior
            posterior /= (np.bincount(token, posterior) + from_null)[token]
            counts = np.bincount(entry, posterior)
            # A rare word would otherwise explain all the words beside it.
            table = counts / (np.bincount(given, counts)[given] + 2)
        return posterior


def align(sources: Words, targets: Words) -> list[Links]:
    """No sentence may be empty. Memory grows with the sum of the products of their lengths."""
    ours, theirs = _numbered(sources), _numbered(targets)
    cells = _Cells.of(ours, theirs)
    sides = _partners(cells.swapped(), theirs, ours), _partners(cells, ours, theirs)
    return [Links(one.tolist(), other.tolist()) for one, other in zip(*sides, strict=True)]


def translation_counts(
    sources: Numbered, targets: Numbered
) -> tuple[Integers, Integers, np.ndarray]:
    """Source ids, target ids and how often each pair is expected to be aligned, in order."""
    cells = _Cells.of(sources, targets)
    counts = np.bincount(cells.entry, cells.posteriors(targets[0]))
    (likely,) = (counts > _MIN_COUNT).nonzero()
    return cells.source_ids[likely], cells.target_ids[likely], counts[likely]


def _partners(cells: _Cells, sources: Numbered, targets: Numbered) -> list[Integers]:
    """For each target sentence, the place of each word's partner, or -1."""
    (_, widths), (ids, heights) = sources, targets
    is_sure = cells.posteriors(ids) > _MIN_POSTERIOR
    places = np.arange(widths.sum()) - _starts(widths).repeat(widths)
    partners = np.full(len(ids), -1)
    partners[cells.target[is_sure]] = places[cells.source[is_sure]]
    return np.split(partners, heights.cumsum()[:-1])


def _numbered(sentences: Words) -> Numbered:
    ids: dict[str, int] = {}
    tokens = [ids.setdefault(word.lower(), len(ids)) for word in chain.from_iterable(sentences)]
    return np.array(tokens), np.array([len(sentence) for sentence in sentences])


def _starts(lengths: Integers) -> Integers:
    starts: Integers = lengths.cumsum() - lengths
    return starts
