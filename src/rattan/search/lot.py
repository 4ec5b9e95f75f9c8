"""Some lines on their way through a model: as sentences, and back as whole translations."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from torch import Tensor

from rattan.data.codec import Codec, Tokens
from rattan.data.encoded import EncodedCorpus
from rattan.errors import RattanError
from rattan.models.network import Network
from rattan.runtime.machine import Machine
from rattan.search.decoding import Hypothesis
from rattan.search.reading import attention_weights
from rattan.settings.schema import Settings
from rattan.syntax.tree import Sentence, Tree
from rattan.text.lines import LONGEST_LINE, is_unicode, normalise
from rattan.text.marks import Protected
from rattan.text.passages import Passages
from rattan.text.placing import Attended, joined

LARGEST_TREE = 1000
"""In words"""


class Translation(NamedTuple):
    text: str
    score: float
    """The log-probability, with any penalties of the beam, summed over its sentences."""


class Lot:
    def __init__(
        self,
        lines: Sequence[Sentence],
        codec: Codec,
        settings: Settings,
        *,
        tokenized: bool,
        writes_tokenized: bool | None = None,
        parse: Callable[[Sequence[Sentence]], Sequence[Sentence]] = lambda sentences: sentences,
    ) -> None:
        """parse: gives trees from a cache, where the codec would otherwise parse afresh"""
        self._codec, self._settings = codec, settings
        reader = passages_of(codec, settings, tokenized=tokenized)
        self._writer = passages_of(
            codec, settings, tokenized=tokenized if writes_tokenized is None else writes_tokenized
        )
        self._sentences: list[Protected] = []
        inputs: list[Sentence] = []
        counts = []
        for line in lines:
            own = reader.sentences_of(line) if isinstance(line, str) else [Protected("")]
            inputs += [one.text.strip() for one in own] if isinstance(line, str) else [line]
            self._sentences += own
            counts.append(len(own))
        self._spans = list(pairwise(accumulate(counts, initial=0)))
        self.sources = codec.read(parse(inputs), tokenized=tokenized)

    def translations(
        self, found: Sequence[Sequence[Hypothesis]], network: Network, machine: Machine
    ) -> list[list[Translation]]:
        """From each sentence's hypotheses. A line's second best is of their second best."""
        attended = self._attended(found, network, machine)

        def text(sentence: int, rank: int) -> str:
            own = attended.get((sentence, rank))
            source_ids = ids_of(self.sources.tokens[sentence]) if own else []
            return self._writer.written(
                self._sentences[sentence], source_ids, found[sentence][rank].ids, own
            )

        join = " ".join if self._writer.tokenized else joined
        return [
            [
                Translation(
                    join([text(sentence, rank) for sentence in range(start, end)]),
                    sum(found[sentence][rank].score for sentence in range(start, end)),
                )
                for rank in range(len(found[start]))
            ]
            for start, end in self._spans
        ]

    def _attended(
        self, found: Sequence[Sequence[Hypothesis]], network: Network, machine: Machine
    ) -> dict[tuple[int, int], Attended]:
        """By sentence and rank, for the outputs that need it."""
        if not self._settings.attends_to_words:
            return {}
        wanted = {
            (sentence, rank): (self.sources.tokens[sentence], ids)
            for sentence, hypotheses in enumerate(found)
            for rank, (ids, _) in enumerate(hypotheses)
            if self._writer.needs_attention(self._sentences[sentence], ids)
        }
        if not wanted:
            return {}
        pairs = EncodedCorpus.of(list(wanted.values()), self._codec.tree_kind)
        return {
            key: on_words(self._codec.token_names(self.sources, key[0]), weights)
            for key, weights in zip(wanted, attention_weights(network, machine, pairs), strict=True)
        }


def on_words(names: Sequence[str], weights: Tensor) -> Attended:
    """A tree's leaves come before its phrases, and a user's encoder may offer fewer positions."""
    leaves = np.zeros((len(weights), len(names)))
    leaves[:, : weights.shape[1]] = weights[:, : len(names)].numpy()
    return Attended(names, leaves)


def passages_of(codec: Codec, settings: Settings, *, tokenized: bool) -> Passages:
    is_words = settings.subword_option == "none"
    return Passages(
        source=codec.source,
        target=codec.target,
        language=settings.src,
        longest_in_training=settings.src_max_len,
        splits_sentences=settings.split_sentences,
        copies_unknown=settings.copy_unknown and is_words and settings.attends_to_words,
        tokenized=tokenized,
    )


def checked(sentence: Sentence) -> Sentence:
    """Normalised, once it is seen to be text or a tree within the limits."""
    if isinstance(sentence, Tree):
        if len(sentence.words) > LARGEST_TREE:
            raise RattanError(
                f"{sentence.origin}: it has {len(sentence.words):,} words, and the limit is "
                f"{LARGEST_TREE:,}: give a tree for each sentence"
            )
        return sentence
    if not isinstance(sentence, str):
        raise RattanError(f"each line must be a string or a tree, not {sentence!r:.40}")
    if len(sentence) > LONGEST_LINE:
        raise RattanError(
            f"a line has {len(sentence):,} characters, and the limit is {LONGEST_LINE:,}: "
            "put each paragraph on a line"
        )
    if not is_unicode(sentence):
        raise RattanError(f"{sentence!r:.40} holds a NUL or half of a character: give Unicode text")
    return normalise(sentence)


def ids_of(tokens: Tokens) -> list[int]:
    return list(np.reshape(tokens, (len(tokens), -1))[:, 0])
