"""A corpus as token ids, written once and then memory-mapped."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from rattan.errors import RattanError
from rattan.files import atomic_write, write_atomically
from rattan.settings.schema import TextSettings
from rattan.text.corpus import Pair
from rattan.text.tokeniser import Tokeniser
from rattan.text.vocabulary import END, UNKNOWN

Integers = NDArray[np.int64]

_PAIRS_AT_ONCE = 10_000
_STORED = np.dtype("<i4")
_SUMMARY = "summary.json"


class Sentences:
    """One side of a corpus: all its ids end to end, and the length of each sentence."""

    def __init__(self, ids: NDArray[np.int32], lengths: Sequence[int] | NDArray[np.int32]) -> None:
        self.ids = ids
        self.lengths: Integers = np.asarray(lengths, dtype=np.int64)
        self._starts = self.lengths.cumsum() - self.lengths

    @classmethod
    def of(cls, sentences: Sequence[Sequence[int]]) -> Self:
        ids = np.fromiter(chain.from_iterable(sentences), _STORED)
        return cls(ids, [len(sentence) for sentence in sentences])

    def __len__(self) -> int:
        return len(self.lengths)

    def unknown_rate(self) -> float:
        return np.count_nonzero(self.ids == UNKNOWN) / len(self.ids)

    def padded(self, indices: Integers, length: int, rows: int) -> tuple[Integers, Integers]:
        """Ids (length, rows), filled out with end marks, and lengths (rows,), 0 in spare rows."""
        lengths, starts = np.zeros((2, rows), np.int64)
        lengths[: len(indices)] = self.lengths[indices]
        starts[: len(indices)] = self._starts[indices]
        positions = np.arange(length)[:, None]
        is_real = positions < lengths
        ids = np.full((length, rows), END, np.int64)
        ids[is_real] = self.ids[(starts + positions)[is_real]]
        return ids, lengths


@dataclass(frozen=True)
class EncodedCorpus:
    source: Sentences
    target: Sentences
    changes: dict[str, int]
    """How many pairs were dropped or truncated, by reason."""

    def __len__(self) -> int:
        return len(self.source)


def encode_corpus(
    pairs: Iterable[Pair],
    tokenisers: tuple[Tokeniser, Tokeniser],
    settings: TextSettings,
    cache: Path,
    key: str,
) -> EncodedCorpus:
    """Map the corpus in `cache`, first writing it there unless it was written under `key`."""
    try:
        return _open(cache, key)
    except (OSError, ValueError):
        _write(pairs, tokenisers, settings, cache, key)
        return _open(cache, key)


def _open(cache: Path, key: str) -> EncodedCorpus:
    summary = json.loads((cache / _SUMMARY).read_bytes())
    if summary["key"] != key:
        raise ValueError("the cache is of another corpus")
    lengths = np.fromfile(cache / "lengths", _STORED).reshape(summary["pairs"], 2).T
    source, target = (
        Sentences(np.memmap(cache / name, _STORED, "r", shape=int(side.sum())), side)
        for name, side in zip(("source", "target"), lengths, strict=True)
    )
    return EncodedCorpus(source, target, summary["changes"])


def _write(
    pairs: Iterable[Pair],
    tokenisers: tuple[Tokeniser, Tokeniser],
    settings: TextSettings,
    cache: Path,
    key: str,
) -> None:
    cache.mkdir(exist_ok=True)
    # The summary vouches for the other files, so it goes first and comes back last.
    (cache / _SUMMARY).unlink(missing_ok=True)
    changes: Counter[str] = Counter()
    kept_count = 0
    with (
        atomic_write(cache / "source") as source_file,
        atomic_write(cache / "target") as target_file,
        atomic_write(cache / "lengths") as length_file,
    ):
        remaining = iter(pairs)
        while chunk := list(islice(remaining, _PAIRS_AT_ONCE)):
            sources, targets = (
                tokeniser.encode(lines, tokenized=True)
                for tokeniser, lines in zip(tokenisers, zip(*chunk, strict=True), strict=True)
            )
            kept = list(_within_limits(sources, targets, settings, changes))
            source, target = (Sentences.of([pair[side] for pair in kept]) for side in (0, 1))
            source_file.write(source.ids.tobytes())
            target_file.write(target.ids.tobytes())
            length_file.write(
                np.stack([source.lengths, target.lengths], 1).astype(_STORED).tobytes()
            )
            kept_count += len(kept)
        if not kept_count:
            raise RattanError(
                "every training pair is too long: raise --src-max-len and --tgt-max-len, "
                "or put one sentence on each line"
            )
    summary = {"key": key, "pairs": kept_count, "changes": changes}
    write_atomically(cache / _SUMMARY, json.dumps(summary).encode())


def _within_limits(
    sources: list[list[int]], targets: list[list[int]], limits: TextSettings, changes: Counter[str]
) -> Iterator[tuple[list[int], list[int]]]:
    for source, target in zip(sources, targets, strict=True):
        if not source or not target:
            changes["dropped for a blank side"] += 1
        elif len(source) <= limits.src_max_len and len(target) <= limits.tgt_max_len:
            yield source, target
        elif limits.long_pairs == "truncate":
            changes["truncated"] += 1
            yield source[: limits.src_max_len], target[: limits.tgt_max_len]
        else:
            changes["dropped as too long"] += 1
