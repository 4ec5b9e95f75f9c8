"""`rattan.train`: from a corpus to a translator."""

import gc
import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import torch
from torch import Tensor

from rattan.data.opening import open_corpora
from rattan.data.pairs import Files
from rattan.display import Display
from rattan.errors import RattanError
from rattan.evaluation.metrics import Score, score
from rattan.formats.bitext import Columns, Selection
from rattan.importing.hub import is_published
from rattan.inference.loading import load
from rattan.inference.translator import Translator
from rattan.models.encoders.custom import EncoderFile
from rattan.models.network import Network
from rattan.runtime.distributed import DataParallel
from rattan.runtime.machine import Machine
from rattan.runtime.memory import limit_kernel_cache
from rattan.runtime.processes import LocalParallel
from rattan.settings.resolve import gather_overrides, part_of, read_toml
from rattan.settings.schema import MachineSettings
from rattan.system.files import StrPath, write_atomically
from rattan.system.process import restoring_environment
from rattan.text.languages import UNNAMED, Languages
from rattan.training.checkpoint import Observer
from rattan.training.convergence import warn_if_not_converged
from rattan.training.setup.config import RunConfig, check_before_reading, training_machine
from rattan.training.setup.finetune import PretrainedModel
from rattan.training.setup.initial_weights import inherit, load_vectors
from rattan.training.setup.prepare_data import PreparedRun, prepare
from rattan.training.setup.pretrain_embeddings import pretrain_embeddings
from rattan.training.setup.resume import without_later_settings
from rattan.training.setup.summary import (
    announce_plan,
    compare_scores,
    describe_corpus,
)
from rattan.training.train_step import TrainStep, derive_seed
from rattan.training.trainer import Trainer
from rattan.training.validation import without_markup

_WORKER = "rattan.training.worker"


class TrainedTranslator(Translator):
    test_score: Score | None = None
    """The score on the test set, if one was given."""
    test_speed: float | None = None
    """Sentences a second in translating it, after a warm-up and without parsing."""
    training_speed: float | None = None
    """Sentences a second, at the median of the rows of metrics.jsonl."""


@restoring_environment()
def train(
    train: Files | Sequence[Files] | None = None,
    out: StrPath | None = None,
    *,
    dataset: str | None = None,
    dev: Files | None = None,
    test: Files | None = None,
    columns: Columns = None,
    preset: str | None = None,
    config: StrPath | None = None,
    init_from: StrPath | None = None,
    cache: StrPath | None = None,
    quiet: bool = False,
    observer: Observer | None = None,
    **settings: Any,
) -> TrainedTranslator:
    """Train a model in the folder `out`, or resume the one there, and return its best version.

    train, dev, test: each a source file and a target file, or one file with both sides. Without
        `dev`, one is held out. `train` may also be a list of such pairs, or of lists of one file
    dataset: the name of a public corpus, in place of those
    columns: the source's and the target's in any table, by heading or by number from 1
    init_from: a model to fine-tune, whose design and vocabularies are kept: a model folder, or
        any name that `import_model` takes
    cache: a folder of prepared data that several runs share, in place of the model's own
    observer: called before each regular checkpoint with the step, the weights as they would be
        kept, and whether the dev set has just been evaluated
    settings: any of docs/settings.md. They beat the `config` file, which beats the `preset`.
    """
    if out is None:
        raise RattanError("give out, the folder for the model")
    start = time.perf_counter()
    overrides, parallel = gather_overrides(preset, config, **settings), DataParallel.join()
    display = Display(quiet=quiet or not parallel.is_main)
    if parallel.world_size > 1:
        overrides["device"] = parallel.device(str(overrides.get("device", "auto")))
    if not parallel.is_main:
        follow(parallel, training_machine(overrides))
        return _best(out, part_of(MachineSettings, overrides), overrides.get("parser"))

    check_before_reading(Path(out), cache, overrides, [train, dev, test, config])
    parent = None
    if init_from and not is_published(init_from):
        parent = PretrainedModel.open(Path(init_from))
    named = [*settings, *(read_toml(Path(config)) if config else ())]
    overrides = without_later_settings(overrides, named, Path(out), parent)
    inherited = parent.languages if parent else UNNAMED
    corpora = open_corpora(
        train, dev, test, dataset, overrides, display, Selection.of(inherited, columns)
    )
    with ExitStack() as stack:
        if init_from and not parent:
            given = Languages(overrides.get("src"), overrides.get("tgt"))
            languages = given.otherwise(corpora.train.first.languages)
            parent = stack.enter_context(
                PretrainedModel.imported(init_from, languages, quiet=quiet)
            )
            # A download takes as long as the network makes it.
            start = time.perf_counter()
        run_config = RunConfig.check(corpora, Path(out), overrides, parent)
        workers = stack.enter_context(ExitStack())
        if parallel.world_size > 1:
            run_config = replace(run_config, processes=1)
        elif run_config.processes > 1:
            parallel = workers.enter_context(LocalParallel.started(run_config.processes, _WORKER))
        prepared = stack.enter_context(prepare(run_config, Path(cache) if cache else None, display))
        # Or whichever run fills a shared cache would get less time to train than the others.
        start = time.perf_counter() if cache else start
        parallel.broadcast(prepared)
        describe_corpus(run_config, prepared, display)
        _fit(prepared, run_config, parallel, display, observer, start)
        workers.close()
        # Training's CUDA graphs are in a cycle of references, and hold their memory until this.
        if prepared.machine.is_cuda:
            gc.collect()

        if not quiet:
            compare_scores(run_config, prepared, display)
        warn_if_not_converged(prepared.folder, display)
        translator = _best(out, run_config.settings, run_config.settings.parser)
        translator.training_speed = _training_speed(prepared)
        if prepared.test:
            prepared.test.warm_up(translator)
            start = time.perf_counter()
            outputs = prepared.test.translate(translator)
            translator.test_speed = len(outputs) / (time.perf_counter() - start)
            text = "".join(f"{output}\n" for output in outputs)
            write_atomically(prepared.folder.test_output_path, text.encode())
            translator.test_score = score(
                without_markup(outputs), [without_markup(prepared.test.references)]
            )
    return translator


def follow(parallel: DataParallel, machine: Machine | None = None) -> None:
    """Train as a rank other than the main one, on its machine unless this has one of its own."""
    prepared = parallel.broadcast(cast(PreparedRun, None))
    if machine:
        prepared = replace(prepared, machine=replace(machine, precision=prepared.record.precision))
    _fit(prepared, None, parallel, Display(quiet=True), None, time.perf_counter())


def _best(out: StrPath, wanted: MachineSettings, parser: str | None) -> TrainedTranslator:
    machine = wanted.model_dump(include=set(MachineSettings.model_fields))
    best = load(out, **machine, parser=parser, trust_encoder=True)
    return TrainedTranslator(best.networks, best.codec, best.machine)


def _fit(
    prepared: PreparedRun,
    run_config: RunConfig | None,
    parallel: DataParallel,
    display: Display,
    observer: Observer | None,
    start: float,
) -> None:
    """On every rank. The main one has the `run_config`, and so chooses the starting weights."""
    settings, codec = prepared.record.settings, prepared.codec
    threads = max(1, prepared.machine.threads // prepared.record.processes)
    machine = replace(prepared.machine, threads=threads)
    if not codec.syntax:
        # Not for trees, whose steps come in so many widths that they need the room.
        limit_kernel_cache()
    file = run_config.encoder_file if run_config else EncoderFile.named_in(settings)
    custom = file.encoder if file else None
    with machine.in_use(), machine.fork_rng(), _explaining_lack_of_memory():
        machine.seed(derive_seed(settings.random_seed, 0))
        network = Network(settings, codec.sizes, codec.syntax, custom)
        trainable_rows = _initialize(network, run_config, prepared, display) if run_config else {}
        if settings.lora_rank:
            # Frozen weights are no part of the state that the trainer sends.
            parallel.broadcast_tensors(one.data for one in network.parameters())
        train_step = TrainStep(
            network, prepared.corpus, machine, parallel, display, prepared.inherited
        )
        for side in trainable_rows.keys() & train_step.trainable_rows.keys():
            train_step.trainable_rows[side].copy_(trainable_rows[side])
        trainer = Trainer(prepared, train_step, parallel, display, observer)
        size = sum(parameter.numel() for parameter in network.parameters())
        ranks = f", in each of {parallel.world_size} processes" * (parallel.world_size > 1)
        display.say(f"Model: {size:,} parameters, on {machine}{ranks}.")
        if run_config and not trainer.state.step:
            announce_plan(run_config, display)
        trainer.fit(seconds_to_start=time.perf_counter() - start)


def _initialize(
    network: Network, run_config: RunConfig, prepared: PreparedRun, display: Display
) -> dict[str, Tensor]:
    """Set the starting weights. Returns what `load_vectors` does."""
    if run_config.parent:
        inherit(network, prepared.codec, run_config.parent)
    else:
        network.initialize()
        network.init_output_bias(prepared.corpus.target)
        if network.settings.pretrains_embeddings and not run_config.previous:
            pretrain_embeddings(network, prepared.corpus)
            network.pass_embeddings_through()
    return {} if run_config.previous else load_vectors(network, prepared.codec, display)


@contextmanager
def _explaining_lack_of_memory() -> Iterator[None]:
    """A batch that does not fit is split, but the weights and their update cannot be."""
    try:
        yield
    except RuntimeError as error:
        if not (isinstance(error, torch.OutOfMemoryError) or "CPUAllocator" in str(error)):
            raise
        raise RattanError(
            "the model does not fit in memory: lower --num-units, --num-layers or --vocab-size; "
            "on a GPU, the same command with --cuda-graphs false resumes in less memory"
        ) from None


def _training_speed(prepared: PreparedRun) -> float | None:
    speeds = [speed for _, speed in prepared.folder.read_metric("target_tokens_per_second")]
    tokens_per_sentence = 1 + len(prepared.corpus.target.ids) / len(prepared.corpus)
    return statistics.median(speeds) / tokens_per_sentence if speeds else None
