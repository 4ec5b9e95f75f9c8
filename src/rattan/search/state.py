"""A batch of sentences being decoded: all that a search needs to know of a model.

The models run on their device. The search's own state is in NumPy, whose calls cost a third of
PyTorch's.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rattan.data.batches import Source
from rattan.runtime.kernels.topk import Adjustments, topk
from rattan.runtime.nested import BatchCompaction
from rattan.search.ensemble import Ensemble, Step
from rattan.search.guidance import Guidance, Rewards
from rattan.syntax.schedules import Integers
from rattan.text.tokenizers.vocabulary import END, START

Floats = NDArray[np.float64]
Array: TypeAlias = Any
"""One of NumPy's, or a tensor"""

# Finished sentences leave a batch once they are this share of it, since that copies their caches.
_SHARE_TO_DROP = 1 / 16


class Hypothesis(NamedTuple):
    ids: list[int]
    """Without EOS."""
    score: float
    log_prob: float = 0.0
    """The score without any penalty"""


class Candidates(NamedTuple):
    """Continuations of each sentence's hypotheses. Each field is (sentences, candidates)."""

    log_probs: Array
    backpointers: Array
    tokens: Array

    @classmethod
    def of(cls, sums: Array, places: Array, *, entries: int) -> Self:
        """From what `topk` gives, for a vocabulary of so many entries."""
        xp = library_of(sums)
        # A tiny vocabulary, or a ruined model, has fewer continuations than are asked for.
        is_possible = sums > -math.inf
        log_probs = xp.asarray(xp.where(is_possible, sums, -math.inf), dtype=xp.float64)
        return cls(log_probs, places // entries, xp.where(is_possible, places % entries, END))


def library_of(array: Array) -> Any:
    return torch if isinstance(array, Tensor) else np


class SearchState:
    """Starts with one hypothesis a sentence. Later each may have several, all as many."""

    def __init__(
        self,
        models: Ensemble,
        source: Source,
        block_ngram_repeat: int = 0,
        guidance: Sequence[Guidance] = (),
    ) -> None:
        """guidance: for each sentence, or for none"""
        self._models = models
        self._device = source.ids.device
        mask, self._memories, self._states = models.encode(source)
        self.source_mask: NDArray[np.bool_] = mask.cpu().numpy()
        self._ngram = block_ngram_repeat
        self._tokens = np.full((len(mask), 1), START)
        self._rows: Integers | None = None
        self._compaction: BatchCompaction | None = None
        self._history = self._tokens[:, :0]
        self._is_first_step = True
        self._attention: Tensor | None = None
        # Where the active sentences are held, once some have finished.
        self._places: Integers | None = None
        self._bans = bans_of(len(mask), [own.banned for own in guidance])
        phrases = [own.phrases for own in guidance]
        self._rewards = Rewards(phrases) if any(phrases) else None

    def best(self, log_probs: Floats, count: int, *, normalized: bool = True) -> Candidates:
        """The `count` likeliest continuations of hypotheses with `log_probs` (sentences, beam).

        normalized: False spares the softmax, where only one hypothesis's own order matters
        """
        logits, offsets = self._predict(), self._spread(log_probs, -np.inf)
        best = topk(logits, offsets, count, self._adjustments(), normalizes=normalized)
        return Candidates.of(*map(self._gather, best), entries=logits.shape[1])

    def next_log_probs(self) -> Tensor:
        """(sentences, vocabulary), where each sentence has one hypothesis."""
        scores = self._adjustments().added_to(self._predict().log_softmax(dim=-1))
        return scores if self._places is None else scores[self._on_device(self._places)]

    def attention(self) -> Floats:
        """(sentences, beam, positions), of the latest prediction."""
        assert self._attention is not None
        return self._gather(self._attention.view(*self._tokens.shape, -1).numpy(force=True))

    def extend(
        self, tokens: Integers, backpointers: Integers | None = None, active: Integers | None = None
    ) -> None:
        """Append `tokens` to the hypotheses `backpointers`, both (active sentences, beam)."""
        held, beam = self._tokens.shape
        kept, self._compaction = np.arange(held), None
        if self._is_first_step:
            self._is_first_step, self._bans.amounts[..., 0] = False, 0
        if active is not None:
            self._places = active if self._places is None else self._places[active]
            if held - len(active) >= _SHARE_TO_DROP * held:
                kept = self._compact(self._places)
        self._tokens = self._spread(tokens, END, len(kept))
        self._rows = None
        if backpointers is not None or self._compaction:
            own = 0 if backpointers is None else self._spread(backpointers, 0, len(kept))
            self._rows = (beam * kept[:, None] + own).ravel()
        if self._rewards:
            self._rewards.extend(kept if self._rows is None else self._rows, self._tokens.ravel())
        if self._ngram:
            history = self._history if self._rows is None else self._history[self._rows]
            self._history = np.concatenate([history, self._tokens.reshape(-1, 1)], axis=1)

    def _compact(self, places: Integers) -> Integers:
        """Hold only the sentences at `places`. Returns the old place of each."""
        self._compaction, kept = BatchCompaction.keeping(places, len(places), self._device)
        order = kept.argsort()
        self._places = order[np.searchsorted(kept, places, sorter=order)]
        self._memories = self._compaction.apply(self._memories)
        self._bans = Adjustments(*(part[torch.from_numpy(kept)] for part in self._bans))
        return kept

    def _predict(self) -> Tensor:
        tokens = self._on_device(self._tokens.ravel())
        rows = None if self._rows is None else self._on_device(self._rows)
        logits, self._attention, self._states = self._models.step(
            Step(tokens, rows, self._compaction, self._memories, self._states)
        )
        return logits

    def _adjustments(self) -> Adjustments:
        of_rows = [self._rewards.offers()] if self._rewards else []
        if 0 < self._ngram <= self._history.shape[1]:
            of_rows.append(_repeats(self._history, self._ngram))
        if not of_rows:
            return self._bans
        sentences, beam = self._tokens.shape
        parts = [tuple(part.numpy().repeat(beam, axis=0)[:, 0] for part in self._bans), *of_rows]
        joined = (np.concatenate(arrays, axis=1) for arrays in zip(*parts, strict=True))
        return Adjustments(*(torch.from_numpy(one).view(sentences, beam, -1) for one in joined))

    def _spread(self, values: NDArray[Any], filler: float, held: int = 0) -> NDArray[Any]:
        """From a row for each active sentence to one for each that is held."""
        if self._places is None:
            return values
        spread = np.full((held or len(self._tokens), values.shape[1]), filler, values.dtype)
        spread[self._places] = values
        return spread

    def _gather(self, values: NDArray[Any]) -> NDArray[Any]:
        return values if self._places is None else values[self._places]

    def _on_device(self, values: Integers) -> Tensor:
        return torch.from_numpy(values).to(self._device)


def bans_of(sentences: int, banned: Sequence[Sequence[int]]) -> Adjustments:
    """EOS comes first. It is banned as the first token, which an unsure model would rate best."""
    tokens = np.full((sentences, 1, 2 + max(map(len, banned), default=0)), START)
    tokens[..., 0] = END
    for row, own in enumerate(banned):
        tokens[row, 0, 2 : 2 + len(own)] = own
    amounts = np.full(tokens.shape, -np.inf, np.float32)
    return Adjustments(torch.from_numpy(tokens), torch.from_numpy(amounts))


def _repeats(history: Integers, size: int) -> tuple[Integers, NDArray[np.float32]]:
    """Tokens of `history` (rows, tokens), and minus infinity where one would repeat an n-gram."""
    ngrams = np.lib.stride_tricks.sliding_window_view(history, size, axis=1)
    latest = history[:, None, history.shape[1] - size + 1 :]
    would_repeat = (ngrams[..., :-1] == latest).all(axis=2)
    return ngrams[..., -1], np.where(would_repeat, np.float32(-np.inf), np.float32(0))
