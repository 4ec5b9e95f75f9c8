"""Rattan turns a parallel corpus into a translator.

    model = rattan.train(train=("a.en", "a.vi"), out="model")
    model = rattan.load("model")
    outputs = model.translate(["Good morning."])
    rattan.score(outputs, [references]).bleu

Names are imported on first use, so that commands which run no model never wait for torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rattan.errors import RattanError
    from rattan.evaluation.metrics import Score, score
    from rattan.models.folder import info
    from rattan.search.translator import Translation, Translator, load
    from rattan.training.run import train

__all__ = ["RattanError", "Score", "Translation", "Translator", "info", "load", "score", "train"]

_HOMES = {
    "RattanError": "errors",
    "Score": "evaluation.metrics",
    "Translation": "search.translator",
    "Translator": "search.translator",
    "info": "models.folder",
    "load": "search.translator",
    "score": "evaluation.metrics",
    "train": "training.run",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rattan' has no attribute {name!r}")
    return getattr(import_module(f"rattan.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
