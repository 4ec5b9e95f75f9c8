"""Choosing what the user has not: the architecture, its size, and how hard and long to train.

The choices follow from the corpus and the kind of machine, never from a stopwatch, so that the
same command on the same machine makes the same model. docs/training.md gives the rules in words.
"""

import math
from bisect import bisect
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from rattan.errors import RattanError
from rattan.runtime.machine import Machine
from rattan.settings.resolve import layered, part_of, validate
from rattan.settings.schema import (
    STACKED_ENCODERS,
    TREE_ENCODERS,
    Settings,
    TextSettings,
    TrainingSettings,
)
from rattan.storage.model_folder import Record
from rattan.training.setup.cost_model import CorpusStats, Cost, nominal_flops

# Whoever names one of these wants a model of their own design, not a preset's.
_ARCHITECTURE = {
    *("encoder_type", "attention", "attention_architecture", "attention_query", "unit_type"),
    *("num_layers", "num_encoder_layers", "num_decoder_layers"),
    *("residual", "output_attention", "pass_hidden_state", "forget_bias"),
}
_OF_TRANSFORMERS = {"num_heads", "feedforward_size", "parent_scaled_heads"}
_PAIRS_FOR_A_TRANSFORMER = 25_000
_HOURS_UNLESS_TOLD = 3
# Of a time limit, preparing the data and the last validation take this, or a share of a short one.
_SECONDS_AROUND_TRAINING, _SHARE_AROUND_TRAINING = 60, 0.25
# A narrower model does better in a fixed time, until it has seen this many tokens a parameter.
_TOKENS_PER_PARAMETER = 1.5
# A short run on a large corpus does best with the batch and the vocabulary of a smaller one.
_TOKENS_PER_WORD_TO_LEARN = 8
_VALIDATIONS = 4
_MIN_STEPS = 300
_FINE_TUNING = {
    "lora_rank": 16,
    "drop_bad_pairs": True,
    "warmup_scheme": "linear",
    "decay_scheme": "linear",
    "patience": 0,
}
# In proportion to the size of each family's weights.
_RATES_OF_FAMILIES = {"t5": 0.003, "marian": 0.0003}
_EPOCHS_TO_FINE_TUNE, _MIN_STEPS_TO_FINE_TUNE = 4, 50


class _Size(NamedTuple):
    width: int
    layers: int
    min_words: int
    """Of a corpus that can fill it"""


class _Family(NamedTuple):
    sizes: tuple[_Size, ...]
    """From the largest down"""
    epochs: float
    """On 400,000 words"""
    batch: float
    """Tokens in a batch, over the root of the corpus's words"""
    dropout_epochs: tuple[float, float, float]
    """From how many epochs the dropout is 0.1, 0.2 and 0.3"""


_RECURRENT = _Family(
    sizes=(
        *(_Size(768, 2, 20_000_000), _Size(512, 2, 1_500_000), _Size(256, 2, 200_000)),
        *(_Size(192, 1, 0), _Size(128, 1, 0)),
    ),
    epochs=25,
    batch=2.5,
    dropout_epochs=(2, 8, 20),
)
_TRANSFORMER = _Family(
    sizes=(
        *(_Size(512, 6, 20_000_000), _Size(384, 5, 1_500_000), _Size(256, 4, 700_000)),
        *(_Size(192, 3, 200_000), _Size(128, 3, 0)),
    ),
    epochs=40,
    batch=3.5,
    dropout_epochs=(3, 15, 45),
)


def automatic_choices(
    overrides: Mapping[str, Any],
    stats: CorpusStats,
    machine: Machine,
    parent: Record | None = None,
) -> dict[str, Any]:
    """Values for settings that are not among the `overrides`, to be laid under them."""
    given = part_of(TrainingSettings, overrides)
    if not given.adapt:
        return {}
    if parent and parent.origin:
        chosen = _for_published_parent(overrides, stats, machine)
        return {name: value for name, value in chosen.items() if name not in overrides}
    chosen, is_fine_tuning = _recipe(overrides, stats, machine), parent is not None
    encoder = (chosen | dict(overrides)).get("encoder_type")
    family = _TRANSFORMER if encoder == "transformer" else _RECURRENT
    seconds = 60 * (given.minutes or 60 * _HOURS_UNLESS_TOLD)
    if given.minutes:
        seconds -= min(seconds * _SHARE_AROUND_TRAINING, _SECONDS_AROUND_TRAINING)
    runs_to_the_end = "num_train_steps" in overrides and not given.minutes
    chosen |= _for_so_much_text(stats.words, family, overrides, stats, machine)
    if not runs_to_the_end:
        narrowest = chosen | _of_size(family.sizes[-1], encoder, overrides)
        _, cost = _settings_and_cost(narrowest, overrides, stats, machine)
        tokens = seconds / cost.seconds_per_step * cost.tokens_per_step
        words = min(stats.words, tokens / _TOKENS_PER_WORD_TO_LEARN)
        chosen |= _for_so_much_text(words, family, overrides, stats, machine)
    epochs = min(60, max(4, family.epochs * math.pow(stats.words / 400_000, -0.25)))

    for size in (size for size in family.sizes if stats.words >= size.min_words):
        chosen |= _of_size(size, encoder, overrides)
        settings, cost = _settings_and_cost(chosen, overrides, stats, machine)
        wanted = max(_MIN_STEPS, epochs * cost.steps_per_epoch / (3 if is_fine_tuning else 1))
        wanted = given.num_train_steps if "num_train_steps" in overrides else wanted
        affordable = seconds / cost.seconds_per_step
        if affordable >= min(
            wanted, _TOKENS_PER_PARAMETER * cost.parameters / cost.tokens_per_step
        ):
            break
    steps = wanted if runs_to_the_end else max(1, min(wanted, affordable))
    # With a time limit the clock ends the run, however fast the machine proves to be.
    chosen["num_train_steps"] = _rounded(wanted if given.minutes else steps)
    chosen["warmup_steps"] = _rounded(min(steps / 20, 2000))
    # A model can overfit only as far as it sees the same pairs again.
    strength = bisect(family.dropout_epochs, steps / cost.steps_per_epoch)
    if "steps_per_stats" not in overrides:
        # If it cannot, its last weights are its best, and validating earlier only takes time.
        interval = steps / _VALIDATIONS if strength else 2 * steps
        chosen["steps_per_external_eval"] = _rounded(min(max(100, interval), 10_000))
    chosen |= {"dropout": strength / 10, "word_dropout": 0.1 if strength > 1 else 0.0}
    if settings.optimizer in ("adam", "muon"):
        chosen |= _rates(settings, steps, is_fine_tuning=is_fine_tuning)
    return {name: value for name, value in chosen.items() if name not in overrides}


def _settings_and_cost(
    chosen: Mapping[str, Any], overrides: Mapping[str, Any], stats: CorpusStats, machine: Machine
) -> tuple[Settings, Cost]:
    settings = validate(Settings, {**chosen, **overrides})
    return settings, Cost.of(settings, stats, machine, nominal_flops(machine))


def _for_so_much_text(
    words: float,
    family: _Family,
    overrides: Mapping[str, Any],
    stats: CorpusStats,
    machine: Machine,
) -> dict[str, int]:
    """The batch and the vocabulary, which grow with the root of the text."""
    # A small corpus needs many updates, and a GPU needs large ones to be busy.
    batch = min(8000, max(700, family.batch * math.sqrt(words)))
    chosen = {"batch_tokens": _rounded(batch * (1.5 if machine.is_cuda else 1))}
    if part_of(TextSettings, overrides).subword_option != "none":
        # It has room for every character and the 256 bytes.
        entries = max(min(5 * math.sqrt(words), 32_000), 1.25 * stats.characters + 600)
        chosen["vocab_size"] = _rounded(entries)
    return chosen


def _of_size(size: _Size, encoder: str | None, overrides: Mapping[str, Any]) -> dict[str, int]:
    has_depth = encoder not in (None, *STACKED_ENCODERS)
    width = {"num_units": _suiting_heads(size.width, overrides)}
    return width | ({"num_layers": size.layers} if has_depth else {})


def _for_published_parent(
    overrides: Mapping[str, Any], stats: CorpusStats, machine: Machine
) -> dict[str, Any]:
    """It knows the languages already, so it learns few weights, briefly and from real pairs."""
    chosen = layered([_FINE_TUNING])
    batch = min(4000, max(400, 1.6 * math.sqrt(stats.words)))
    chosen["batch_tokens"] = _rounded(batch * (4 if machine.is_cuda else 1))
    settings, cost = _settings_and_cost(chosen, overrides, stats, machine)
    rate = _RATES_OF_FAMILIES[settings.transformer_family] / (1 if settings.lora_rank else 4)
    affordable = 60 * (settings.minutes or 60 * _HOURS_UNLESS_TOLD) / cost.seconds_per_step
    wanted = max(_MIN_STEPS_TO_FINE_TUNE, _EPOCHS_TO_FINE_TUNE * cost.steps_per_epoch)
    steps = min(settings.num_train_steps if "num_train_steps" in overrides else wanted, affordable)
    chosen |= {"learning_rate": rate, "warmup_steps": _rounded(min(steps / 20, 500))}
    chosen["num_train_steps"] = _rounded(wanted if settings.minutes else max(1, steps))
    chosen["dropout"] = 0.1 if steps > 2 * cost.steps_per_epoch else 0.0
    if "steps_per_stats" not in overrides:
        # Validating so large a model takes as long as training it on three times the text.
        chosen["steps_per_external_eval"] = _rounded(max(steps / 2, 2000))
    return chosen


def _recipe(overrides: Mapping[str, Any], stats: CorpusStats, machine: Machine) -> dict[str, Any]:
    """The better of the two presets, less its architecture if the user has one in mind."""
    parts = overrides.get("encoder_type"), overrides.get("attention_architecture")
    if "transformer" in parts or (overrides.keys() & _OF_TRANSFORMERS and not any(parts)):
        return layered([{"preset": "transformer"}])
    design = _ARCHITECTURE & overrides.keys()
    if design == {"encoder_type"} and parts[0] in TREE_ENCODERS:
        return layered([{"preset": "rnn"}])
    has_design = bool(design)
    suits_transformer = machine.is_cuda and stats.pairs >= _PAIRS_FOR_A_TRANSFORMER
    recipe = layered([{"preset": "transformer" if suits_transformer and not has_design else "rnn"}])
    if not has_design:
        # A width that does not suit the preset leaves the plain defaults.
        with suppress(RattanError):
            validate(Settings, recipe | dict(overrides))
            return recipe
    return {name: value for name, value in recipe.items() if name not in _ARCHITECTURE}


def _suiting_heads(width: int, overrides: Mapping[str, Any]) -> int:
    heads = str(overrides.get("num_heads"))
    multiple = 2 * int(heads) if heads.isdecimal() and int(heads) else 1
    return -(-width // multiple) * multiple


def _rates(settings: Settings, steps: float, *, is_fine_tuning: bool) -> dict[str, float]:
    rate = min(0.005, (1.0 if settings.optimizer == "muon" else 0.85) / settings.num_units)
    if is_fine_tuning:
        # Decay would wear away what the parent knows and the new corpus does not repeat.
        return {"learning_rate": round(rate / 4, 5)}
    # What matters is rate x decay x steps: how many times over the run the weights are renewed.
    renewals = 3.2 * math.pow(steps / 1600, 0.4)
    decay = min(0.5, renewals / (max(rate, settings.learning_rate) * steps))
    return {"learning_rate": round(rate, 5), "weight_decay": round(decay, 3)}


def _rounded(number: float) -> int:
    """To two significant figures."""
    return round(float(f"{number:.2g}"))
