"""The model folder. docs/model-folder.md gives its format. Nothing here needs torch."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from safetensors import SafetensorError, safe_open

from rattan.data.codec import Codec, Syntax
from rattan.errors import RattanError
from rattan.files import StrPath, write_atomically
from rattan.settings.schema import Precision, Settings
from rattan.text.moses import MosesStyle
from rattan.text.subwords import Subwords
from rattan.text.tokeniser import Tokeniser
from rattan.text.vocabulary import Vocabulary
from rattan.text.words import Words

FORMAT_VERSION = 1
SIDES = ("source", "target")


class SideRecord(BaseModel):
    """What was noticed about one side's text."""

    entries: int
    moses: MosesStyle | None
    splits_punctuation: bool


class Record(BaseModel):
    """The contents of settings.json."""

    format_version: int = FORMAT_VERSION
    settings: Settings
    automatic: dict[str, Any] = {}
    """The settings that Rattan chose, for a resumed run to keep."""
    text: tuple[SideRecord, SideRecord]
    syntax: Syntax | None
    fingerprints: dict[str, str | None]
    """Of the corpora, a user's encoder and a parent model, so that a run resumes on no others."""
    precision: Precision
    compiled: bool
    compiled_from: int = 0
    """The first step that is compiled, if any is."""


@dataclass(frozen=True)
class ModelFolder:
    path: Path

    @property
    def record_path(self) -> Path:
        return self.path / "settings.json"

    @property
    def weights_path(self) -> Path:
        return self.path / "model.safetensors"

    @property
    def checkpoint_path(self) -> Path:
        return self.path / "checkpoint.safetensors"

    @property
    def metrics_path(self) -> Path:
        return self.path / "metrics.jsonl"

    @property
    def encoder_path(self) -> Path:
        return self.path / "encoder.py"

    @property
    def cache_path(self) -> Path:
        return self.path / "cache"

    @property
    def test_output_path(self) -> Path:
        return self.path / "output_test"

    def vocabulary_path(self, side: str, settings: Settings) -> Path:
        return self.path / f"{side}.{'vocab' if settings.subword_option == 'none' else 'spm'}"

    def read_record(self) -> Record:
        if not self.path.is_dir():
            raise RattanError(f"{self.path} is not a folder: give the --out of `rattan train`")
        with reading(self.record_path):
            stored = json.loads(self.record_path.read_bytes())
            if stored["format_version"] > FORMAT_VERSION:
                raise RattanError(f"{self.record_path} is from a newer Rattan: upgrade to open it")
            return Record.model_validate(stored)

    def write_record(self, record: Record) -> None:
        write_atomically(self.record_path, (record.model_dump_json(indent=2) + "\n").encode())

    def read_metric(self, name: str) -> list[tuple[int, float]]:
        """Steps and values, from the rows of metrics.jsonl that have one."""
        if not self.metrics_path.exists():
            return []
        with reading(self.metrics_path):
            rows = map(json.loads, self.metrics_path.read_bytes().splitlines())
            return [(row["step"], row[name]) for row in rows if row.get(name) is not None]

    def read_codec(self, record: Record) -> Codec:
        tokenisers = []
        for side, text in zip(SIDES, record.text, strict=True):
            path = self.vocabulary_path(side, record.settings)
            with reading(path):
                vocabulary: Vocabulary = (
                    Words.from_bytes(path.read_bytes(), plain_text=text.splits_punctuation)
                    if record.settings.subword_option == "none"
                    else Subwords(path.read_bytes())
                )
                if len(vocabulary) != text.entries:
                    raise ValueError(f"it has {len(vocabulary)} entries, not {text.entries}")
            tokenisers.append(Tokeniser(vocabulary, text.moses))
        return Codec(tokenisers[0], tokenisers[1], record.syntax)

    def write_vocabularies(self, codec: Codec, settings: Settings) -> None:
        for side, tokeniser in codec.sides.items():
            write_atomically(self.vocabulary_path(side, settings), tokeniser.vocabulary.to_bytes())


def describe_side(tokeniser: Tokeniser) -> SideRecord:
    vocabulary = tokeniser.vocabulary
    return SideRecord(
        entries=len(vocabulary),
        moses=tokeniser.moses,
        splits_punctuation=isinstance(vocabulary, Words) and vocabulary.plain_text,
    )


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a failure to read one of the folder's files into a line that names it."""
    try:
        yield
    except FileNotFoundError as error:
        raise RattanError(f"{path} is missing: this is not a whole model folder") from error
    except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
        reason = str(error).splitlines()[0]
        raise RattanError(f"{path} is damaged or not Rattan's ({reason})") from error


def read_notes(path: Path) -> dict[str, Any]:
    """The JSON stored in the header of one of the folder's safetensors files."""
    with reading(path), safe_open(path, "numpy") as file:
        return dict(json.loads(file.metadata()["rattan"]))


def info(folder: StrPath) -> dict[str, Any]:
    """A model's settings, how far it has trained, and its size."""
    model = ModelFolder(Path(folder))
    record = model.read_record()
    with reading(model.weights_path), safe_open(model.weights_path, "numpy") as file:
        names = file.keys()
        sizes = {name: math.prod(file.get_slice(name).get_shape()) for name in names}
    notes = read_notes(model.weights_path)
    has_checkpoint = model.checkpoint_path.exists()
    return {
        "settings": record.settings.model_dump(),
        "automatic": sorted(record.automatic),
        "step": (read_notes(model.checkpoint_path) if has_checkpoint else notes)["step"],
        "weights_step": notes["step"],
        "dev": notes["dev"],
        "parameters": {
            "encoder": sum(size for name, size in sizes.items() if name.startswith("encoder.")),
            "total": sum(sizes.values()),
        },
        "text": {side: text.model_dump() for side, text in zip(SIDES, record.text, strict=True)},
        "syntax": record.syntax and record.syntax.model_dump(mode="json"),
        "trained_in": record.precision,
    }
