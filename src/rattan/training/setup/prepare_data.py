"""All that comes between a checked request and the first step: readying the data and the folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from rattan.data.codec import Codec
from rattan.data.encoded import EncodedCorpus, encode_corpus, open_encoded
from rattan.data.mixture import Mixture
from rattan.data.vocabularies import fine_tuned_codec, learn_codec, with_labels_and_tags
from rattan.display import Display
from rattan.errors import RattanError
from rattan.runtime.machine import Machine
from rattan.settings.schema import TextSettings
from rattan.storage.model_folder import ModelFolder, Record, reading
from rattan.storage.tensor_files import read_weights
from rattan.system.files import real_path, write_atomically
from rattan.training.setup.cache import Cache, digest
from rattan.training.setup.config import RunConfig
from rattan.training.setup.resume import locked, previous_run
from rattan.training.setup.trees import are_derived, with_trees
from rattan.training.validation import EvalSet


@dataclass(frozen=True, kw_only=True)
class PreparedRun:
    folder: ModelFolder
    record: Record
    previous: Record | None
    """Of the run that is being resumed"""
    machine: Machine
    codec: Codec
    inherited: tuple[int, int]
    """The sizes of any parent's vocabularies"""
    encoded_path: Path
    dev: EvalSet
    test: EvalSet | None

    @cached_property
    def corpus(self) -> EncodedCorpus:
        """Mapped at first use, so that until then all this can be sent to other ranks."""
        with reading(self.encoded_path):
            return open_encoded(self.encoded_path, self.codec.tree_kind)


@contextmanager
def prepare(
    run_config: RunConfig, cache_path: Path | None, display: Display
) -> Iterator[PreparedRun]:
    """Lock the folder, and write to it all but the weights. A finished run leaves no cache."""
    folder = run_config.folder
    with locked(folder):
        if previous_run(folder) != run_config.previous:
            raise RattanError(
                f"another run has just written to {folder.path}: choose another --out"
            )
        if run_config.previous:
            read_weights(folder, run_config.previous, folder.checkpoint_path)
        cache = Cache(cache_path or folder.cache_path)
        with cache.held():
            prepared = _prepare_data(run_config, cache, display)
        if run_config.previous:
            # The new settings wait until it is known that there is more to train.
            folder.write_record(run_config.previous.with_checksums(prepared.codec))
        else:
            folder.write_record(prepared.record)
            folder.write_vocabularies(prepared.codec, run_config.settings)
        if run_config.parent and (notice := run_config.parent.folder.notice_path).exists():
            write_atomically(folder.notice_path, notice.read_bytes())
        if run_config.encoder_file:
            write_atomically(folder.encoder_path, run_config.encoder_file.code)
        yield prepared
        prepared.corpus.release()
        if cache_path is None or real_path(cache_path) != real_path(folder.cache_path):
            Cache(folder.cache_path).clear()


def _prepare_data(run_config: RunConfig, cache: Cache, display: Display) -> PreparedRun:
    settings, (corpus, dev, test) = run_config.settings, run_config.corpora
    threads = run_config.machine.threads
    if syntax := run_config.syntax:
        corpus = Mixture(
            tuple(with_trees(one, syntax, settings, cache, display) for one in corpus.corpora)
        )
    corpus, dev_pairs = (corpus, list(dev)) if dev else corpus.hold_out(threads)
    text = settings.model_dump_json(include=set(TextSettings.model_fields))
    # The words depend on the parse, if one is made here, but not on the trees that come of it.
    parse = syntax and (syntax.parser, bool(syntax.parser) and syntax.asks_for_constituents)
    origin = digest(corpus.fingerprint, dev is None, text, parse)
    codec = _codec(run_config, corpus, cache, origin)
    if codec.syntax and syntax and syntax.parser:
        # A folder has only the parser's name, and the request says where it is.
        codec = replace(codec, syntax=codec.syntax.model_copy(update={"parser": syntax.parser}))
    record = run_config.record_of(codec)
    sides = [(side.vocabulary.to_bytes(), side.moses) for side in codec.sides.values()]
    key = digest(origin, codec.syntax, sides)
    encoded_path = cache.encoding_path(key)
    encode_corpus(corpus.corpora, codec, settings, encoded_path, threads)
    return PreparedRun(
        folder=run_config.folder,
        record=record,
        previous=run_config.previous,
        machine=replace(run_config.machine, precision=record.precision),
        codec=codec,
        inherited=run_config.parent.codec.sizes if run_config.parent else (0, 0),
        encoded_path=encoded_path.resolve(),
        dev=EvalSet(dev_pairs, codec, settings, cache),
        test=EvalSet(list(test), codec, settings, cache) if test else None,
    )


def _codec(run_config: RunConfig, corpus: Mixture, cache: Cache, origin: str) -> Codec:
    if run_config.previous:
        return run_config.folder.read_codec(run_config.previous)
    if run_config.parent:
        parent, threads = run_config.parent, run_config.machine.threads
        is_published = parent.record.origin is not None
        return fine_tuned_codec(
            parent.codec, corpus, run_config.settings, threads, is_published=is_published
        )

    if syntax := run_config.syntax:
        syntax = syntax.model_copy(update={"derived": are_derived(syntax, corpus)})
        syntax = with_labels_and_tags(syntax, corpus) if run_config.encoder_file else syntax

    def learn() -> tuple[Codec, Record]:
        codec = learn_codec(corpus, run_config.settings, syntax, run_config.machine.threads)
        return codec, run_config.record_of(codec)

    if run_config.settings.vocab_prefix:
        # The files may have been edited, and reading them is no work worth saving.
        return learn()[0]
    return replace(cache.codec(origin, learn), syntax=syntax)
