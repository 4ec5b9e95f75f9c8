"""All that comes before the first step: checking the request, and readying the model folder."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from rattan.data.encoded import EncodedCorpus, encode_corpus
from rattan.errors import RattanError
from rattan.files import StrPath
from rattan.models.folder import SIDES, ModelFolder, Record, describe_side, read_notes
from rattan.runtime.machine import Machine
from rattan.settings.resolve import flag
from rattan.settings.schema import Settings, TextSettings
from rattan.text.corpus import Corpus
from rattan.text.lines import language_of
from rattan.text.tokeniser import Tokeniser, learn_tokenisers
from rattan.training.validation import HeldOut

# All other settings shape the weights, so a resumed run must keep them.
_FREE_TO_CHANGE = {"num_train_steps", "device", "threads"}


@dataclass(frozen=True, kw_only=True)
class Prepared:
    folder: ModelFolder
    record: Record
    machine: Machine
    tokenisers: tuple[Tokeniser, Tokeniser]
    corpus: EncodedCorpus
    dev: HeldOut
    test: HeldOut | None
    is_replanned: bool
    """The run is new, or its number of steps is."""


@contextmanager
def prepare(
    train: Sequence[StrPath],
    dev: Sequence[StrPath] | None,
    test: Sequence[StrPath] | None,
    out: Path,
    settings: Settings,
) -> Iterator[Prepared]:
    """Check everything, and only then lock the folder and write to it."""
    if settings.precision == "int8":
        raise RattanError("precision int8 is for translating only: train with --precision auto")
    machine = Machine.choose(settings)
    corpus = Corpus.open(train, "train")
    dev_corpus = None if dev is None else Corpus.open(dev, "dev")
    test_corpus = None if test is None else Corpus.open(test, "test")
    fingerprints = {
        "train": corpus.fingerprint,
        "dev": dev_corpus.fingerprint if dev_corpus else None,
    }

    folder = ModelFolder(out)
    previous = _previous_run(folder)
    # A resumed run's files may have been renamed, so its own languages come before their names.
    known = previous.settings if previous else settings
    languages = {
        "src": settings.src or (known.src if previous else language_of(corpus.source_path)),
        "tgt": settings.tgt or (known.tgt if previous else language_of(corpus.target_path)),
    }
    settings = settings.model_copy(update=languages)
    corpus, dev_pairs = corpus.hold_out() if dev_corpus is None else (corpus, list(dev_corpus))

    if previous:
        _refuse_changes(folder, previous, settings, fingerprints)
        tokenisers = folder.read_tokenisers(previous)
        record = previous.model_copy(update={"settings": settings})
        machine = Machine(machine.device, previous.precision, machine.threads)
    else:
        tokenisers = learn_tokenisers(corpus, settings, machine.threads)
        record = Record(
            settings=settings,
            text=(describe_side(tokenisers[0]), describe_side(tokenisers[1])),
            fingerprints=fingerprints,
            precision=machine.precision,
            compiled=False,
        )

    with _locked(folder):
        if _previous_run(folder) != previous:
            raise RattanError(f"another run has just written to {out}: choose another --out")
        key = _cache_key(record, tokenisers)
        encoded = encode_corpus(corpus, tokenisers, settings, out / "cache", key)
        if not previous:
            folder.write_record(record)
            folder.write_vocabularies(tokenisers, settings)
        yield Prepared(
            folder=folder,
            record=record,
            machine=machine,
            tokenisers=tokenisers,
            corpus=encoded,
            dev=HeldOut(dev_pairs, tokenisers),
            test=None if test_corpus is None else HeldOut(list(test_corpus), tokenisers),
            is_replanned=not previous or known.num_train_steps != settings.num_train_steps,
        )


def _previous_run(folder: ModelFolder) -> Record | None:
    """The run to resume, or None where starting afresh would overwrite nothing of value."""
    if folder.path.exists() and not folder.path.is_dir():
        raise RattanError(f"{folder.path} is a file: --out names a folder")
    if folder.checkpoint_path.exists():
        return folder.read_record()
    if folder.weights_path.exists():
        raise RattanError(
            f"{folder.path} holds a model but no {folder.checkpoint_path.name} to resume from: "
            "choose another --out"
        )
    if folder.record_path.exists():
        # Reading proves it to be Rattan's, from a run that ended before its first checkpoint.
        folder.read_record()
        return None
    vocabularies = [f"{side}.{kind}" for side in SIDES for kind in ("vocab", "spm")]
    for name in (folder.metrics_path.name, "output_test", *vocabularies):
        if (folder.path / name).exists():
            raise RattanError(f"{folder.path / name} would be overwritten: choose another --out")
    return None


def _refuse_changes(
    folder: ModelFolder, previous: Record, settings: Settings, fingerprints: dict[str, str | None]
) -> None:
    for role, fingerprint in fingerprints.items():
        if fingerprint != previous.fingerprints[role]:
            raise RattanError(
                f"{folder.path} holds a model made with another --{role} corpus: "
                "give the same text to resume, or choose another --out"
            )
    before, now = previous.settings.model_dump(), settings.model_dump()
    if settings.precision in ("auto", previous.precision):
        now["precision"] = before["precision"]
    changed = [name for name in now if now[name] != before[name] and name not in _FREE_TO_CHANGE]
    if changed:
        changes = ", ".join(
            f"{name} ({flag(name)}) was {before[name]}, not {now[name]}" for name in changed
        )
        raise RattanError(
            f"{folder.path} holds a model whose {changes}: "
            "give the same settings to resume, or choose another --out"
        )
    steps_done = read_notes(folder.checkpoint_path)["step"]
    if settings.num_train_steps < steps_done:
        raise RattanError(
            f"{folder.path} has trained for {steps_done} steps, so num_train_steps "
            f"(--num-train-steps) cannot be {settings.num_train_steps}: raise it, or choose "
            "another --out"
        )


@contextmanager
def _locked(folder: ModelFolder) -> Iterator[None]:
    folder.path.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder.path / ".lock").acquire(blocking=False)
    except Timeout as error:
        raise RattanError(
            f"another run is training in {folder.path}: wait for it, or choose another --out"
        ) from error
    with lock:
        yield


def _cache_key(record: Record, tokenisers: tuple[Tokeniser, Tokeniser]) -> str:
    """A digest of all that the encoded corpus depends on."""
    text_settings = record.settings.model_dump_json(include=set(TextSettings.model_fields))
    digest = hashlib.sha256(f"{record.fingerprints}{text_settings}".encode())
    for tokeniser in tokenisers:
        digest.update(tokeniser.vocabulary.to_bytes())
    return digest.hexdigest()
