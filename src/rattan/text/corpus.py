"""Parallel corpora: checking them, and holding a dev set out."""

import hashlib
import heapq
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, zip_longest
from pathlib import Path
from typing import Self

from rattan.errors import RattanError
from rattan.files import StrPath
from rattan.text.lines import read_lines

Pair = tuple[str, str]

_MOST_HELD_OUT = 1000
_PAIRS_PER_HELD_OUT = 20
_NOT_LETTERS = re.compile(r"\W+")


@dataclass(frozen=True, kw_only=True)
class Corpus:
    """Two line-aligned files, read afresh on each pass so that size costs no memory."""

    source_path: Path
    target_path: Path
    line_count: int
    fingerprint: str
    """Digest of the normalised text: the same however the files are named, packed or saved."""
    held_out: frozenset[str] = frozenset()

    @classmethod
    def open(cls, paths: Sequence[StrPath], role: str) -> Self:
        """Read both files through once, so that any fault in them is found before training."""
        if isinstance(paths, str | os.PathLike) or len(paths) != 2:
            raise RattanError(f"{role} takes two files: the source and the target")
        source_path, target_path = map(Path, paths)
        for path in (source_path, target_path):
            if path.exists() and not path.is_file():
                raise RattanError(f"{path} is not an ordinary file: a corpus is read many times")
        digest = hashlib.sha256()
        source_count = target_count = whole_pairs = 0
        for source, target in zip_longest(read_lines(source_path), read_lines(target_path)):
            source_count += source is not None
            target_count += target is not None
            whole_pairs += bool(source and target)
            digest.update(f"{source}\n{target}\n".encode())
        for path, count in ((source_path, source_count), (target_path, target_count)):
            if not count:
                raise RattanError(f"{path} is empty: it should hold one sentence a line")
        if source_count != target_count:
            raise RattanError(
                f"{source_path} has {source_count} lines but {target_path} has {target_count}: "
                "line N of one must translate line N of the other"
            )
        if not whole_pairs:
            raise RattanError(f"no line has text in both {source_path} and {target_path}")
        return cls(
            source_path=source_path,
            target_path=target_path,
            line_count=source_count,
            fingerprint=digest.hexdigest(),
        )

    def __iter__(self) -> Iterator[Pair]:
        for pair in zip(read_lines(self.source_path), read_lines(self.target_path), strict=True):
            if not self.held_out or _identity(pair[0]) not in self.held_out:
                yield pair

    def sample(self, most: int) -> list[Pair]:
        """At most `most` pairs, evenly spread, since files are often sorted or joined."""
        return list(islice(self, 0, None, -(-self.line_count // most)))

    def hold_out(self) -> tuple[Self, list[Pair]]:
        """Split off a dev set. Every copy of its source sentences leaves the training data."""
        # Ranking by hash makes the choice independent of seed and order, so that runs compare.
        size = min(_MOST_HELD_OUT, max(1, self.line_count // _PAIRS_PER_HELD_OUT))
        chosen: dict[str, Pair] = {}
        worst_first: list[tuple[bytes, str]] = []
        distinct_seen = 0
        for pair in self:
            identity = _identity(pair[0])
            if all(pair) and identity not in chosen:
                chosen[identity] = pair
                rank = hashlib.sha256(identity.encode()).digest()
                heapq.heappush(worst_first, (rank, identity))
                # Room for 20 times the size shows how many sentences are distinct, if few are.
                if len(chosen) > size * _PAIRS_PER_HELD_OUT:
                    del chosen[heapq.heappop(worst_first)[1]]
                distinct_seen = len(chosen)
        if distinct_seen < 2:
            raise RattanError(
                f"{self.source_path} has too few different sentences to spare a dev set: give --dev"
            )
        best = heapq.nlargest(max(1, distinct_seen // _PAIRS_PER_HELD_OUT), worst_first)
        dev = {identity: chosen[identity] for _, identity in best}
        return replace(self, held_out=frozenset(dev)), list(dev.values())


def _identity(sentence: str) -> str:
    """What two copies of a sentence share, whatever their case, spacing and punctuation."""
    return _NOT_LETTERS.sub("", sentence.casefold()) or sentence
