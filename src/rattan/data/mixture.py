"""The corpora of one run: any number to train on, and perhaps a dev set and a test set."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple, Self

from rattan.data.corpus import Corpus, Pair
from rattan.errors import RattanError
from rattan.files import StrPath
from rattan.text.moses import looks_plain, looks_tokenised

Files = Sequence[StrPath]
"""A source file and a target file"""


@dataclass(frozen=True)
class Mixture:
    """Training corpora, read as one. The first gives the languages, and any held-out dev set."""

    corpora: tuple[Corpus, ...]

    @classmethod
    def open(cls, given: Files | Sequence[Files]) -> Self:
        parts: Any = given if _are_several(given) else [given]
        mixture = cls(tuple(Corpus.open(paths, "train") for paths in parts))
        for side in (0, 1):
            texts = {corpus.paths[side]: corpus.specimens_of(side) for corpus in mixture.corpora}
            tokenised = [path for path, lines in texts.items() if looks_tokenised(lines)]
            plain = [path for path, lines in texts.items() if looks_plain(lines)]
            if tokenised and plain:
                raise RattanError(
                    f"{tokenised[0]} is tokenised but {plain[0]} is plain text: "
                    "give all the training corpora in one style"
                )
        return mixture

    @property
    def first(self) -> Corpus:
        return self.corpora[0]

    @property
    def line_count(self) -> int:
        return sum(corpus.line_count for corpus in self.corpora)

    @property
    def fingerprint(self) -> str:
        joined = "".join(corpus.fingerprint for corpus in self.corpora)
        return joined if len(self.corpora) == 1 else hashlib.sha256(joined.encode()).hexdigest()

    def specimens_of(self, side: int) -> list[str]:
        return [line for corpus in self.corpora for line in corpus.specimens_of(side)]

    def __iter__(self) -> Iterator[Pair]:
        return chain.from_iterable(self.corpora)

    def sample(self, most: int) -> list[Pair]:
        """About `most` pairs at most, evenly spread, since files are often sorted or joined."""
        stride = -(-self.line_count // most)
        return [pair for place, pair in enumerate(self) if place % stride == 0]

    def hold_out(self) -> tuple[Self, list[Pair]]:
        """Split a dev set off the first corpus. Every copy of its sources leaves all of them."""
        first, dev = self.first.hold_out()
        return type(self)(tuple(replace(one, held_out=first.held_out) for one in self.corpora)), dev


class Corpora(NamedTuple):
    train: Mixture
    dev: Corpus | None
    test: Corpus | None

    @classmethod
    def open(cls, train: Files | Sequence[Files], dev: Files | None, test: Files | None) -> Self:
        return cls(
            Mixture.open(train),
            None if dev is None else Corpus.open(dev, "dev"),
            None if test is None else Corpus.open(test, "test"),
        )

    @property
    def all(self) -> list[Corpus]:
        return [*self.train.corpora, *filter(None, (self.dev, self.test))]

    def files(self, *, swapped: bool = False) -> dict[str, Any]:
        """The arguments of `open`, and of `rattan.train`."""

        def names(corpus: Corpus) -> list[str]:
            return [str(path) for path in (corpus.paths[::-1] if swapped else corpus.paths)]

        train = [names(corpus) for corpus in self.train.corpora]
        dev, test = (corpus and names(corpus) for corpus in (self.dev, self.test))
        return {"train": train, "dev": dev, "test": test}


def _are_several(given: Files | Sequence[Files]) -> bool:
    is_path = isinstance(given, str | os.PathLike)
    return not is_path and bool(given) and not isinstance(given[0], str | os.PathLike)
