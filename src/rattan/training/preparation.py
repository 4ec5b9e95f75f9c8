"""All that comes before the first step: checking the request, and readying the model folder."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from rattan.data.codec import Codec, Syntax
from rattan.data.corpus import Corpus
from rattan.data.encoded import EncodedCorpus, encode_corpus
from rattan.data.vocabularies import learn_codec, with_labels_and_tags
from rattan.display import Display
from rattan.errors import RattanError
from rattan.files import StrPath, write_atomically
from rattan.models.encoders.custom import CustomEncoder, EncoderFile
from rattan.models.folder import ModelFolder, Record, describe_side, read_notes
from rattan.models.network import tree_kind_of
from rattan.runtime.machine import Machine
from rattan.settings.schema import Settings, TextSettings
from rattan.text.lines import language_of
from rattan.training.cache import Cache, digest
from rattan.training.resuming import locked, previous_run, refuse_changes
from rattan.training.trees import are_derived, choose_syntax, with_trees
from rattan.training.validation import HeldOut


@dataclass(frozen=True, kw_only=True)
class Prepared:
    folder: ModelFolder
    record: Record
    machine: Machine
    codec: Codec
    custom_encoder: type[CustomEncoder] | None
    corpus: EncodedCorpus
    dev: HeldOut
    test: HeldOut | None
    is_replanned: bool
    """The run is new, or its number of steps is."""


@dataclass(frozen=True, kw_only=True)
class Request:
    """What has been asked for, read and checked. Making one writes nothing."""

    folder: ModelFolder
    settings: Settings
    machine: Machine
    corpora: Mapping[str, Corpus]
    encoder_file: EncoderFile | None
    syntax: Syntax | None
    fingerprints: dict[str, str | None]
    previous: Record | None

    @classmethod
    def check(cls, corpora: Mapping[str, Corpus], out: Path, settings: Settings) -> Self:
        """corpora: "train" and, if given, "dev" and "test"."""
        if settings.precision == "int8":
            raise RattanError("precision int8 is for translating only: train with --precision auto")
        machine = Machine.choose(settings)
        encoder_file = EncoderFile.named_in(settings)
        fingerprints = {
            "train": corpora["train"].fingerprint,
            "dev": corpora["dev"].fingerprint if "dev" in corpora else None,
            "encoder": hashlib.sha256(encoder_file.code).hexdigest() if encoder_file else None,
        }
        folder = ModelFolder(out)
        previous = previous_run(folder)
        settings = _with_languages(settings, corpora["train"], previous)
        if previous:
            refuse_changes(folder, previous, settings, fingerprints)
        kind = tree_kind_of(settings, encoder_file.encoder if encoder_file else None)
        return cls(
            folder=folder,
            settings=settings,
            machine=machine,
            corpora=corpora,
            encoder_file=encoder_file,
            syntax=choose_syntax(kind, [*corpora.values()], settings),
            fingerprints=fingerprints,
            previous=previous,
        )

    @property
    def custom_encoder(self) -> type[CustomEncoder] | None:
        return self.encoder_file.encoder if self.encoder_file else None

    @property
    def steps_done(self) -> int:
        return int(read_notes(self.folder.checkpoint_path)["step"]) if self.previous else 0

    def record_of(self, codec: Codec) -> Record:
        if self.previous:
            return self.previous.model_copy(update={"settings": self.settings})
        return Record(
            settings=self.settings,
            text=(describe_side(codec.source), describe_side(codec.target)),
            syntax=codec.syntax,
            fingerprints=self.fingerprints,
            precision=self.machine.precision,
            compiled=False,
        )


def open_corpora(files: Mapping[str, Sequence[StrPath] | None]) -> dict[str, Corpus]:
    return {role: Corpus.open(paths, role) for role, paths in files.items() if paths is not None}


@contextmanager
def prepare(request: Request, cache_path: Path | None, display: Display) -> Iterator[Prepared]:
    """Lock the folder, and write to it all but the weights."""
    folder = request.folder
    with locked(folder):
        if previous_run(folder) != request.previous:
            raise RattanError(
                f"another run has just written to {folder.path}: choose another --out"
            )
        cache = Cache(cache_path or folder.cache_path)
        with cache.held():
            prepared = _prepare_data(request, cache, display)
        if not request.previous:
            folder.write_record(prepared.record)
            folder.write_vocabularies(prepared.codec, request.settings)
        if request.encoder_file:
            write_atomically(folder.encoder_path, request.encoder_file.code)
        yield prepared


def _prepare_data(request: Request, cache: Cache, display: Display) -> Prepared:
    settings, corpora, previous = request.settings, request.corpora, request.previous
    corpus = corpora["train"]
    if request.syntax:
        corpus = with_trees(corpus, request.syntax, settings, cache, display)
    corpus, dev = (corpus, list(corpora["dev"])) if "dev" in corpora else corpus.hold_out()
    text = settings.model_dump_json(include=set(TextSettings.model_fields))
    origin = (corpus.fingerprint, "dev" in corpora, text)

    def learn() -> tuple[Codec, Record]:
        syntax = request.syntax and _as_found(request.syntax, corpus, with_names=with_names)
        codec = learn_codec(corpus, settings, syntax, request.machine.threads)
        return codec, request.record_of(codec)

    with_names = request.encoder_file is not None
    if previous:
        codec = request.folder.read_codec(previous)
    elif settings.vocab_prefix:
        # The files may have been edited, and reading them is no work worth saving.
        codec, _ = learn()
    else:
        codec = cache.codec(digest(origin, request.syntax, with_names), learn)
    record = request.record_of(codec)
    vocabularies = [tokeniser.vocabulary.to_bytes() for tokeniser in codec.sides.values()]
    key = digest(origin, codec.syntax, vocabularies)
    return Prepared(
        folder=request.folder,
        record=record,
        machine=replace(request.machine, precision=record.precision),
        codec=codec,
        custom_encoder=request.custom_encoder,
        corpus=encode_corpus(corpus, codec, settings, cache.encoding_path(key), key),
        dev=HeldOut(dev, codec, cache),
        test=HeldOut(list(corpora["test"]), codec, cache) if "test" in corpora else None,
        is_replanned=not previous or previous.settings.num_train_steps != settings.num_train_steps,
    )


def _with_languages(settings: Settings, corpus: Corpus, previous: Record | None) -> Settings:
    # A resumed run's files may have been renamed, so its own languages come before their names.
    source, target = (
        (previous.settings.src, previous.settings.tgt)
        if previous
        else (language_of(corpus.source_path), language_of(corpus.target_path))
    )
    return settings.model_copy(
        update={"src": settings.src or source, "tgt": settings.tgt or target}
    )


def _as_found(syntax: Syntax, corpus: Corpus, *, with_names: bool) -> Syntax:
    syntax = syntax.model_copy(update={"derived": are_derived(syntax, corpus)})
    return with_labels_and_tags(syntax, corpus) if with_names else syntax
