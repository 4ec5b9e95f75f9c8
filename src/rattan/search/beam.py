"""Batched beam search, with the length and coverage penalties of Wu et al. (2016)."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from rattan.runtime.nested import map_tensors
from rattan.search.decoding import Decoding, Hypothesis
from rattan.text.vocabulary import END


@dataclass(frozen=True, kw_only=True)
class Penalties:
    length_weight: float
    coverage_weight: float
    averages: bool = False
    """Divide by the length itself, as dl4mt does."""

    def length(self, lengths: Tensor) -> Tensor:
        """What a log-probability is divided by."""
        return (lengths if self.averages else (5 + lengths) / 6) ** self.length_weight

    def coverage(self, attention_sums: Tensor, source_mask: Tensor) -> Tensor:
        """What is added: (batch, beam, positions) and (batch, positions) to (batch, beam)."""
        covered = attention_sums.clamp(torch.finfo(attention_sums.dtype).tiny, 1)
        return self.coverage_weight * (covered.log() * source_mask[:, None]).sum(dim=-1)


class _Beams(NamedTuple):
    """The hypotheses of the sentences still being searched. Each field is (batch, beam, ...)."""

    tokens: Tensor
    log_probabilities: Tensor
    lengths: Tensor
    is_finished: Tensor
    attention_sums: Tensor
    """Of width 0 where there is no coverage penalty."""


def beam_search(
    decoding: Decoding, limits: Tensor, width: int, penalties: Penalties
) -> list[list[Hypothesis]]:
    """Up to `width` hypotheses for each sentence, best first.

    limits: (batch,), the most tokens that each sentence may have

    A finished hypothesis keeps its place only while it is among the best. A sentence leaves the
    batch when all of its hypotheses are finished, or at its limit.
    """
    batch = len(limits)
    results: list[list[Hypothesis]] = [[] for _ in range(batch)]
    sentences = torch.arange(batch, device=limits.device)
    zeros = torch.zeros(batch, 1, device=limits.device)
    positions = decoding.source_mask.shape[1] if penalties.coverage_weight else 0
    no_attention = zeros.new_zeros(batch, 1, positions)
    beams = _Beams(limits.new_zeros(batch, 1, 0), zeros, zeros, zeros.bool(), no_attention)

    while True:
        beams, rows = _advance(beams, decoding, width, penalties)
        is_done = beams.is_finished.all(dim=1) | (limits[sentences] <= beams.tokens.shape[2])
        going_on = None
        if is_done.any():
            ranked = _rank(_select(beams, is_done), decoding.source_mask[is_done], penalties)
            for sentence, hypotheses in zip(sentences[is_done].tolist(), ranked, strict=True):
                results[sentence] = hypotheses
            going_on = (~is_done).nonzero()[:, 0]
            if not len(going_on):
                return results
            sentences, rows, beams = sentences[going_on], rows[going_on], _select(beams, going_on)
        decoding.extend(beams.tokens[:, :, -1].flatten(), rows.flatten(), going_on)


def _advance(
    beams: _Beams, decoding: Decoding, width: int, penalties: Penalties
) -> tuple[_Beams, Tensor]:
    """The best extensions, and the rows (batch, beam) that they extend."""
    batch, beam = beams.lengths.shape
    log_probabilities, attention = decoding.predict()
    # One more than the width, because the length penalty may demote the end mark.
    offers = min(width + 1, log_probabilities.shape[1])
    gains, tokens = (part.view(batch, beam, offers) for part in log_probabilities.topk(offers))

    # A finished hypothesis has one extension: itself.
    was_finished = beams.is_finished[..., None]
    tokens = tokens.masked_fill(was_finished, END)
    gains = gains.masked_fill(was_finished, -torch.inf)
    gains[..., 0].masked_fill_(beams.is_finished, 0)
    totals = beams.log_probabilities[..., None] + gains

    # As in tensorflow/nmt, the end mark counts, and coverage applies, from the step after the end.
    scores = totals / penalties.length(beams.lengths[..., None] + (tokens != END))
    if penalties.coverage_weight:
        assert attention is not None
        coverage = penalties.coverage(beams.attention_sums, decoding.source_mask)
        scores = scores + coverage[..., None] * was_finished
        attended = attention.view(batch, beam, -1) * ~was_finished
        beams = beams._replace(attention_sums=beams.attention_sums + attended)

    chosen = scores.flatten(1).topk(min(width, beam * offers)).indices
    rows = chosen // offers + beam * torch.arange(batch, device=chosen.device)[:, None]
    parents = map_tensors(lambda part: part.flatten(0, 1)[rows], beams)
    tokens, totals = tokens.flatten(1).gather(1, chosen), totals.flatten(1).gather(1, chosen)
    extended = _Beams(
        tokens=torch.cat([parents.tokens, tokens[..., None]], dim=2),
        log_probabilities=totals,
        lengths=parents.lengths + ~parents.is_finished,
        is_finished=(tokens == END) | totals.isinf(),
        attention_sums=parents.attention_sums,
    )
    return extended, rows


def _rank(beams: _Beams, source_mask: Tensor, penalties: Penalties) -> list[list[Hypothesis]]:
    scores = beams.log_probabilities / penalties.length(beams.lengths)
    if penalties.coverage_weight:
        scores = scores + penalties.coverage(beams.attention_sums, source_mask)
    ranked = []
    for beam_tokens, beam_scores in zip(beams.tokens.tolist(), scores.tolist(), strict=True):
        hypotheses = [
            Hypothesis([token for token in tokens if token != END], score)
            for tokens, score in zip(beam_tokens, beam_scores, strict=True)
            # A beam wider than the number of possible outputs is filled with impossible ones.
            if score != -torch.inf
        ]
        ranked.append(sorted(hypotheses, key=lambda hypothesis: -hypothesis.score))
    return ranked


def _select(beams: _Beams, sentences: Tensor) -> _Beams:
    return map_tensors(lambda part: part[sentences], beams)
