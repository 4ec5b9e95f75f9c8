"""One side's whole path between a user's text and token ids."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from rattan.errors import RattanError
from rattan.settings.schema import TextSettings
from rattan.text.corpus import Corpus
from rattan.text.moses import MosesStyle
from rattan.text.subwords import Subwords
from rattan.text.vocabulary import Vocabulary
from rattan.text.words import Words

_PAIRS_FOR_STYLE = 5_000
_PAIRS_FOR_SUBWORDS = 500_000


@dataclass(frozen=True)
class Tokeniser:
    vocabulary: Vocabulary
    moses: MosesStyle | None
    """The style of the training text, if that was tokenised."""

    def encode(self, lines: Sequence[str], *, tokenized: bool = False) -> list[list[int]]:
        """Ids of normalised lines. `tokenized` lines are taken to be in the corpus's style."""
        if self.moses and not tokenized:
            lines = [self.moses.tokenise(line) for line in lines]
        return self.vocabulary.encode(lines)

    def decode(self, ids: Sequence[int], *, tokenized: bool = False) -> str:
        line = self.vocabulary.decode(ids)
        return self.moses.detokenise(line) if self.moses and not tokenized else line


def learn_tokenisers(
    corpus: Corpus, settings: TextSettings, threads: int
) -> tuple[Tokeniser, Tokeniser]:
    """The source's and the target's tokeniser."""
    languages = (settings.src, settings.tgt)
    sample = corpus.sample(_PAIRS_FOR_STYLE)
    styles = [
        MosesStyle.detect([pair[side] for pair in sample], languages[side]) for side in (0, 1)
    ]

    def vocabulary_of(*sides: int) -> Vocabulary:
        if settings.vocab_prefix:
            return _read_given_words(settings.vocab_prefix, [languages[side] for side in sides])
        if settings.subword_option == "none":
            return Words.learn(
                _lines(corpus, sides),
                size=settings.vocab_size,
                min_count=settings.min_word_count,
                plain_text=not all(styles[side] for side in sides),
            )
        return Subwords.learn(
            _lines(corpus.sample(_PAIRS_FOR_SUBWORDS), sides),
            algorithm=settings.subword_option,
            size=settings.vocab_size,
            threads=threads,
        )

    source = vocabulary_of(0, 1) if settings.share_vocab else vocabulary_of(0)
    target = source if settings.share_vocab else vocabulary_of(1)
    return Tokeniser(source, styles[0]), Tokeniser(target, styles[1])


def _lines(pairs: Corpus | list[tuple[str, str]], sides: Sequence[int]) -> Iterator[str]:
    return (pair[side] for pair in pairs if all(pair) for side in sides)


def _read_given_words(prefix: str, languages: Sequence[str | None]) -> Words:
    if None in languages:
        raise RattanError(
            "vocab_prefix needs both languages to name its files: give --src and --tgt"
        )
    lists = [Words.read(Path(f"{prefix}.{language}"), plain_text=False) for language in languages]
    return Words((word for given in lists for word in given.words), plain_text=False)
