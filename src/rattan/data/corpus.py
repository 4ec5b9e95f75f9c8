"""Parallel corpora: checking them, and holding a dev set out."""

import hashlib
import heapq
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path
from typing import Self

from rattan.errors import RattanError
from rattan.files import StrPath
from rattan.syntax.files import read_sentences, read_text
from rattan.syntax.tree import Sentence, Tree
from rattan.text.lines import LONE_CR
from rattan.text.moses import MosesStyle, looks_tokenised

Pair = tuple[Sentence, str]

_MOST_SPECIMENS = 4096
_MOST_HELD_OUT = 1000
_PAIRS_PER_HELD_OUT = 20
_NOT_LETTERS = re.compile(r"\W+")


@dataclass(frozen=True, kw_only=True)
class Corpus:
    """Two aligned files, read afresh on each pass so that size costs no memory."""

    source_path: Path
    target_path: Path
    line_count: int
    fingerprint: str
    """Digest of the normalised text: the same however the files are named, packed or saved."""
    specimens: list[Pair]
    """A few thousand pairs from all over the corpus, to judge its style by."""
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
        specimens: list[Pair] = []
        stride, last_source = 1, None
        for source, target in zip_longest(read_sentences(source_path), read_text(target_path)):
            if source is not None and source_count <= target_count:
                last_source = source
            source_count += source is not None
            target_count += target is not None
            digest.update(f"{source}{_structure(source)}\n{target}\n".encode())
            if source and target:
                if whole_pairs % stride == 0:
                    specimens.append((source, target))
                if len(specimens) > _MOST_SPECIMENS:
                    specimens, stride = specimens[::2], 2 * stride
                whole_pairs += 1
        for path, count in ((source_path, source_count), (target_path, target_count)):
            if not count:
                raise RattanError(f"{path} is empty: it should hold one sentence a line")
            if count == 1 and "\r" in next(read_text(path)):
                raise RattanError(f"{path}: {LONE_CR}")
        if isinstance(last_source, Tree) and source_count != target_count:
            fault = "has no translation" if source_count > target_count else "is the last"
            raise RattanError(
                f"{last_source.origin}: this tree {fault}; there are {source_count} trees but "
                f"{target_path} has {target_count} lines, and line N must translate tree N"
            )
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
            specimens=specimens,
        )

    @property
    def paths(self) -> tuple[Path, Path]:
        return self.source_path, self.target_path

    def specimens_of(self, side: int) -> list[str]:
        return [str(pair[side]) for pair in self.specimens]

    def __iter__(self) -> Iterator[Pair]:
        sources, targets = read_sentences(self.source_path), read_text(self.target_path)
        for pair in zip(sources, targets, strict=True):
            if not self.held_out or _identity(pair[0]) not in self.held_out:
                yield pair

    def in_style(self, source: MosesStyle | None, target: MosesStyle | None) -> Iterator[Pair]:
        """The pairs, with any side that is not tokenised brought into its model's style."""
        source, target = (
            None if looks_tokenised(self.specimens_of(side)) else style
            for side, style in enumerate((source, target))
        )
        for sentence, translation in self:
            yield (
                source.tokenise(sentence) if source and isinstance(sentence, str) else sentence,
                target.tokenise(translation) if target else translation,
            )

    def hold_out(self) -> tuple[Self, list[Pair]]:
        """Split off a dev set. Every copy of its source sentences leaves the training data."""
        # Ranking by hash makes the choice independent of seed and order, so that runs compare.
        size = min(_MOST_HELD_OUT, max(1, self.line_count // _PAIRS_PER_HELD_OUT))
        chosen: dict[str, Pair] = {}
        worst_first: list[tuple[bytes, str]] = []
        for pair in self:
            identity = _identity(pair[0])
            if all(pair) and identity not in chosen:
                chosen[identity] = pair
                rank = hashlib.sha256(identity.encode()).digest()
                heapq.heappush(worst_first, (rank, identity))
                # Room for 20 times the size shows how many sentences are distinct, if few are.
                if len(chosen) > size * _PAIRS_PER_HELD_OUT:
                    del chosen[heapq.heappop(worst_first)[1]]
        if len(chosen) < 2:
            raise RattanError(
                f"{self.source_path} has too few different sentences to spare a dev set: give --dev"
            )
        best = heapq.nlargest(max(1, len(chosen) // _PAIRS_PER_HELD_OUT), worst_first)
        dev = {identity: chosen[identity] for _, identity in best}
        return replace(self, held_out=frozenset(dev)), list(dev.values())


def _structure(sentence: Sentence | None) -> str:
    if not isinstance(sentence, Tree):
        return ""
    return repr((sentence.words, sentence.heads, sentence.labels, sentence.tags, sentence.merges))


def _identity(sentence: Sentence) -> str:
    """What two copies of a sentence share, whatever their case, spacing and punctuation."""
    return _NOT_LETTERS.sub("", str(sentence).casefold()) or str(sentence)
