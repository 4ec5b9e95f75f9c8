"""Judging a model on held-out text."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from rattan.data.codec import Codec
from rattan.data.corpus import Pair
from rattan.data.encoded import EncodedCorpus
from rattan.evaluation.metrics import bleu
from rattan.evaluation.references import bleu_label
from rattan.search.reading import batches_of
from rattan.search.translator import Translator
from rattan.text.moses import looks_plain, looks_tokenised
from rattan.training.cache import Cache
from rattan.training.learner import batch_loss
from rattan.training.trees import parsed

_LARGEST_LOSS = 80.0


@dataclass(frozen=True, kw_only=True)
class DevScore:
    step: int
    perplexity: float
    bleu: float

    def beats(self, other: "DevScore | None", metric: str) -> bool:
        if other is None:
            return True
        if metric == "bleu" and self.bleu != other.bleu:
            return self.bleu > other.bleu
        return self.perplexity < other.perplexity


class HeldOut:
    """A dev or test set, which need not be in the style of the training corpus."""

    def __init__(self, pairs: Sequence[Pair], codec: Codec, cache: Cache) -> None:
        sources, self.references = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        self.label = bleu_label(looks_tokenised(self.references))
        self._has_plain_references = looks_plain(self.references)
        is_tokenised = bool(codec.source.moses) and not looks_plain(list(map(str, sources)))
        self._sources = codec.read(
            parsed(sources, codec, cache, tokenized=is_tokenised), tokenized=is_tokenised
        )
        targets = codec.target.encode(self.references, tokenized=not self._has_plain_references)
        whole = [pair for pair in zip(self._sources.tokens, targets, strict=True) if all(pair)]
        self._encoded = EncodedCorpus.of(whole, codec.tree_kind)
        self.tokens = len(self._encoded.target.ids) + len(self._encoded)
        """Of the references, with their end marks"""

    def __len__(self) -> int:
        return len(self.references)

    def translate(self, translator: Translator, most: int | None = None) -> list[str]:
        """Translations in the style of the references, of all sources or the first `most`."""
        settings = translator.settings
        seeds = np.random.SeedSequence(settings.random_seed)
        found = translator.search(self._sources.tokens[:most], 1, settings, seeds)
        tokenized = not self._has_plain_references
        return [
            best.text
            for [best] in translator.spell(self._sources, found, settings, tokenized=tokenized)
        ]

    def perplexity(self, translator: Translator) -> float:
        batches = batches_of(self._encoded, translator.machine)
        with torch.no_grad():
            loss = sum(float(batch_loss(translator.network, batch)) for _, batch in batches)
        return perplexity_of(loss / self.tokens)

    def judge(self, translator: Translator, step: int) -> DevScore:
        return DevScore(
            step=step,
            perplexity=self.perplexity(translator),
            bleu=bleu(self.translate(translator), self.references),
        )


def perplexity_of(loss_per_token: float) -> float:
    """Capped, so that even a ruined model's figure is a number that JSON can hold."""
    return math.exp(loss_per_token if loss_per_token < _LARGEST_LOSS else _LARGEST_LOSS)
