"""Writing the synthetic phrasebook out, and training on it as on any corpus."""

from pathlib import Path
from typing import Any

import rattan
from rattan.demo.phrasebook import Entry, phrasebook
from rattan.files import write_atomically

_SPLITS = {"train": 12_000, "dev": 200, "test": 300}
_RECIPE: dict[str, Any] = {
    "subword_option": "none",
    "num_units": 96,
    "dropout": 0.1,
    "num_train_steps": 1000,
    "learning_rate": 0.005,
    "steps_per_external_eval": 250,
}


def write_phrasebook(folder: Path) -> list[Entry]:
    """Write SPLIT.en, SPLIT.vi and SPLIT.en.conllu for each split, and give the test entries."""
    folder.mkdir(parents=True, exist_ok=True)
    entries = phrasebook(sum(_SPLITS.values()))
    for split, size in _SPLITS.items():
        part, entries = entries[:size], entries[size:]
        for suffix, texts in zip(("en", "vi", "en.conllu"), zip(*part, strict=True), strict=True):
            content = "".join(f"{text}\n" for text in texts)
            write_atomically(folder / f"{split}.{suffix}", content.encode())
    return part


def train_on_phrasebook(corpus: Path, out: Path, **settings: Any) -> "rattan.Translator":
    train, dev = ((corpus / f"{split}.en", corpus / f"{split}.vi") for split in ("train", "dev"))
    return rattan.train(train, out, dev=dev, **_RECIPE | settings)
