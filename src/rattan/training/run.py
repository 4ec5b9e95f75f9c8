"""`rattan.train`: from a corpus to a translator."""

import statistics
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from rattan.data.batches import BatchOrder, pad_batch
from rattan.display import Display
from rattan.evaluation.metrics import Score, score
from rattan.files import StrPath, write_atomically
from rattan.models.network import Network
from rattan.runtime.machine import limit_kept_kernels
from rattan.search.loading import load
from rattan.search.translator import Translator
from rattan.settings.resolve import resolve_settings
from rattan.training.checkpoint import Checkpoints
from rattan.training.learner import Learner, seed_from
from rattan.training.loop import Loop, is_over
from rattan.training.preparation import Prepared, Request, open_corpora, prepare

# Target tokens of training from which a first, uncached compilation repays its wait.
_TOKENS_WORTH_COMPILING = 4_000_000
_HIGH_UNKNOWN_RATE = 0.05
_SENTENCES_TO_WARM_UP = 32


class TrainedTranslator(Translator):
    test_score: Score | None = None
    """The score on the test set, if one was given."""
    test_speed: float | None = None
    """Sentences a second in translating it, after a warm-up and without parsing."""
    training_speed: float | None = None
    """Sentences a second, at the median of the rows of metrics.jsonl."""


def train(
    train: Sequence[StrPath],
    out: StrPath,
    *,
    dev: Sequence[StrPath] | None = None,
    test: Sequence[StrPath] | None = None,
    preset: str | None = None,
    config: StrPath | None = None,
    cache: StrPath | None = None,
    quiet: bool = False,
    **settings: Any,
) -> TrainedTranslator:
    """Train a model in the folder `out`, or resume the one there, and return its best version.

    train, dev, test: each a source file and a target file. Without `dev`, one is held out.
    cache: a folder of prepared data that several runs share, in place of the model's own
    settings: any of docs/settings.md. They beat the `config` file, which beats the `preset`.
    """
    chosen = resolve_settings(preset, config, **settings)
    display = Display(quiet=quiet)
    request = Request.check(
        open_corpora({"train": train, "dev": dev, "test": test}), Path(out), chosen
    )
    with prepare(request, Path(cache) if cache else None, display) as prepared:
        machine = prepared.machine
        _describe_corpus(prepared, display, is_dev_held_out=dev is None)
        gpus = [machine.device] if machine.is_cuda else []
        with machine.in_use(), torch.random.fork_rng(devices=gpus):
            _fit(prepared, display)

        best = load(
            out,
            device=str(machine.device),
            threads=machine.threads,
            precision=machine.precision,
            trust_encoder=True,
        )
        translator = TrainedTranslator(best.network, best.codec, machine)
        translator.training_speed = _training_speed(prepared)
        if prepared.test:
            prepared.test.translate(translator, _SENTENCES_TO_WARM_UP)
            start = time.perf_counter()
            outputs = prepared.test.translate(translator)
            translator.test_speed = len(outputs) / (time.perf_counter() - start)
            text = "".join(f"{output}\n" for output in outputs)
            write_atomically(prepared.folder.test_output_path, text.encode())
            translator.test_score = score(outputs, [prepared.test.references])
    return translator


def _fit(prepared: Prepared, display: Display) -> None:
    settings = prepared.record.settings
    if not prepared.codec.syntax:
        # Not for trees, whose steps come in so many widths that they need the room.
        limit_kept_kernels()
    seed_from(settings.random_seed, 0)
    network = Network(
        settings, prepared.codec.sizes, prepared.codec.syntax, prepared.custom_encoder
    )
    network.initialise()
    network.expect(prepared.corpus.target)
    learner = Learner(network, prepared.machine)
    checkpoints = Checkpoints(prepared.folder, learner)
    progress = checkpoints.restore()
    size = sum(parameter.numel() for parameter in network.parameters())
    display.say(f"Model: {size:,} parameters, on {prepared.machine}.")

    if is_over(progress, settings.num_train_steps, settings.patience):
        # A kill may have come between the last checkpoint and the weights that derive from it.
        checkpoints.publish(progress)
        display.say(f"Training ended at step {progress.step}; there is nothing more to do.")
        return
    if progress.step:
        display.say(f"Resuming from step {progress.step}.")
    order = BatchOrder(prepared.corpus, settings)
    if _wants_compiling(prepared, order, settings.num_train_steps - progress.step):
        display.say("Compiling the recurrent steps; this is slow only the first time.")
        # Always the same batch: its shape guides the compiler, and so could change the rounding.
        if failure := learner.compile(pad_batch(prepared.corpus, order[0], learner.grid)):
            display.say(f"Cannot compile here, so training will be a little slower: {failure}")
    record = prepared.record.model_copy(update={"compiled": learner.is_compiled})
    prepared.folder.write_record(record)
    Loop(prepared, order, learner, checkpoints, progress, display).run()


def _training_speed(prepared: Prepared) -> float | None:
    speeds = [speed for _, speed in prepared.folder.read_metric("target_tokens_per_second")]
    tokens_per_sentence = 1 + len(prepared.corpus.target.ids) / len(prepared.corpus)
    return statistics.median(speeds) / tokens_per_sentence if speeds else None


def _wants_compiling(prepared: Prepared, order: BatchOrder, steps_left: int) -> bool:
    choice = prepared.record.settings.compile
    if choice != "auto":
        return choice == "on"
    if prepared.record.compiled or not prepared.is_replanned:
        return prepared.record.compiled
    tokens_left = steps_left * len(prepared.corpus.target.ids) / order.steps_per_epoch
    return prepared.machine.device.type != "mps" and tokens_left >= _TOKENS_WORTH_COMPILING


def _describe_corpus(prepared: Prepared, display: Display, *, is_dev_held_out: bool) -> None:
    corpus = prepared.corpus
    changes = "".join(f", {count:,} {reason}" for reason, count in corpus.changes.items())
    origin = "held out" if is_dev_held_out else "given"
    display.say(f"Corpus: {len(corpus):,} pairs{changes}; {len(prepared.dev):,} {origin} as dev.")
    if syntax := prepared.codec.syntax:
        display.say(f"Trees: {syntax.describe()}.")
    sides = zip(prepared.codec.sides.items(), (corpus.source, corpus.target), strict=True)
    for (name, tokeniser), sentences in sides:
        rate = sentences.unknown_rate()
        display.say(
            f"{name.capitalize()}: {'tokenised' if tokeniser.moses else 'plain'} text, "
            f"{len(tokeniser.vocabulary):,} vocabulary entries, {rate:.1%} of tokens unknown."
        )
        if rate > _HIGH_UNKNOWN_RATE:
            display.say(
                f"Warning: many {name} tokens are unknown. "
                "A larger vocabulary or --subword-option bpe would cover them."
            )
