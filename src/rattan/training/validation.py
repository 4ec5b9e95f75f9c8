"""Judging a model on held-out text."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from rattan.data.batches import cut_into_batches, pad_batch
from rattan.data.encoded import EncodedCorpus, Sentences
from rattan.evaluation.metrics import bleu
from rattan.search.translator import Translator
from rattan.text.corpus import Pair
from rattan.text.moses import looks_plain, looks_tokenised
from rattan.text.tokeniser import Tokeniser
from rattan.training.learner import batch_loss

_CPU_TOKENS, _GPU_TOKENS = 4096, 16384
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

    def __init__(self, pairs: Sequence[Pair], tokenisers: tuple[Tokeniser, Tokeniser]) -> None:
        sides = [[pair[side] for pair in pairs] for side in (0, 1)]
        self.references = sides[1]
        self.label = "tokenised BLEU" if looks_tokenised(self.references) else "BLEU"
        self._has_plain_references = looks_plain(self.references)
        self._sources, targets = (
            [tokeniser.moses.tokenise(line) for line in lines]
            if tokeniser.moses and looks_plain(lines)
            else lines
            for tokeniser, lines in zip(tokenisers, sides, strict=True)
        )
        source_ids = tokenisers[0].encode(self._sources, tokenized=True)
        target_ids = tokenisers[1].encode(targets, tokenized=True)
        whole = [pair for pair in zip(source_ids, target_ids, strict=True) if all(pair)]
        source, target = (Sentences.of([pair[side] for pair in whole]) for side in (0, 1))
        self._encoded = EncodedCorpus(source, target, changes={})

    def __len__(self) -> int:
        return len(self.references)

    def translate(self, translator: Translator) -> list[str]:
        """Translations in the style of the references."""
        seed = translator.settings.random_seed
        outputs = translator.translate(self._sources, tokenized=True, random_seed=seed)
        moses = translator.target_tokeniser.moses
        if moses and self._has_plain_references:
            return [moses.detokenise(output) for output in outputs]
        return outputs

    def perplexity(self, translator: Translator) -> float:
        corpus, machine = self._encoded, translator.machine
        labels = corpus.target.lengths + 1
        lengths = np.maximum(corpus.source.lengths, labels)
        batches = cut_into_batches(
            np.argsort(lengths, kind="stable"),
            lengths,
            most_rows=None,
            most_tokens=_GPU_TOKENS if machine.is_cuda else _CPU_TOKENS,
        )
        with torch.no_grad():
            loss = sum(
                float(batch_loss(translator.network, machine.receive(pad_batch(corpus, indices))))
                for indices in batches
            )
        return perplexity_of(loss / labels.sum())

    def judge(self, translator: Translator, step: int) -> DevScore:
        return DevScore(
            step=step,
            perplexity=self.perplexity(translator),
            bleu=bleu(self.translate(translator), self.references),
        )


def perplexity_of(loss_per_token: float) -> float:
    """Capped, so that even a ruined model's figure is a number that JSON can hold."""
    return math.exp(loss_per_token if loss_per_token < _LARGEST_LOSS else _LARGEST_LOSS)
