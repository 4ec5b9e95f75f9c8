"""Beam search that stays on the GPU, and waits for it only once in several steps.

Those steps are one pure function, so a CUDA graph can replay them whole.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rattan.data.batches import Source
from rattan.runtime.kernels.topk import Adjustments, topk_on_device
from rattan.runtime.nested import BatchCompaction, map_tensors
from rattan.search.beam import Beams, Penalties, advance
from rattan.search.ensemble import Ensemble, Memories, States, Step
from rattan.search.state import Candidates, Hypothesis, bans_of
from rattan.syntax.schedules import Integers
from rattan.text.tokenizers.vocabulary import START

_STEPS_AT_ONCE = 8


class _Fixed(NamedTuple):
    """What the steps only read. Its tensors are (batch, ...)."""

    memories: Memories
    bans: Adjustments
    width: int
    penalties: Penalties
    only_best: bool


def gpu_beam_search(
    models: Ensemble,
    source: Source,
    banned: Sequence[Sequence[int]],
    limits: Integers,
    width: int,
    penalties: Penalties,
    *,
    only_best: bool,
) -> list[list[Hypothesis]]:
    """As `beam_search`. banned: tokens, for each sentence or for none"""
    device = source.ids.device
    mask, memories, states = models.encode(source)
    empty = Beams.empty(limits, mask.numpy(force=True), penalties)
    beams = Beams._make(torch.from_numpy(part).to(device) for part in empty)
    bans = map_tensors(lambda part: part.to(device), bans_of(len(limits), banned))
    fixed = _Fixed(memories, bans, width, penalties, only_best)
    sentences = np.arange(len(limits))
    results: dict[int, list[Hypothesis]] = {}
    while True:
        beams, states = models.call(_run_steps, beams, states, fixed)
        (active,) = (~beams.are_done()).numpy(force=True).nonzero()
        # Shrinking only to powers of two keeps the shapes few.
        size = power_of_two(len(active))
        if size >= len(sentences):
            continue
        compaction, kept = BatchCompaction.keeping(active, size, device)
        leaving = np.setdiff1d(np.arange(len(sentences)), kept)
        found = map_tensors(Tensor.cpu, beams).select(leaving).ranked()
        results.update(zip(sentences[leaving].tolist(), found, strict=True))
        if not size:
            return [results[sentence] for sentence in range(len(limits))]
        beam, places = beams.tokens.shape[1], torch.from_numpy(kept).to(device)
        rows = _rows(places, torch.arange(beam, device=device), beam)
        states, fixed = models.reorder(states, rows, compaction), compaction.apply(fixed)
        sentences, beams = sentences[kept], beams.select(places)


def power_of_two(count: int) -> int:
    """The least that is not under `count`, or 0 for 0."""
    return count and 1 << (count - 1).bit_length()


def _run_steps(
    models: Ensemble, beams: Beams, states: States, fixed: _Fixed
) -> tuple[Beams, States]:
    memories, bans, width, penalties, only_best = fixed
    sentences = torch.arange(len(beams.tokens), device=beams.tokens.device)
    for _ in range(_STEPS_AT_ONCE):
        batch, beam, length = beams.tokens.shape
        tokens = beams.tokens[..., -1].flatten() if length else torch.full_like(sentences, START)
        logits, attention, states = models.step(Step(tokens, None, None, memories, states))
        now_banned = Adjustments._make(part[..., bool(length) :] for part in bans)
        best = topk_on_device(logits, *beams.wanted(width), now_banned, normalizes=True)
        covering = None
        if penalties.coverage_weight and attention is not None:
            covering = attention.view(batch, beam, -1)
        candidates = Candidates.of(*best, entries=logits.shape[1])
        beams, backpointers = advance(beams, candidates, covering, width, penalties, only_best)
        if width > 1:
            states = models.reorder(states, _rows(sentences, backpointers, beam), None)
    return beams, states


def _rows(sentences: Tensor, hypotheses: Tensor, beam: int) -> Tensor:
    """Where states with `beam` rows a sentence hold `hypotheses` (sentences, any), flattened."""
    return hypotheses.add(sentences[:, None], alpha=beam).flatten()
