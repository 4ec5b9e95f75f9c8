"""Batched beam search, with the length and coverage penalties of Wu et al. (2016).

One step, `advance`, is written in what NumPy and PyTorch have in common. `beam_search` runs it on
arrays, and `gpu_beam` on tensors that stay on the GPU.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from rattan.search.state import Array, Candidates, Hypothesis, SearchState, library_of
from rattan.syntax.schedules import Integers
from rattan.text.tokenizers.vocabulary import END

_LEAST_COVERAGE = float(np.finfo(np.float32).tiny)


@dataclass(frozen=True, kw_only=True)
class Penalties:
    length_weight: float
    coverage_weight: float
    averages: bool = False
    """Divide by the length itself, as dl4mt does."""

    def divisor(self, length: int) -> float:
        """What the log-probability of so many tokens is divided by."""
        return math.pow(max(1, length) if self.averages else (5 + length) / 6, self.length_weight)

    def coverage(self, attention_sums: Array) -> Array:
        """What is added: (batch, beam, positions) to (batch, beam)."""
        covered = attention_sums.clip(_LEAST_COVERAGE, 1)
        return self.coverage_weight * library_of(covered).log(covered).sum(axis=-1)


class Beams(NamedTuple):
    """The hypotheses of a batch of sentences. Each field is (batch, beam, ...) unless it says."""

    tokens: Array
    log_probs: Array
    scores: Array
    """With the penalties, as if the hypothesis ended here"""
    is_finished: Array
    attention_sums: Array
    """Of width 0 where there is no coverage penalty. Padding counts as covered."""
    limits: Array
    """(batch,), the most tokens that each sentence may have"""
    last_divisors: Array
    """(batch,), the length penalty at that limit"""

    @classmethod
    def empty(cls, limits: Integers, source_mask: Array, penalties: Penalties) -> Self:
        """One hypothesis without tokens for each sentence. source_mask: (batch, positions)"""
        zeros, positions = np.zeros((len(limits), 1)), None if penalties.coverage_weight else 0
        return cls(
            tokens=np.zeros((len(limits), 1, 0), np.int64),
            log_probs=zeros,
            scores=zeros,
            is_finished=zeros.astype(bool),
            attention_sums=1.0 - source_mask[:, None, :positions],
            limits=limits,
            last_divisors=np.array([penalties.divisor(limit) for limit in limits.tolist()]),
        )

    def select(self, sentences: Any) -> Self:
        return type(self)(*(part[sentences] for part in self))

    def are_done(self) -> Array:
        return self.is_finished.all(axis=1)

    def wanted(self, width: int) -> tuple[Array, int]:
        """The log-probabilities of those that go on, and how many candidates `advance` needs."""
        going_on = library_of(self.tokens).where(self.is_finished, -math.inf, self.log_probs)
        # More than the width, because the length penalty may demote each hypothesis's EOS.
        return going_on, width + self.tokens.shape[1]

    def ranked(self) -> list[list[Hypothesis]]:
        ranked = []
        for beam in zip(
            self.tokens.tolist(), self.scores.tolist(), self.log_probs.tolist(), strict=True
        ):
            hypotheses = [
                Hypothesis([token for token in tokens if token != END], score, log_prob)
                for tokens, score, log_prob in zip(*beam, strict=True)
                # A beam wider than the number of possible outputs is filled with impossible ones.
                if score != -math.inf
            ]
            ranked.append(sorted(hypotheses, key=lambda hypothesis: -hypothesis.score))
        return ranked


def beam_search(
    state: SearchState,
    limits: Integers,
    width: int,
    penalties: Penalties,
    *,
    only_best: bool = False,
) -> list[list[Hypothesis]]:
    """Up to `width` hypotheses for each sentence, best first.

    limits: (batch,), the most tokens that each sentence may have
    only_best: stop as soon as no other hypothesis can overtake the best
    """
    results: list[list[Hypothesis]] = [[] for _ in limits]
    sentences, beams = np.arange(len(limits)), Beams.empty(limits, state.source_mask, penalties)
    while True:
        candidates = state.best(*beams.wanted(width))
        attention = state.attention() if penalties.coverage_weight else None
        beams, backpointers = advance(beams, candidates, attention, width, penalties, only_best)
        is_done, active = beams.are_done(), None
        if is_done.any():
            for sentence, found in zip(
                sentences[is_done], beams.select(is_done).ranked(), strict=True
            ):
                results[sentence] = found
            (active,) = (~is_done).nonzero()
            if not len(active):
                return results
            sentences, backpointers = sentences[active], backpointers[active]
            beams = beams.select(active)
        state.extend(beams.tokens[:, :, -1], backpointers, active)


def advance(
    beams: Beams,
    candidates: Candidates,
    attention: Array | None,
    width: int,
    penalties: Penalties,
    only_best: bool,
) -> tuple[Beams, Array]:
    """The best extensions, and the hypotheses (batch, beam) that they extend.

    attention: (batch, beam, positions), if there is a coverage penalty

    A finished hypothesis keeps its place only while it is among the best. Once a sentence is done,
    all of its hypotheses count as finished, and further steps leave them as they are.
    """
    xp, (batch, beam, length) = library_of(beams.tokens), beams.tokens.shape
    # As in tensorflow/nmt, EOS counts, and coverage applies, from the step after the end.
    as_if_ended = candidates.log_probs / penalties.divisor(length + 1)
    ending = candidates.log_probs / penalties.divisor(length)
    penalized = xp.where(candidates.tokens == END, ending, as_if_ended)

    # A finished hypothesis has one extension, itself. These come first.
    held = xp.where(beams.is_finished, beams.scores, -math.inf)
    penalized = xp.concatenate([held, penalized], axis=1)
    chosen = xp.argsort(-penalized, axis=1, stable=True)[:, :width]
    sentences, is_held = xp.arange(batch, device=chosen.device)[:, None], chosen < beam
    candidate = sentences, xp.where(is_held, 0, chosen - beam)
    backpointers = xp.where(is_held, chosen, candidates.backpointers[candidate])
    parent, tokens = (sentences, backpointers), xp.where(is_held, END, candidates.tokens[candidate])
    scores, attention_sums = as_if_ended[candidate], beams.attention_sums
    if attention is not None:
        attention_sums = (attention_sums + attention)[parent]
        scores = scores + penalties.coverage(attention_sums)
    scores = xp.where(is_held, penalized[sentences, chosen], scores)
    log_probs = xp.where(is_held, beams.log_probs[parent], candidates.log_probs[candidate])

    is_finished, is_done = tokens == END, beams.limits <= length + 1
    if only_best:
        best = xp.amax(xp.where(is_finished, scores, -math.inf), axis=1)
        upper_bounds = xp.amax(xp.where(is_finished, -math.inf, log_probs), axis=1)
        is_done = is_done | (best > upper_bounds / beams.last_divisors)
    extended = Beams(
        xp.concatenate([beams.tokens[parent], tokens[..., None]], axis=2),
        *(log_probs, scores, is_finished | is_done[:, None], attention_sums),
        *(beams.limits, beams.last_divisors),
    )
    return extended, backpointers
