"""A corpus as token ids, written once and then memory-mapped."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from rattan.data.augmentation import synthetic_pairs
from rattan.data.checks import fault_of
from rattan.data.codec import Codec, Tokens, TreeKind, table_width
from rattan.data.corpus import Corpus
from rattan.data.pairs import Pair
from rattan.errors import RattanError
from rattan.settings.schema import TextSettings
from rattan.syntax.schedules import Integers
from rattan.system.files import atomic_write, write_atomically
from rattan.text.languages import Languages
from rattan.text.tokenizers.moses import looks_tokenized
from rattan.text.tokenizers.vocabulary import END, UNKNOWN

_IDS_AT_ONCE = 1 << 22
_STORED = np.dtype("<i4")
_SUMMARY = "summary.json"
_PAIRS_TO_ALIGN = 40_000
SYNTHETIC = "synthetic ones added"


class Sentences:
    """One side of a corpus: a row for each token, end to end, and the length of each sentence."""

    def __init__(
        self,
        table: NDArray[np.int32],
        lengths: Sequence[int] | NDArray[np.int32],
        tree_kind: TreeKind | None = None,
    ) -> None:
        """table: (tokens, columns). The first column is the ids, and any others the trees."""
        self.table = table
        self.ids = table[:, 0]
        self.tree_kind = tree_kind
        self.lengths: Integers = np.asarray(lengths, dtype=np.int64)
        self._starts = self.lengths.cumsum() - self.lengths

    @classmethod
    def of(cls, sentences: Sequence[Tokens], tree_kind: TreeKind | None = None) -> Self:
        table = np.array([*chain.from_iterable(sentences)], _STORED)
        lengths = [len(sentence) for sentence in sentences]
        return cls(table.reshape(-1, table_width(tree_kind)), lengths, tree_kind)

    def __len__(self) -> int:
        return len(self.lengths)

    def counts(self, entries: int) -> Integers:
        """How often each id occurs, with EOS for each sentence."""
        counts = np.zeros(entries, np.int64)
        counts[END] = len(self)
        for start in range(0, len(self.ids), _IDS_AT_ONCE):
            counts += np.bincount(self.ids[start : start + _IDS_AT_ONCE], minlength=entries)
        return counts

    def unknown_rate(self) -> float:
        return int(np.count_nonzero(self.ids == UNKNOWN)) / len(self.ids)

    def joined(self, indices: Integers) -> Integers:
        """The ids of these sentences, end to end."""
        lengths = self.lengths[indices]
        shifts = self._starts[indices] - (lengths.cumsum() - lengths)
        return np.asarray(self.ids[np.arange(lengths.sum()) + shifts.repeat(lengths)], np.int64)

    def padded(self, indices: Integers, length: int, rows: int) -> tuple[Integers, Integers]:
        """The table (columns, length, rows) and the lengths (rows,), which are 0 in spare rows.

        Ids are filled out with EOS, and the other columns with zeros.
        """
        lengths, starts = np.zeros((2, rows), np.int64)
        lengths[: len(indices)] = self.lengths[indices]
        starts[: len(indices)] = self._starts[indices]
        positions = np.arange(length)[:, None]
        is_real = positions < lengths
        table = np.zeros((self.table.shape[1], length, rows), np.int64)
        table[0] = END
        table[:, is_real] = self.table[(starts + positions)[is_real]].T
        return table, lengths


@dataclass(frozen=True)
class EncodedCorpus:
    source: Sentences
    target: Sentences
    changes: dict[str, int]
    """How many pairs were dropped, truncated or added, by reason."""
    sizes: Sequence[int]
    """How many pairs, in order, came from each training corpus."""

    @classmethod
    def of(cls, pairs: Sequence[tuple[Tokens, Tokens]], tree_kind: TreeKind | None = None) -> Self:
        source = Sentences.of([source for source, _ in pairs], tree_kind)
        return cls(source, Sentences.of([target for _, target in pairs]), {}, [len(pairs)])

    def __len__(self) -> int:
        return len(self.source)

    @property
    def sides(self) -> tuple[Sentences, Sentences]:
        return self.source, self.target

    def release(self) -> None:
        """Let go of the mapped files. The corpus cannot be read afterwards."""
        for side in self.sides:
            del side.table, side.ids


def encode_corpus(
    corpora: Sequence[Corpus], codec: Codec, limits: TextSettings, folder: Path, threads: int
) -> EncodedCorpus:
    """Map the corpus in `folder`, first writing it there unless that has been done."""
    try:
        return open_encoded(folder, codec.tree_kind)
    except (OSError, ValueError):
        _write(corpora, codec, limits, folder, threads)
        return open_encoded(folder, codec.tree_kind)


def open_encoded(folder: Path, tree_kind: TreeKind | None) -> EncodedCorpus:
    summary = json.loads((folder / _SUMMARY).read_bytes())
    lengths = np.fromfile(folder / "lengths", _STORED).reshape(sum(summary["sizes"]), 2).T

    def side(name: str, lengths: NDArray[np.int32], kind: TreeKind | None) -> Sentences:
        shape = (int(lengths.sum()), table_width(kind))
        return Sentences(np.memmap(folder / name, _STORED, "r", shape=shape), lengths, kind)

    source, target = side("source", lengths[0], tree_kind), side("target", lengths[1], None)
    return EncodedCorpus(source, target, summary["changes"], summary["sizes"])


def _write(
    corpora: Sequence[Corpus], codec: Codec, limits: TextSettings, folder: Path, threads: int
) -> None:
    folder.mkdir(exist_ok=True)
    # The summary vouches for the other files, so it goes first and comes back last.
    (folder / _SUMMARY).unlink(missing_ok=True)
    changes: Counter[str] = Counter()
    sizes = [0] * len(corpora)
    with (
        atomic_write(folder / "source") as source_file,
        atomic_write(folder / "target") as target_file,
        atomic_write(folder / "lengths") as length_file,
    ):
        for place, corpus in enumerate(corpora):
            are_tokenized = [looks_tokenized(corpus.sample_of(side)) for side in (0, 1)]
            encode = partial(_encode_chunk, codec, limits, are_tokenized)
            for kept in chain(
                corpus.map_chunks(encode, threads), _synthetic(corpus, codec, limits, are_tokenized)
            ):
                lengths = np.stack([kept.source.lengths, kept.target.lengths], axis=1)
                source_file.write(kept.source.table.tobytes())
                target_file.write(kept.target.table.tobytes())
                length_file.write(lengths.astype(_STORED).tobytes())
                sizes[place] += len(kept)
                changes.update(kept.changes)
        if not any(sizes):
            raise RattanError(
                "every training pair is too long: raise --src-max-len and --tgt-max-len, "
                "or put one sentence on each line"
            )
    write_atomically(folder / _SUMMARY, json.dumps({"sizes": sizes, "changes": changes}).encode())


def _encode_chunk(
    codec: Codec, limits: TextSettings, are_tokenized: Sequence[bool], pairs: list[Pair]
) -> EncodedCorpus:
    changes: Counter[str] = Counter()
    if limits.drop_bad_pairs and codec.conventions:
        languages, ratio = Languages(limits.src, limits.tgt), codec.conventions.length_ratio
        faults = [fault_of(pair, languages, ratio) for pair in pairs]
        pairs = [pair for pair, fault in zip(pairs, faults, strict=True) if not fault]
        changes.update(filter(None, faults))
    return _within_limits(codec.encode_pairs(pairs, are_tokenized), codec, limits, changes)


def _synthetic(
    corpus: Corpus, codec: Codec, limits: TextSettings, are_tokenized: Sequence[bool]
) -> Iterator[EncodedCorpus]:
    if not codec.has_stand_ins:
        return
    pairs = corpus.every(1 + corpus.line_count // _PAIRS_TO_ALIGN)
    sample = [(str(source), target) for source, target in codec.as_trained(pairs, are_tokenized)]
    encoded = codec.encode_as_given(synthetic_pairs(sample, corpus.line_count), are_tokenized)
    if kept := _within_limits(encoded, codec, limits, Counter()):
        yield replace(kept, changes={SYNTHETIC: len(kept)})


def _within_limits(
    pairs: Sequence[tuple[Tokens, Tokens]],
    codec: Codec,
    limits: TextSettings,
    changes: Counter[str],
) -> EncodedCorpus:
    kept: list[tuple[Tokens, Tokens]] = []
    for source, target in pairs:
        if not source or not target:
            changes["dropped for a blank side"] += 1
        elif len(source) <= limits.src_max_len and len(target) <= limits.tgt_max_len:
            kept.append((source, target))
        # Part of a tree is no tree.
        elif limits.long_pairs == "truncate" and not codec.syntax:
            changes["truncated"] += 1
            kept.append((source[: limits.src_max_len], target[: limits.tgt_max_len]))
        else:
            changes["dropped as too long"] += 1
    return replace(EncodedCorpus.of(kept, codec.tree_kind), changes=changes)
