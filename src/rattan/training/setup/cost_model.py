"""How long training will take, judged before any of it has run."""

import math
import statistics
import time
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import torch
from torch import nn

from rattan.data.codec import Codec, Syntax
from rattan.data.mixture import Mixture
from rattan.evaluation.analyses import words_of_lines
from rattan.models.encoders.custom import EncoderFile
from rattan.models.network import Network, tree_kind_of
from rattan.runtime.kernels.gemm import matmul
from rattan.runtime.machine import Machine
from rattan.settings.schema import Settings

_PIECES_PER_WORD = 1.25
# Of a corpus's distinct words, about this share is frequent enough for a vocabulary.
_SHARE_OF_WORDS_KEPT = 0.4
_EPOCHS_TO_CONVERGE = 15
_LARGEST_ALPHABET = 300
_SECONDS_TO_START = 10.0
# With fewer rows, a process would spend its time in Python. Each holds a copy of the model.
_ROWS_FOR_A_PROCESS, _PARAMETERS_OF_ALL_PROCESSES = 12, 200_000_000
# The share of the peak FLOP/s that training reaches, and the seconds that one layer costs for
# each call and for each number that it puts out. The CPU's are fitted to runs on Multi30k and
# IWSLT15, and the GPU's are guesses.
_CPU_COSTS, _GPU_COSTS = (0.7, 1.5e-4, 4e-8), (0.3, 4e-5, 1e-10)
_SECONDS_TO_TIME, _LARGEST_SIDE = 0.002, 4096
_CORE_FLOPS = 1e11
# FLOP/s of one multiprocessor of a GPU in a large matmul, taken as 0.6 of the data sheets' peaks:
# in float32, and on tensor cores by compute capability. The others are consumer cards.
_FLOAT32_FLOPS, _TENSOR_CORE_FLOPS = 1.3e11, 5e11
_DATA_CENTER_FLOPS = {(7, 0): 9e11, (8, 0): 1.7e12, (9, 0): 4.5e12, (10, 0): 9e12, (10, 3): 9e12}


@dataclass(frozen=True, kw_only=True)
class CorpusStats:
    """A corpus in a few numbers. Each pair is for the source and the target."""

    pairs: int
    words_per_sentence: tuple[float, float]
    distinct_words: tuple[int, int]
    characters: int
    """Distinct ones, on both sides together"""
    tokens_per_sentence: tuple[float, float] | None = None
    """If the vocabularies are known already"""

    @classmethod
    def of(cls, corpus: Mixture, codec: Codec | None = None) -> Self:
        texts = [corpus.sample_of(side) for side in (0, 1)]
        sides = [words_of_lines(lines) for lines in texts]
        lengths = [sum(map(len, side)) / len(side) for side in sides]
        # Heaps' law: a vocabulary grows with the root of the text.
        growth = (corpus.line_count / len(texts[0])) ** 0.5
        distinct = [int(growth * len({word for line in side for word in line})) for side in sides]
        characters = set("".join(texts[0] + texts[1]))
        if len(characters) > _LARGEST_ALPHABET:
            # A few thousand lines show only half of the characters of a Chinese corpus.
            for source, target in corpus:
                characters.update(str(source), target)
        tokens = [
            statistics.fmean(map(len, tokenizer.encode(lines, tokenized=True)))
            for tokenizer, lines in zip(codec.sides.values() if codec else (), texts, strict=False)
        ]
        return cls(
            tokens_per_sentence=(tokens[0], tokens[1] + 1) if tokens else None,
            pairs=corpus.line_count,
            words_per_sentence=(lengths[0], lengths[1]),
            distinct_words=(distinct[0], distinct[1]),
            characters=len(characters),
        )

    @property
    def words(self) -> float:
        """On an average side."""
        return self.pairs * sum(self.words_per_sentence) / 2


@dataclass(frozen=True, kw_only=True)
class Cost:
    """Good to a factor of about two."""

    parameters: int
    tokens_per_step: float
    steps_per_epoch: float
    seconds_per_step: float
    processes: int
    """That this step can keep busy on a CPU"""

    @classmethod
    def of(cls, settings: Settings, stats: CorpusStats, machine: Machine, flops: float) -> Self:
        """flops: the machine's FLOP/s in a large matmul"""
        is_words = settings.subword_option == "none"
        source_length, target_length = stats.tokens_per_sentence or (
            1 + words * (1 if is_words else _PIECES_PER_WORD) for words in stats.words_per_sentence
        )
        source_entries, target_entries = (
            min(settings.vocab_size, 4 + int(distinct * (_SHARE_OF_WORDS_KEPT if is_words else 1)))
            for distinct in stats.distinct_words
        )
        network = _network(settings, (source_entries, target_entries))
        rows = min(settings.batch_size, stats.pairs)
        if settings.batch_tokens:
            rows = int(settings.batch_tokens / max(source_length, target_length))
            rows = max(1, min(rows, stats.pairs))

        # Forward and backward, a weight is multiplied and added three times for each token. With
        # LoRA that is twice, and in a faster format.
        operations = ((3 if settings.lora_rank else 6) * rows) * (
            _size(network.encoder) * source_length
            + (_size(network.decoder) + _size(network.projection)) * target_length
        )
        tree_passes = 2 if network.encoder.reads and not settings.parent_scaled_heads else 0
        encoder_calls = (settings.num_encoder_layers + tree_passes) * source_length
        decoder_calls = (
            settings.num_decoder_layers + (settings.attention != "none")
        ) * target_length
        outputs = (encoder_calls + decoder_calls) * rows * settings.num_units
        calls = (encoder_calls if settings.encoder_type != "transformer" else 0) + (
            decoder_calls if settings.attention_architecture != "transformer" else 0
        )
        share, per_call, per_output = _GPU_COSTS if machine.is_cuda else _CPU_COSTS
        trained = _size(network) // (4 if settings.lora_rank else 1)
        fitting = min(rows // _ROWS_FOR_A_PROCESS, _PARAMETERS_OF_ALL_PROCESSES // trained)
        # Each gets the same number of threads, so that none waits for another.
        even = [count for count in range(1, fitting + 1) if machine.threads % count == 0]
        processes = settings.processes or max(even, default=1) if machine.is_cpu else 1
        speedup = 1 if machine.is_cuda else processes * (machine.threads / processes) ** 0.3
        overheads = calls * per_call + outputs * per_output / speedup
        batches = settings.accumulation_steps
        return cls(
            parameters=_size(network),
            tokens_per_step=batches * rows * target_length,
            steps_per_epoch=stats.pairs / (batches * rows),
            seconds_per_step=batches * (operations / (share * flops) + overheads),
            processes=processes,
        )


def expected_seconds(settings: Settings, stats: CorpusStats, machine: Machine) -> float:
    """For a whole run. Early stopping is taken to come after 15 epochs."""
    cost = Cost.of(settings, stats, machine, _measured_flops(machine))
    steps: float = settings.num_train_steps
    if settings.patience:
        waiting = settings.patience * settings.steps_per_external_eval
        steps = min(steps, _EPOCHS_TO_CONVERGE * cost.steps_per_epoch + waiting)
    seconds = _SECONDS_TO_START + steps * cost.seconds_per_step
    return min(seconds, 60 * settings.minutes) if settings.minutes else seconds


def nominal_flops(machine: Machine) -> float:
    """The FLOP/s that such a machine usually has."""
    if machine.is_cuda:
        gpu = torch.cuda.get_device_properties(machine.device)
        each = _DATA_CENTER_FLOPS.get((gpu.major, gpu.minor), _TENSOR_CORE_FLOPS)
        return gpu.multi_processor_count * (
            _FLOAT32_FLOPS if machine.precision == "float32" else each
        )
    return _CORE_FLOPS * (4 if machine.precision == "bfloat16" else 1) * _gain_of_threads(machine)


def _gain_of_threads(machine: Machine) -> float:
    return math.pow(machine.threads, 0.9)


@cache
def _measured_flops(machine: Machine) -> float:
    """FLOP/s in a matmul that is just large enough to time. An emulated format is very slow."""

    def seconds(side: int) -> float:
        matrix = torch.ones(side, side, dtype=machine.dtype, device=machine.device)
        times = []
        for _ in range(3):
            start = time.perf_counter()
            float(matmul(matrix, matrix)[0, 0])
            times.append(time.perf_counter() - start)
        return min(times)

    side = 64
    # On a busy machine, threads would wait for each other far longer than a small matmul takes.
    with replace(machine, threads=1).in_use():
        while (taken := seconds(side)) < _SECONDS_TO_TIME and side < _LARGEST_SIDE:
            side *= 2
    return 2 * side**3 / taken * (_gain_of_threads(machine) if machine.is_cpu else 1)


def _network(settings: Settings, vocabulary_sizes: tuple[int, int]) -> Network:
    """Only to be measured. Its matrices are never written, and so take no memory."""
    file = EncoderFile.named_in(settings)
    custom = file.encoder if file else None
    kind = tree_kind_of(settings, custom)
    # A user's encoder may compute as it is built, which the meta device cannot.
    with torch.random.fork_rng(devices=[]), torch.device("cpu" if custom else "meta"):
        return Network(settings, vocabulary_sizes, kind and Syntax(kind=kind), custom)


def _size(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())
