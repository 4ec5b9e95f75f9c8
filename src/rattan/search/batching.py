"""Searching many encoded sentences: cutting them into batches, and giving each core its own."""

from collections.abc import Sequence
from functools import partial
from itertools import chain

import numpy as np
import torch

from rattan.data.batches import NO_PADDING, PadMultiples, cut_into_batches, pad_source
from rattan.data.encoded import Sentences
from rattan.models.network import Network
from rattan.runtime.machine import Machine
from rattan.runtime.memory import split_on_oom
from rattan.search.beam import Penalties, beam_search
from rattan.search.ensemble import Ensemble, GraphedEnsemble
from rattan.search.gpu_beam import gpu_beam_search, power_of_two
from rattan.search.greedy import greedy_search, sample
from rattan.search.guidance import Guidance
from rattan.search.state import Hypothesis, SearchState
from rattan.settings.schema import SearchSettings
from rattan.syntax.schedules import Integers

# Hypotheses in a batch: enough to fill the device, and few enough for its cache or memory.
_CPU_ROWS, _GPU_ROWS = 240, 8192
# Each step reads every sentence's keys and values, and writes all logits. Beyond these they no
# longer stay in the cache.
_CPU_SENTENCES, _CPU_LOGITS = 64, 1 << 22
_TOKENS_PER_ROW = 24
# A few batches each even out the workers' loads, but smaller ones spend their time in Python.
_BATCHES_PER_WORKER, _MIN_ROWS = 2, 30
# A larger batch seldom has the shape of an earlier one, and keeps a GPU busy without graphs.
# Each graph of a Transformer also holds a KV cache of its own.
_MAX_SENTENCES_FOR_GRAPHS, _MAX_SENTENCES_WITH_A_CACHE = 32, 4
_NO_PENALTIES = Penalties(length_weight=0, coverage_weight=0)
_GRAPH_PADDING = PadMultiples(source=8, fixed_steps=True)


class Searcher:
    def __init__(self, networks: Sequence[Network], machine: Machine) -> None:
        self._machine = machine
        self._models = Ensemble(networks)
        self._graphed = GraphedEnsemble(networks, machine) if machine.is_cuda else None

    def search(
        self,
        sentences: Sentences,
        settings: SearchSettings,
        seeds: np.random.SeedSequence,
        *,
        n: int = 1,
        scored: bool = True,
        guidance: Sequence[Guidance] = (),
    ) -> list[list[Hypothesis]]:
        """Exactly `n` hypotheses for each sentence: the best first, or `n` samples.

        guidance: for each sentence, or for none
        """
        is_sampling = settings.infer_mode == "sample"
        copies = n if is_sampling else 1
        owners = np.arange(len(sentences)).repeat(copies)
        own_seeds = seeds.spawn(len(owners)) if is_sampling else []

        def search_batch(rows: Integers) -> list[list[Hypothesis]]:
            of_rows = [own_seeds[row] for row in rows] if is_sampling else []
            own = [guidance[owner] for owner in owners[rows]] if guidance else []
            return self._search_batch(
                sentences, owners[rows], settings, of_rows, own, n, scored=scored
            )

        batches = self._batches(sentences.lengths[owners], settings)
        found = self._machine.map(partial(split_on_oom, search_batch), batches)
        results: list[list[Hypothesis]] = [[] for _ in range(len(sentences))]
        for row, hypotheses in zip(chain(*batches), chain(*found), strict=True):
            results[owners[row]] += hypotheses
        # A blank line has no hypothesis, and a tiny vocabulary may have too few.
        return [(own + [Hypothesis([], -np.inf if own else 0.0)] * n)[:n] for own in results]

    def _batches(self, lengths: Integers, settings: SearchSettings) -> list[Integers]:
        """The longest first, so that the workers end together."""
        by_length = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
        (beam, _), is_cuda = _beam_of(settings), self._machine.is_cuda
        rows = min(_CPU_ROWS, _CPU_LOGITS // len(self._models.networks[0].projection.weight))
        fitting = max(1, _GPU_ROWS // beam if is_cuda else min(rows // beam, _CPU_SENTENCES))
        max_rows = settings.infer_batch_size or fitting
        max_tokens = max(max_rows, fitting) * _TOKENS_PER_ROW
        if self._machine.workers > 1:
            share = int(lengths.sum()) // (_BATCHES_PER_WORKER * self._machine.workers)
            max_tokens = min(max_tokens, max(share, _MIN_ROWS * _TOKENS_PER_ROW // beam, 1))
        return cut_into_batches(by_length, lengths, max_rows=max_rows, max_tokens=max_tokens)

    @torch.inference_mode()
    def _search_batch(
        self,
        sentences: Sentences,
        indices: Integers,
        settings: SearchSettings,
        seeds: list[np.random.SeedSequence],
        guidance: Sequence[Guidance],
        n: int,
        *,
        scored: bool,
    ) -> list[list[Hypothesis]]:
        count, has_rewards = len(indices), any(own.phrases for own in guidance)
        is_sampling, ngram = settings.infer_mode == "sample", settings.block_ngram_repeat
        # The others need each token on the host before the next step.
        stays_on_gpu = self._machine.is_cuda and not (is_sampling or ngram or has_rewards)
        models, padding = self._models, NO_PADDING
        most = _MAX_SENTENCES_WITH_A_CACHE if models.has_kv_cache else _MAX_SENTENCES_FOR_GRAPHS
        if self._graphed and count <= most:
            models, padding = self._graphed, _GRAPH_PADDING
            if stays_on_gpu:
                # Repeated sentences fill the batch, so that a few shapes cover all.
                filled = [place % count for place in range(power_of_two(count))]
                indices, guidance = indices[filled], guidance and [guidance[at] for at in filled]
        source = self._machine.to_device(pad_source(sentences, indices, padding))
        limits = output_limits(sentences.lengths[indices], settings)
        width, penalties = _beam_of(settings)
        # With rewards a hypothesis's score may rise, so none can be given up early.
        only_best = n == 1 and width > 1 and not has_rewards
        if stays_on_gpu:
            banned = [own.banned for own in guidance]
            return gpu_beam_search(
                models, source, banned, limits, width, penalties, only_best=only_best
            )[:count]

        state = SearchState(models, source, ngram, guidance)
        if is_sampling:
            shape = int(limits.max())
            draws = [np.random.default_rng(seed).random(shape, np.float32) for seed in seeds]
            uniform = self._machine.to_device(torch.from_numpy(np.stack(draws)))
            return [[one] for one in sample(state, limits, settings.sampling_temperature, uniform)]
        if width == 1:
            return [[one] for one in greedy_search(state, limits, scored=scored)]
        return beam_search(state, limits, width, penalties, only_best=only_best)


def _beam_of(settings: SearchSettings) -> tuple[int, Penalties]:
    """The width and the penalties. Greedy search is a beam of one without any."""
    if settings.infer_mode != "beam_search" or settings.beam_width == 1:
        return 1, _NO_PENALTIES
    return settings.beam_width, Penalties(
        length_weight=settings.length_penalty_weight,
        coverage_weight=settings.coverage_penalty_weight,
        averages=settings.length_penalty == "average",
    )


def output_limits(source_lengths: Integers, settings: SearchSettings) -> Integers:
    """For each sentence, since a shared limit would let batch mates change a translation."""
    if settings.tgt_max_len_infer:
        return np.full_like(source_lengths, settings.tgt_max_len_infer)
    return 2 * source_lengths + 10
