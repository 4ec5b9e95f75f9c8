"""All that comes before the first step: checking the request, and readying the model folder."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from rattan.data.codec import Codec, Syntax
from rattan.data.corpus import Corpus
from rattan.data.encoded import EncodedCorpus, encode_corpus
from rattan.data.vocabularies import learn_codec, with_labels_and_tags
from rattan.display import Display
from rattan.errors import RattanError
from rattan.files import StrPath, write_atomically
from rattan.models.encoders.custom import CustomEncoder, EncoderFile
from rattan.models.folder import ModelFolder, Record, describe_side
from rattan.models.network import tree_kind_of
from rattan.runtime.machine import Machine
from rattan.settings.schema import Settings, TextSettings
from rattan.text.lines import language_of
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


@contextmanager
def prepare(
    files: dict[str, Sequence[StrPath] | None], out: Path, settings: Settings, display: Display
) -> Iterator[Prepared]:
    """Check the request, and only then lock the folder and write to it.

    files: the source and the target file of "train" and, if given, of "dev" and "test"
    """
    if settings.precision == "int8":
        raise RattanError("precision int8 is for translating only: train with --precision auto")
    machine = Machine.choose(settings)
    encoder_file = EncoderFile.named_in(settings)
    custom = encoder_file.encoder if encoder_file else None
    corpora = {role: Corpus.open(paths, role) for role, paths in files.items() if paths is not None}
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
    syntax = choose_syntax(tree_kind_of(settings, custom), [*corpora.values()], settings)

    with locked(folder):
        if previous_run(folder) != previous:
            raise RattanError(f"another run has just written to {out}: choose another --out")
        corpus = corpora["train"]
        if syntax:
            corpus = with_trees(corpus, syntax, settings, folder.cache_path, display)
        corpus, dev = (corpus, list(corpora["dev"])) if "dev" in corpora else corpus.hold_out()
        if previous:
            codec = folder.read_codec(previous)
            record = previous.model_copy(update={"settings": settings})
        else:
            syntax = syntax and _as_found(syntax, corpus, with_names=custom is not None)
            codec = learn_codec(corpus, settings, syntax, machine.threads)
            record = Record(
                settings=settings,
                text=(describe_side(codec.source), describe_side(codec.target)),
                syntax=syntax,
                fingerprints=fingerprints,
                precision=machine.precision,
                compiled=False,
            )
        encoded = encode_corpus(corpus, codec, settings, folder.cache_path, _key(record, codec))
        if not previous:
            folder.write_record(record)
            folder.write_vocabularies(codec, settings)
        if encoder_file:
            write_atomically(folder.encoder_path, encoder_file.code)
        yield Prepared(
            folder=folder,
            record=record,
            machine=Machine(machine.device, record.precision, machine.threads),
            codec=codec,
            custom_encoder=custom,
            corpus=encoded,
            dev=HeldOut(dev, codec),
            test=HeldOut(list(corpora["test"]), codec) if "test" in corpora else None,
            is_replanned=not previous
            or previous.settings.num_train_steps != settings.num_train_steps,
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


def _key(record: Record, codec: Codec) -> str:
    """A digest of all that the encoded corpus depends on."""
    text_settings = record.settings.model_dump_json(include=set(TextSettings.model_fields))
    digest = hashlib.sha256(f"{record.fingerprints}{record.syntax}{text_settings}".encode())
    for tokeniser in codec.sides.values():
        digest.update(tokeniser.vocabulary.to_bytes())
    return digest.hexdigest()
