"""What every process but the first does under `torchrun`: its share of each step, and no more."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from rattan.data.encoded import open_encoded
from rattan.errors import RattanError
from rattan.models.encoders.custom import EncoderFile
from rattan.models.folder import Record
from rattan.models.network import Network
from rattan.runtime.team import Team
from rattan.training.interrupts import deferred_interrupts
from rattan.training.learner import Learner
from rattan.training.request import training_machine
from rattan.training.stepper import Stepper


class Briefing(NamedTuple):
    """The leader's first message, or None if it has nothing to do."""

    record: Record
    encoded_path: Path


class Order(NamedTuple):
    """The leader's message before each step. None ends the run."""

    step: int
    time_spent: float
    is_compiled: bool


def help_leader(team: Team, wishes: Mapping[str, Any]) -> None:
    briefing: Briefing | None = team.share()
    if briefing is None:
        return
    record, path = briefing
    try:
        corpus = open_encoded(path, record.syntax.kind if record.syntax else None)
    except OSError as error:
        raise RattanError(
            f"process {team.rank} cannot read {path}: put --out, or --cache, on a file system "
            "that all the machines share"
        ) from error
    machine = replace(training_machine(wishes), precision=record.precision)
    own = EncoderFile.named_in(record.settings)
    sizes = record.text[0].entries, record.text[1].entries
    # `torchrun` passes an interrupt to all. The leader saves, and then ends the run.
    with machine.in_use(), deferred_interrupts():
        network = Network(record.settings, sizes, record.syntax, own.encoder if own else None)
        stepper = Stepper(corpus, Learner(network, machine), team, say=lambda _: None)
        team.copy_from_leader(stepper.learner.state().values())
        has_tried_compiling = False
        while order := team.share():
            if order.is_compiled and not has_tried_compiling:
                has_tried_compiling = True
                stepper.compile()
            stepper.step(order.step, order.time_spent)
