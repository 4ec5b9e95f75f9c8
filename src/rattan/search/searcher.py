"""Searching many encoded sentences: cutting them into batches, and giving each core its own."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch

from rattan.data.batches import TIGHT, Grid, cut_into_batches, pad_source
from rattan.data.encoded import Sentences
from rattan.models.network import Network
from rattan.runtime.machine import Machine
from rattan.runtime.memory import in_parts
from rattan.search.beam import Penalties, beam_search
from rattan.search.decoding import Decoding, Hypothesis
from rattan.search.ensemble import Ensemble, ReplayedEnsemble
from rattan.search.single import greedy_search, sample
from rattan.settings.schema import SearchSettings
from rattan.syntax.schedules import Integers

# Hypotheses in a batch: enough to fill the device, and few enough for its cache or memory.
_CPU_ROWS, _GPU_ROWS = 960, 8192
# Each step reads every sentence's annotations, which beyond this no longer stay in the cache.
_CPU_SENTENCES = 256
_TOKENS_PER_ROW = 24
# A few batches each even out the workers' loads, but smaller ones spend their time in Python.
_BATCHES_PER_WORKER, _FEWEST_ROWS = 2, 80
_MOST_SENTENCES_TO_REPLAY = 4
_REPLAY_GRID = Grid(source=8, fixed_steps=True)


class Searcher:
    def __init__(self, networks: Sequence[Network], machine: Machine) -> None:
        self._machine = machine
        self._models = Ensemble(networks)
        self._replayed = ReplayedEnsemble(networks) if machine.is_cuda else None

    def search(
        self,
        sentences: Sentences,
        settings: SearchSettings,
        seeds: np.random.SeedSequence,
        *,
        only_best: bool,
        scored: bool,
    ) -> list[list[Hypothesis]]:
        """Each sentence's hypotheses, best first. A blank one has none."""
        own_seeds = seeds.spawn(len(sentences)) if settings.infer_mode == "sample" else []
        search_batch = partial(
            self._search_batch, sentences, settings, own_seeds, only_best=only_best, scored=scored
        )
        batches = self._batches(sentences.lengths, settings)
        results: list[list[Hypothesis]] = [[] for _ in range(len(sentences))]
        found = self._machine.map(partial(in_parts, search_batch), batches)
        for indices, of_batch in zip(batches, found, strict=True):
            for index, hypotheses in zip(indices, of_batch, strict=True):
                results[index] = hypotheses
        return results

    def _batches(self, lengths: Integers, settings: SearchSettings) -> list[Integers]:
        """The longest first, so that the workers end together."""
        by_length = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
        beam = settings.beam_width if settings.infer_mode == "beam_search" else 1
        is_cuda = self._machine.is_cuda
        fitting = max(1, _GPU_ROWS // beam if is_cuda else min(_CPU_ROWS // beam, _CPU_SENTENCES))
        most_rows = settings.infer_batch_size or fitting
        most_tokens = max(most_rows, fitting) * _TOKENS_PER_ROW
        if self._machine.workers > 1:
            share = int(lengths.sum()) // (_BATCHES_PER_WORKER * self._machine.workers)
            most_tokens = min(most_tokens, max(share, _FEWEST_ROWS * _TOKENS_PER_ROW // beam, 1))
        return cut_into_batches(by_length, lengths, most_rows=most_rows, most_tokens=most_tokens)

    @torch.inference_mode()
    def _search_batch(
        self,
        sentences: Sentences,
        settings: SearchSettings,
        seeds: list[np.random.SeedSequence],
        indices: Integers,
        *,
        only_best: bool,
        scored: bool,
    ) -> list[list[Hypothesis]]:
        models, grid = self._models, TIGHT
        if self._replayed and len(indices) <= _MOST_SENTENCES_TO_REPLAY:
            models, grid = self._replayed, _REPLAY_GRID
        source = self._machine.receive(pad_source(sentences, indices, grid))
        decoding = Decoding(models, source, settings.block_ngram_repeat)
        limits = output_limits(sentences.lengths[indices], settings)

        if settings.infer_mode == "sample":
            shape = int(limits.max())
            draws = [np.random.default_rng(seeds[i]).random(shape, np.float32) for i in indices]
            uniform = self._machine.receive(torch.from_numpy(np.stack(draws)))
            return [
                [one] for one in sample(decoding, limits, settings.sampling_temperature, uniform)
            ]
        if settings.infer_mode == "greedy" or settings.beam_width == 1:
            return [[one] for one in greedy_search(decoding, limits, scored=scored)]
        penalties = Penalties(
            length_weight=settings.length_penalty_weight,
            coverage_weight=settings.coverage_penalty_weight,
            averages=settings.length_penalty == "average",
        )
        return beam_search(decoding, limits, settings.beam_width, penalties, only_best=only_best)


def output_limits(source_lengths: Integers, settings: SearchSettings) -> Integers:
    """For each sentence, since a shared limit would let batch mates change a translation."""
    if settings.tgt_max_len_infer:
        return np.full_like(source_lengths, settings.tgt_max_len_infer)
    return 2 * source_lengths + 10
