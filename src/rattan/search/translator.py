"""Text in, text out: the object that `rattan.load` and `rattan.train` return."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch

from rattan.data.batches import cut_into_batches, pad_source
from rattan.data.codec import Codec, Sources, Tokens
from rattan.data.encoded import EncodedCorpus, Sentences
from rattan.errors import RattanError
from rattan.evaluation.alignment import Alignment
from rattan.models.network import Network
from rattan.runtime.machine import Machine
from rattan.search.attention import aligned
from rattan.search.beam import Penalties, beam_search
from rattan.search.copying import copied_words
from rattan.search.decoding import Decoding, Hypothesis
from rattan.search.reading import attention_weights, log_probabilities
from rattan.search.single import greedy_search, sample
from rattan.settings.resolve import with_search
from rattan.settings.schema import Settings
from rattan.syntax.schedules import Integers
from rattan.syntax.tree import Sentence, Tree
from rattan.text.lines import normalise
from rattan.text.vocabulary import END

LINES_AT_ONCE = 4000
"""Lines are read this many at a time, and sorted by length within each lot."""

# Hypotheses in a batch: enough to fill the device, and few enough for its cache or memory.
_CPU_ROWS, _GPU_ROWS = 512, 8192
_TOKENS_PER_ROW = 64
_MOST_ALTERNATIVES = 1000
_MOST_TOKENS_TO_ALIGN = 500


class Translation(NamedTuple):
    text: str
    score: float
    """The log-probability, with the beam's penalties if there are any."""


class Likelihood(NamedTuple):
    log_probability: float
    tokens: int
    """With the end mark. A blank source has none, and only a blank line is its translation."""


class Translator:
    def __init__(self, networks: Sequence[Network], codec: Codec, machine: Machine) -> None:
        """The networks are frozen, and on the machine's device. Several are an ensemble."""
        self.networks = networks
        self.network = networks[0]
        self.codec = codec
        self.machine = machine

    @property
    def settings(self) -> Settings:
        return self.network.settings

    def translate(self, lines: Iterable[Sentence], **options: Any) -> list[str]:
        """One translation for each line, in order. The options are those of `stream`."""
        return [best.text for best, *_ in self.stream(lines, 1, **options)]

    def alternatives(
        self, lines: Iterable[Sentence], n: int, **options: Any
    ) -> list[list[Translation]]:
        """The `n` best translations of each line, or `n` samples, with their scores."""
        return list(self.stream(lines, n, **options))

    def stream(
        self,
        lines: Iterable[Sentence],
        n: int = 1,
        *,
        tokenized: bool = False,
        batch_size: int | None = None,
        random_seed: int | None = None,
        lines_at_once: int = LINES_AT_ONCE,
        **search: Any,
    ) -> Iterator[list[Translation]]:
        """Yield exactly `n` translations for each line, holding only `lines_at_once` in memory.

        lines: text or trees. A tree model parses text, and any other takes a tree's text
        tokenized: take each line as it is, and leave the output in the training corpus's style
        random_seed: makes sampling repeatable
        search: search settings, such as beam_width, in place of the model's own
        """
        if isinstance(lines, str):
            raise RattanError("give a list of lines, not one string: translate([line])")
        if batch_size is not None:
            search["infer_batch_size"] = batch_size
        settings = with_search(self.settings, search)
        _check_request(n, random_seed, settings)
        seeds = np.random.SeedSequence(random_seed)
        remaining = iter(lines)
        while lot := [_normalised(line) for line in islice(remaining, lines_at_once)]:
            sources = self.codec.read(lot, tokenized=tokenized)
            found = self.search(sources.tokens, n, settings, seeds)
            yield from self.spell(sources, found, settings, tokenized=tokenized)

    def rescore(
        self, pairs: Iterable[tuple[Sentence, str]], *, tokenized: bool = False
    ) -> Iterator[Likelihood]:
        """Yield how probable the model finds each given translation of its source."""
        remaining = iter(pairs)
        while lot := list(islice(remaining, LINES_AT_ONCE)):
            if any(isinstance(pair, str) or len(pair) != 2 for pair in lot):
                raise RattanError(
                    "give pairs of a source and its translation: zip(sources, targets)"
                )
            sentences = [_normalised(source) for source, _ in lot]
            sources = self.codec.encode_sources(sentences, tokenized=tokenized)
            lines = [str(_normalised(target)) for _, target in lot]
            targets = self.codec.target.encode(lines, tokenized=tokenized)
            encoded = list(zip(sources, targets, strict=True))
            corpus = EncodedCorpus.of([pair for pair in encoded if pair[0]], self.codec.tree_kind)
            totals = iter(log_probabilities(self.networks, self.machine, corpus))
            for source, target in encoded:
                blank = Likelihood(-np.inf if target else 0.0, 0)
                yield Likelihood(next(totals), len(target) + 1) if source else blank

    def attention(
        self,
        sentence: Sentence,
        *,
        tokenized: bool = False,
        random_seed: int | None = None,
        **search: Any,
    ) -> Alignment:
        """Translate one sentence, and give the attention of each step. Options as in `stream`."""
        settings = with_search(self.settings, search)
        _check_request(1, random_seed, settings)
        sources = self.codec.read([_normalised(sentence)], tokenized=tokenized)
        [source] = sources.tokens
        if not 1 <= len(source) <= _MOST_TOKENS_TO_ALIGN:
            raise RattanError(
                f"give one sentence, of 1 to {_MOST_TOKENS_TO_ALIGN} tokens: this has {len(source)}"
            )
        found = self.search([source], 1, settings, np.random.SeedSequence(random_seed))
        ids = found[0][0].ids
        pair = EncodedCorpus.of([(source, ids)], self.codec.tree_kind)
        has_ended = len(ids) < _output_limits(pair.source.lengths, settings)[0]
        return aligned(
            self.codec,
            source,
            self.codec.token_names(sources, 0),
            target=self.codec.target.names(ids + [END] * int(has_ended)),
            weights=attention_weights(self.network, self.machine, pair)[0].tolist(),
            translation=self.spell(sources, found, settings, tokenized=tokenized)[0][0].text,
        )

    def spell(
        self,
        sources: Sources,
        found: Sequence[Sequence[Hypothesis]],
        settings: Settings,
        *,
        tokenized: bool,
    ) -> list[list[Translation]]:
        """Each source's hypotheses as text."""
        copies = {}
        is_words = settings.subword_option == "none"
        attends_to_words = settings.attention != "none" and settings.attend_to_leaves
        if settings.copy_unknown and is_words and attends_to_words:
            copies = copied_words(self.network, self.codec, self.machine, sources, found)
        decode = partial(self.codec.target.decode, tokenized=tokenized)
        return [
            [
                Translation(decode(ids, copies=copies.get((sentence, rank), ())), score)
                for rank, (ids, score) in enumerate(hypotheses)
            ]
            for sentence, hypotheses in enumerate(found)
        ]

    def search(
        self, sources: Sequence[Tokens], n: int, settings: Settings, seeds: np.random.SeedSequence
    ) -> list[list[Hypothesis]]:
        """Exactly `n` hypotheses for each encoded source."""
        copies = n if settings.infer_mode == "sample" else 1
        sentences = Sentences.of(
            [source for source in sources for _ in range(copies)], self.codec.tree_kind
        )
        own_seeds = seeds.spawn(len(sentences)) if settings.infer_mode == "sample" else []
        by_length = np.argsort(-sentences.lengths, kind="stable")
        beam = settings.beam_width if settings.infer_mode == "beam_search" else 1
        fitting = max(1, (_GPU_ROWS if self.machine.is_cuda else _CPU_ROWS) // beam)
        most_rows = settings.infer_batch_size or fitting
        results: list[list[Hypothesis]] = [[] for _ in sources]
        with self.machine.in_use(), torch.inference_mode():
            for indices in cut_into_batches(
                by_length[: np.count_nonzero(sentences.lengths)],
                sentences.lengths,
                most_rows=most_rows,
                most_tokens=max(most_rows, fitting) * _TOKENS_PER_ROW,
            ):
                found = self._search_batch(sentences, indices, settings, own_seeds)
                for index, hypotheses in zip(indices, found, strict=True):
                    results[index // copies] += hypotheses
        # A blank line has no hypothesis, and a tiny vocabulary may have too few.
        return [(found + [Hypothesis([], -np.inf if found else 0.0)] * n)[:n] for found in results]

    def _search_batch(
        self,
        sentences: Sentences,
        indices: Integers,
        settings: Settings,
        seeds: list[np.random.SeedSequence],
    ) -> list[list[Hypothesis]]:
        decoding = Decoding(self.networks, self.machine.receive(pad_source(sentences, indices)))
        most_tokens = _output_limits(sentences.lengths[indices], settings)
        limits = self.machine.receive(torch.from_numpy(most_tokens))

        if settings.infer_mode == "sample":
            shape = int(most_tokens.max())
            draws = [np.random.default_rng(seeds[i]).random(shape, np.float32) for i in indices]
            uniform = self.machine.receive(torch.from_numpy(np.stack(draws)))
            return [
                [one] for one in sample(decoding, limits, settings.sampling_temperature, uniform)
            ]
        if settings.infer_mode == "greedy" or settings.beam_width == 1:
            return [[one] for one in greedy_search(decoding, limits)]
        penalties = Penalties(
            length_weight=settings.length_penalty_weight,
            coverage_weight=settings.coverage_penalty_weight,
            averages=settings.length_penalty == "average",
        )
        return beam_search(decoding, limits, settings.beam_width, penalties)


def _output_limits(source_lengths: Integers, settings: Settings) -> Integers:
    """For each sentence, since a shared limit would let batch mates change a translation."""
    if settings.tgt_max_len_infer:
        return np.full_like(source_lengths, settings.tgt_max_len_infer)
    return 2 * source_lengths + 10


def _normalised(sentence: Sentence) -> Sentence:
    if not isinstance(sentence, str | Tree):
        raise RattanError(f"each line must be a string or a tree, not {sentence!r:.40}")
    return normalise(sentence) if isinstance(sentence, str) else sentence


def _check_request(n: int, random_seed: int | None, settings: Settings) -> None:
    if not 1 <= n <= _MOST_ALTERNATIVES:
        raise RattanError(f"ask for 1 to {_MOST_ALTERNATIVES} translations of a line, not {n}")
    kept = settings.beam_width if settings.infer_mode == "beam_search" else 1
    if n > kept and settings.infer_mode != "sample":
        raise RattanError(f"{n} translations of a line need --beam-width {n} or more")
    if random_seed is not None and random_seed < 0:
        raise RattanError(f"random_seed cannot be {random_seed}: it should be 0 or more")
