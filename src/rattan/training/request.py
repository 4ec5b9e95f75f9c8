"""What has been asked of `train`, read and checked. Nothing here writes."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from rattan.data.codec import Codec, Syntax
from rattan.data.mixture import Corpora
from rattan.errors import RattanError
from rattan.models.encoders.custom import CustomEncoder, EncoderFile
from rattan.models.folder import ModelFolder, Record, describe_side, read_notes
from rattan.models.network import tree_kind_of
from rattan.runtime.machine import Machine
from rattan.settings.resolve import part_of, validate
from rattan.settings.schema import MachineSettings, Settings
from rattan.training.automatic import automatic_choices
from rattan.training.cost import Workload
from rattan.training.parent import Parent
from rattan.training.resuming import previous_run, refuse_changes
from rattan.training.starting import sizes_for_vectors
from rattan.training.trees import choose_syntax


@dataclass(frozen=True, kw_only=True)
class Request:
    folder: ModelFolder
    settings: Settings
    automatic: dict[str, Any]
    """The settings that Rattan chose."""
    machine: Machine
    corpora: Corpora
    work: Workload
    parent: Parent | None
    encoder_file: EncoderFile | None
    syntax: Syntax | None
    fingerprints: dict[str, str | None]
    previous: Record | None

    @classmethod
    def check(
        cls, corpora: Corpora, out: Path, wishes: Mapping[str, Any], parent: Parent | None = None
    ) -> Self:
        """wishes: the settings that a preset, a config file and flags give between them"""
        machine, work = training_machine(wishes), Workload.of(corpora.train)
        folder = ModelFolder(out)
        if parent and parent.folder.path.resolve() == out.resolve():
            raise RattanError(f"fine-tuning leaves {out} as it is: choose another --out")
        previous = previous_run(folder)
        wishes = parent.under(wishes) if parent else dict(wishes)
        automatic = (
            previous.automatic
            if previous
            else automatic_choices(wishes, work, machine, is_fine_tuning=parent is not None)
        )
        settings = _with_languages(validate(Settings, automatic | wishes), corpora, previous)
        if settings.embed_prefix and not (previous or parent):
            automatic = automatic | sizes_for_vectors(settings)
            settings = _with_languages(validate(Settings, automatic | wishes), corpora, previous)
        if settings.extend_vocab and not parent:
            raise RattanError("extend_vocab (--extend-vocab) is for fine-tuning, with --init-from")
        _check_weights(settings, len(corpora.train.corpora))
        if parent:
            parent.refuse_misfit(settings, corpora.train)
        encoder_file = EncoderFile.named_in(settings)
        fingerprints = {
            "train": corpora.train.fingerprint,
            "dev": corpora.dev.fingerprint if corpora.dev else None,
            "encoder": hashlib.sha256(encoder_file.code).hexdigest() if encoder_file else None,
            "parent": parent.fingerprint if parent else None,
        }
        if previous:
            refuse_changes(folder, previous, settings, fingerprints)
        kind = tree_kind_of(settings, encoder_file.encoder if encoder_file else None)
        return cls(
            folder=folder,
            settings=settings,
            automatic=automatic,
            machine=machine,
            corpora=corpora,
            work=work,
            parent=parent,
            encoder_file=encoder_file,
            syntax=choose_syntax(kind, corpora.all, settings),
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
            automatic=self.automatic,
            text=(describe_side(codec.source), describe_side(codec.target)),
            syntax=codec.syntax,
            fingerprints=self.fingerprints,
            precision=self.machine.precision,
            compiled=False,
        )


def training_machine(wishes: Mapping[str, Any]) -> Machine:
    settings = part_of(MachineSettings, wishes)
    if settings.precision == "int8":
        raise RattanError("precision int8 is for translating only: train with --precision auto")
    return Machine.choose(settings)


def _with_languages(settings: Settings, corpora: Corpora, previous: Record | None) -> Settings:
    # A resumed run's files may have been renamed, so its own languages come before their names.
    source, target = (
        (previous.settings.src, previous.settings.tgt)
        if previous
        else corpora.train.first.languages
    )
    return settings.model_copy(
        update={"src": settings.src or source, "tgt": settings.tgt or target}
    )


def _check_weights(settings: Settings, corpora: int) -> None:
    if settings.corpus_weights and len(settings.corpus_weights) != corpora:
        raise RattanError(
            f"corpus_weights (--corpus-weights) has {len(settings.corpus_weights)} numbers, "
            f"but there are {corpora} training corpora: give one for each --train"
        )
