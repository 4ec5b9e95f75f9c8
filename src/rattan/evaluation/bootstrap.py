"""Paired bootstrap resampling (Koehn 2004), over sentences and over a system's training runs."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from rattan.evaluation.tallies import Tallies, bleu_of

RESAMPLES = 1000
_SEED = 12345
_DRAWS_AT_ONCE = 1 << 20


class Bootstrap:
    """Every system is scored on the same resamples of the sentences.

    A system with several runs also has its runs drawn with replacement, and scores their mean,
    so that the luck of the seed counts as well as the luck of the test set.
    """

    def __init__(self, systems: Sequence[Tallies]) -> None:
        """systems: each (runs, sentences, counts)."""
        runs = np.concatenate(systems)
        # In floats, which hold these sums exactly and which NumPy multiplies far faster.
        columns = runs.transpose(1, 0, 2).reshape(runs.shape[1], -1).astype(np.float64)
        sums = np.concatenate([times @ columns for times in _times_drawn(len(columns))])
        by_run = bleu_of(sums.astype(np.int64).reshape(RESAMPLES, len(runs), -1))
        ends = np.cumsum([len(system) for system in systems])
        self._scores = [_over_drawn_runs(own) for own in np.split(by_run, ends[:-1], axis=1)]

    def interval(self, system: int) -> tuple[float, float]:
        """The range of the middle 95% of the resamples."""
        low, high = np.percentile(self._scores[system], [2.5, 97.5])
        return float(low), float(high)

    def p_value(self, candidate: int, baseline: int) -> float:
        """One-sided: small only if `candidate` is the better."""
        not_better = np.count_nonzero(self._scores[candidate] <= self._scores[baseline])
        return (1 + int(not_better)) / (1 + RESAMPLES)


def _times_drawn(sentences: int) -> Iterator[NDArray[np.float64]]:
    """How often each sentence is in each resample, as (resamples, sentences), a few at a time."""
    random = np.random.default_rng(_SEED)
    at_once = max(1, _DRAWS_AT_ONCE // sentences)
    for start in range(0, RESAMPLES, at_once):
        draws = random.integers(sentences, size=(min(at_once, RESAMPLES - start), sentences))
        yield np.array([np.bincount(row, minlength=sentences) for row in draws], np.float64)


def _over_drawn_runs(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    """(resamples, runs) to (resamples,)."""
    # Seeded by the system's own scores: unlike any other system's draws, and the same whichever
    # others are compared with it.
    random = np.random.default_rng([_SEED, round(1e6 * scores.sum())])
    drawn = random.integers(scores.shape[1], size=scores.shape)
    means: NDArray[np.float64] = np.take_along_axis(scores, drawn, axis=1).mean(axis=1)
    return means
