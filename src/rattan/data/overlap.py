"""Finding the sentences of a dev or test set that are in the training data too."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from rattan.data.encoded import Sentences

_SENTENCES_AT_ONCE = 100_000


def count_shared(held_out: Sentences, training: Sentences) -> int:
    """By a 64-bit hash of their tokens. Neither may have an empty sentence."""
    if not len(held_out):
        return 0
    theirs = np.concatenate(list(_hashes(held_out)))
    is_shared = np.zeros(len(theirs), bool)
    for part in _hashes(training):
        is_shared |= np.isin(theirs, part[np.isin(part, theirs)])
    return int(is_shared.sum())


def _hashes(sentences: Sentences) -> Iterator[NDArray[np.uint64]]:
    factors = (
        np.random.default_rng(0).integers(1 << 63, size=sentences.lengths.max()).view(np.uint64)
    )
    done = 0
    for first in range(0, len(sentences), _SENTENCES_AT_ONCE):
        lengths = sentences.lengths[first : first + _SENTENCES_AT_ONCE]
        starts, total = lengths.cumsum() - lengths, int(lengths.sum())
        positions = np.arange(total) - starts.repeat(lengths)
        terms = (sentences.ids[done : done + total] + 1).astype(np.uint64) * factors[positions]
        yield np.add.reduceat(terms, starts)
        done += total
