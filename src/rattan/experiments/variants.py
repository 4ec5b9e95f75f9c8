"""The settings of each variant: the study's own, scaled, and then the user's overrides."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Any

from rattan.errors import RattanError
from rattan.experiments.study import Study
from rattan.settings.resolve import as_layer, flag, layered, validate
from rattan.settings.schema import Settings
from rattan.training.automatic import automatic_choices
from rattan.training.cost import Workload
from rattan.training.request import training_machine

_SCALED = (
    *("num_units", "feedforward_size", "meta_size", "num_train_steps"),
    *("warmup_steps", "steps_per_stats", "steps_per_external_eval"),
)


@dataclass(frozen=True)
class Variants:
    study: Study
    path: Path
    """Of the study's file"""
    work: Workload
    scale: float
    overrides: Mapping[str, Any]
    """Each is taken as it is given, and not scaled."""

    def __post_init__(self) -> None:
        if not (math.isfinite(self.scale) and self.scale > 0):
            raise RattanError(f"scale (--scale) cannot be {self.scale}: it should be above 0")
        if "random_seed" in as_layer(self.overrides):
            raise RattanError("a study has several seeds: give --seeds in place of --random-seed")

    def settings_of(self, name: str) -> Settings:
        where, overrides = f"{self.path}: variant {name}: ", as_layer(self.overrides)
        values = layered(self.study.layers_of(name), where)
        if "random_seed" in values:
            raise RattanError(f"{where}give seeds = [...] in place of random_seed")
        try:
            values |= _beside(self.path, values)
            wishes = values | overrides
            values = automatic_choices(wishes, self.work, training_machine(wishes)) | wishes
            scaled = _scaled(validate(Settings, values), self.scale)
            return validate(Settings, values | scaled | overrides)
        except RattanError as error:
            raise RattanError(f"{where}{error}") from error

    def refuse_twins(self, names: Sequence[str]) -> None:
        """Two variants with the same settings would be reported as a finding about their names."""
        chosen = {name: self.settings_of(name) for name in names}
        for pair in combinations(names, 2):
            if len({(str(chosen[name]), self.study.variants[name].reverse) for name in pair}) > 1:
                continue
            both = f"variants {' and '.join(pair)}"
            one, other = map(replace(self, scale=1, overrides={}).settings_of, pair)
            erased = [name for name, value in one if value != getattr(other, name)]
            if not erased:
                raise RattanError(f"{self.path}: {both} have the same settings")
            causes = [flag(name) for name in erased if name in as_layer(self.overrides)]
            hint = "use --scale to shrink a study" if causes else "raise it"
            raise RattanError(
                f"{' and '.join(causes) or f'--scale {self.scale:g}'} would make {both} the same: "
                f"{hint}, or choose one of them with --only"
            )


def _scaled(settings: Settings, scale: float) -> dict[str, int]:
    scaled = {}
    for name in _SCALED if scale != 1 else ():
        # A BiGRU gives half of its width to each direction.
        multiple = 2 if name == "num_units" else 1
        if name == "num_units" and settings.has_transformer:
            multiple = math.lcm(2, settings.num_heads)
        if value := getattr(settings, name):
            scaled[name] = multiple * max(1, round(value * scale / multiple))
    return scaled


def _beside(path: Path, values: Mapping[str, Any]) -> dict[str, str]:
    """The files that a study names lie beside it, wherever it is run from."""
    names = ["encoder_type"] * (":" in str(values.get("encoder_type")))
    names += ["vocab_prefix"] * bool(values.get("vocab_prefix"))
    return {name: str(path.parent / str(values[name])) for name in names}
