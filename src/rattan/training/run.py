"""`rattan.train`: from a corpus to a translator."""

import statistics
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from rattan.data.batches import BatchOrder, pad_batch
from rattan.data.mixture import Corpora, Files
from rattan.display import Display
from rattan.evaluation.metrics import Score, score
from rattan.files import StrPath, write_atomically
from rattan.models.folder import reading
from rattan.models.network import Network
from rattan.models.tensor_files import read_tensors
from rattan.runtime.machine import limit_kept_kernels
from rattan.search.loading import load
from rattan.search.translator import Translator
from rattan.settings.resolve import gather_wishes
from rattan.training.announcing import announce_plan, describe_corpus
from rattan.training.checkpoint import Checkpoints
from rattan.training.learner import Learner, seed_from
from rattan.training.loop import Loop
from rattan.training.parent import Parent
from rattan.training.preparation import Prepared, prepare
from rattan.training.request import Request

# Target tokens of training, and minutes, from which a first, uncached compilation repays its wait.
_TOKENS_WORTH_COMPILING, _MINUTES_WORTH_COMPILING = 4_000_000, 4
_SENTENCES_TO_WARM_UP = 32


class TrainedTranslator(Translator):
    test_score: Score | None = None
    """The score on the test set, if one was given."""
    test_speed: float | None = None
    """Sentences a second in translating it, after a warm-up and without parsing."""
    training_speed: float | None = None
    """Sentences a second, at the median of the rows of metrics.jsonl."""


def train(
    train: Files | Sequence[Files],
    out: StrPath,
    *,
    dev: Files | None = None,
    test: Files | None = None,
    preset: str | None = None,
    config: StrPath | None = None,
    init_from: StrPath | None = None,
    cache: StrPath | None = None,
    quiet: bool = False,
    **settings: Any,
) -> TrainedTranslator:
    """Train a model in the folder `out`, or resume the one there, and return its best version.

    train, dev, test: each a source file and a target file. Without `dev`, one is held out.
        `train` may also be a list of such pairs
    init_from: a model folder to fine-tune, whose design and vocabularies are kept
    cache: a folder of prepared data that several runs share, in place of the model's own
    settings: any of docs/settings.md. They beat the `config` file, which beats the `preset`.
    """
    start = time.perf_counter()
    wishes, display = gather_wishes(preset, config, **settings), Display(quiet=quiet)
    parent = Parent.open(Path(init_from)) if init_from else None
    request = Request.check(Corpora.open(train, dev, test), Path(out), wishes, parent)
    with prepare(request, Path(cache) if cache else None, display) as prepared:
        # Or whichever run fills a shared cache would get less time to train than the others.
        start, machine = time.perf_counter() if cache else start, prepared.machine
        describe_corpus(prepared, display, is_dev_held_out=dev is None)
        gpus = [machine.device] if machine.is_cuda else []
        with machine.in_use(), torch.random.fork_rng(devices=gpus):
            _fit(request, prepared, display, start)

        best = load(
            out,
            device=str(machine.device),
            threads=machine.threads,
            precision=machine.precision,
            trust_encoder=True,
        )
        translator = TrainedTranslator(best.networks, best.codec, machine)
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


def _fit(request: Request, prepared: Prepared, display: Display, start: float) -> None:
    settings, codec = request.settings, prepared.codec
    if not codec.syntax:
        # Not for trees, whose steps come in so many widths that they need the room.
        limit_kept_kernels()
    seed_from(settings.random_seed, 0)
    network = Network(settings, codec.sizes, codec.syntax, request.custom_encoder)
    if request.parent:
        with reading(request.parent.folder.weights_path):
            network.set_weights(read_tensors(request.parent.folder.weights_path))
    else:
        network.initialise()
        network.expect(prepared.corpus.target)
    learner = Learner(network, prepared.machine)
    checkpoints = Checkpoints(prepared.folder, learner)
    progress = checkpoints.restore()
    size = sum(parameter.numel() for parameter in network.parameters())
    display.say(f"Model: {size:,} parameters, on {prepared.machine}.")

    if progress.is_over(settings):
        # A kill may have come between the last checkpoint and the weights that derive from it.
        checkpoints.publish(progress)
        display.say(f"Training ended at step {progress.step}; there is nothing more to do.")
        return
    if progress.step:
        display.say(f"Resuming from step {progress.step}.")
    else:
        announce_plan(request, display)
    order = BatchOrder(prepared.corpus, settings)
    if _wants_compiling(request, order, settings.num_train_steps - progress.step):
        display.say("Compiling the model; this is slow only the first time.")
        # Always the same batch: its shape guides the compiler, and so could change the rounding.
        if failure := learner.compile(pad_batch(prepared.corpus, order[0], learner.grid)):
            display.say(f"Cannot compile here, so training will be a little slower: {failure}")
    record = prepared.record.model_copy(update={"compiled": learner.is_compiled})
    prepared.folder.write_record(record)
    Loop(
        prepared, order, learner, checkpoints, progress, display, time.perf_counter() - start
    ).run()


def _training_speed(prepared: Prepared) -> float | None:
    speeds = [speed for _, speed in prepared.folder.read_metric("target_tokens_per_second")]
    tokens_per_sentence = 1 + len(prepared.corpus.target.ids) / len(prepared.corpus)
    return statistics.median(speeds) / tokens_per_sentence if speeds else None


def _wants_compiling(request: Request, order: BatchOrder, steps_left: int) -> bool:
    settings, previous = request.settings, request.previous
    if settings.compile != "auto":
        return settings.compile == "on"
    if previous and (
        previous.compiled or previous.settings.num_train_steps == settings.num_train_steps
    ):
        return previous.compiled
    return (
        request.machine.device.type != "mps"
        and steps_left * order.tokens_per_step >= _TOKENS_WORTH_COMPILING
        and (settings.minutes is None or settings.minutes >= _MINUTES_WORTH_COMPILING)
    )
