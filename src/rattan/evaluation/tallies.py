"""BLEU's counts for each sentence, from which any subset or resample of a test set is scored."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sacrebleu.metrics.bleu import BLEU

Tallies = NDArray[np.int64]
"""(..., 2 + 2 * order): output length, reference length, n-grams matched, n-grams written"""


class Tallier:
    """Reads the references once, for any number of outputs."""

    def __init__(self, references: Sequence[Sequence[str]], tokenize: str, order: int = 4) -> None:
        # `force` silences sacreBLEU's warning about tokenised text; the score is labelled instead.
        self._metric = BLEU(
            tokenize=tokenize, max_ngram_order=order, force=True, references=references
        )
        self.signature = f"{self._metric.get_signature()}" + f"|order:{order}" * (order != 4)

    def __call__(self, outputs: Sequence[str]) -> Tallies:
        """A row for each sentence."""
        # sacreBLEU's own significance tests use this; `sentence_score` would reread the references.
        return np.array(self._metric._extract_corpus_statistics(outputs, None), np.int64)


def bleu_in_full(
    tally: Sequence[int], *, of_one_sentence: bool = False
) -> tuple[float, list[float], float]:
    """BLEU, its precisions and its brevity penalty, from one row or a sum of rows.

    A single sentence is not scored on n-grams longer than itself.
    """
    output_length, reference_length, *counts = tally
    order = len(counts) // 2
    result = BLEU.compute_bleu(
        counts[:order],
        counts[order:],
        output_length,
        reference_length,
        smooth_method="exp",
        effective_order=of_one_sentence,
        max_ngram_order=order,
    )
    # exp(log(100)) comes out a hair above 100.
    return min(result.score, 100.0), list(result.precisions), result.bp


def bleu_of(tallies: Tallies, *, of_one_sentence: bool = False) -> NDArray[np.float64]:
    """(..., counts) to (...)."""
    rows = tallies.reshape(-1, tallies.shape[-1]).tolist()
    scores = [bleu_in_full(row, of_one_sentence=of_one_sentence)[0] for row in rows]
    return np.reshape(scores, tallies.shape[:-1])
