"""How long training will take, judged before any of it has run."""

import time
from dataclasses import dataclass
from functools import cache
from typing import Self

import torch
from torch import nn

from rattan.data.codec import Syntax
from rattan.data.corpus import Corpus
from rattan.evaluation.analyses import words_of_lines
from rattan.models.encoders.custom import CustomEncoder
from rattan.models.network import Network, tree_kind_of
from rattan.runtime.machine import Machine
from rattan.runtime.products import matmul
from rattan.settings.schema import Settings

_PIECES_PER_WORD = 1.25
# Of a corpus's distinct words, about this share is frequent enough for a vocabulary.
_SHARE_OF_WORDS_KEPT = 0.4
_EPOCHS_TO_CONVERGE = 15
_SECONDS_TO_START = 15.0
# The share of the best matrix rate that training reaches, and what one layer at one position costs
# whatever its size. The CPU's are fitted to Multi30k and IWSLT15 runs; the GPU's are guesses.
_CPU_COSTS, _GPU_COSTS = (0.6, 2.5e-4), (0.3, 4e-5)


@dataclass(frozen=True, kw_only=True)
class Workload:
    """A corpus in a few numbers. Each pair is for the source and the target."""

    pairs: int
    words_per_sentence: tuple[float, float]
    distinct_words: tuple[int, int]

    @classmethod
    def of(cls, corpus: Corpus) -> Self:
        sides = [words_of_lines([str(pair[side]) for pair in corpus.specimens]) for side in (0, 1)]
        lengths = [sum(map(len, side)) / len(side) for side in sides]
        # Heaps' law: a vocabulary grows with the root of the text.
        growth = (corpus.line_count / len(corpus.specimens)) ** 0.5
        distinct = [int(growth * len({word for line in side for word in line})) for side in sides]
        return cls(
            pairs=corpus.line_count,
            words_per_sentence=(lengths[0], lengths[1]),
            distinct_words=(distinct[0], distinct[1]),
        )


def expected_seconds(
    settings: Settings, work: Workload, machine: Machine, custom: type[CustomEncoder] | None = None
) -> float:
    """Good to a factor of about two. Early stopping is taken to come after 15 epochs."""
    is_words = settings.subword_option == "none"
    source_length, target_length = (
        1 + words * (1 if is_words else _PIECES_PER_WORD) for words in work.words_per_sentence
    )
    source_entries, target_entries = (
        min(settings.vocab_size, 4 + int(distinct * (_SHARE_OF_WORDS_KEPT if is_words else 1)))
        for distinct in work.distinct_words
    )
    kind = tree_kind_of(settings, custom)
    network = Network(
        settings, (source_entries, target_entries), kind and Syntax(kind=kind), custom
    )
    rows = settings.batch_size
    if settings.batch_tokens:
        rows = max(1, int(settings.batch_tokens / max(source_length, target_length)))

    # Forward and backward, a weight is multiplied and added three times for each token.
    operations = (6 * rows) * (
        _size(network.encoder) * source_length
        + (_size(network.decoder) + _size(network.projection)) * target_length
    )
    layer_positions = (settings.num_encoder_layers + 2 * bool(kind)) * source_length + (
        settings.num_decoder_layers + (settings.attention != "none")
    ) * target_length
    share, seconds_per_position = _GPU_COSTS if machine.is_cuda else _CPU_COSTS
    per_step = operations / (share * matrix_rate(machine)) + layer_positions * seconds_per_position

    steps: float = settings.num_train_steps
    if settings.patience:
        waiting = settings.patience * settings.steps_per_external_eval
        steps = min(steps, _EPOCHS_TO_CONVERGE * work.pairs / rows + waiting)
    return _SECONDS_TO_START + steps * per_step


@cache
def matrix_rate(machine: Machine) -> float:
    """Operations a second in a large product, at the best of a few tries."""
    side = 4096 if machine.is_cuda else 768
    matrix = torch.ones(side, side, dtype=machine.dtype, device=machine.device)
    times = []
    with machine.in_use():
        for _ in range(5):
            start = time.perf_counter()
            float(matmul(matrix, matrix)[0, 0])
            times.append(time.perf_counter() - start)
    return 2 * side**3 / min(times)


def _size(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())
