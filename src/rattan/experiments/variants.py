"""The settings of each variant: the study's own, scaled, and then the user's overrides."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

from rattan.errors import RattanError
from rattan.experiments.study import Study
from rattan.settings.resolve import as_layer, flag, layered, validate
from rattan.settings.schema import Settings

_SCALED = (
    *("num_units", "meta_size", "num_train_steps"),
    *("warmup_steps", "steps_per_stats", "steps_per_external_eval"),
)


def variant_settings(
    study: Study, path: Path, name: str, scale: float, overrides: Mapping[str, Any]
) -> Settings:
    """`path` is the study's file. An override is taken as it is given, and not scaled."""
    where = f"{path}: variant {name}: "
    values = layered(study.layers_of(name), where)
    if "random_seed" in values:
        raise RattanError(f"{where}give seeds = [...] in place of random_seed")
    try:
        own = validate(Settings, values)
        values |= _scaled(own, scale) | _beside(path, own) | as_layer(overrides)
        return validate(Settings, values)
    except RattanError as error:
        raise RattanError(f"{where}{error}") from error


def refuse_twins(
    study: Study, path: Path, names: Sequence[str], scale: float, overrides: Mapping[str, Any]
) -> None:
    """Two variants with the same settings would be reported as a finding about their names."""
    chosen = {name: variant_settings(study, path, name, scale, overrides) for name in names}
    for first, second in combinations(names, 2):
        is_same_way = study.variants[first].reverse == study.variants[second].reverse
        if not is_same_way or chosen[first] != chosen[second]:
            continue
        one, other = (variant_settings(study, path, name, 1, {}) for name in (first, second))
        erased = [name for name, value in one if value != getattr(other, name)]
        if not erased:
            raise RattanError(f"{path}: variants {first} and {second} have the same settings")
        causes = [flag(name) for name in erased if name in as_layer(overrides)]
        hint = "use --scale to shrink a study, or " if causes else "raise it, or "
        raise RattanError(
            f"{' and '.join(causes) or f'--scale {scale:g}'} would make variants {first} and "
            f"{second} the same: {hint}choose one of them with --only"
        )


def check_scale(scale: float) -> None:
    if not (math.isfinite(scale) and scale > 0):
        raise RattanError(f"scale (--scale) cannot be {scale}: it should be above 0")


def _scaled(settings: Settings, scale: float) -> dict[str, int]:
    scaled = {}
    for name in _SCALED if scale != 1 else ():
        # A BiGRU gives half of its width to each direction.
        multiple = 2 if name == "num_units" else 1
        if value := getattr(settings, name):
            scaled[name] = multiple * max(1, round(value * scale / multiple))
    return scaled


def _beside(path: Path, settings: Settings) -> dict[str, str]:
    """The files that a study names lie beside it, wherever it is run from."""
    files = {}
    if settings.custom_encoder:
        files["encoder_type"] = str(path.parent / settings.encoder_type)
    if settings.vocab_prefix:
        files["vocab_prefix"] = str(path.parent / settings.vocab_prefix)
    return files
