"""The record of a run for programs: metrics.jsonl and TensorBoard's events."""

import json
from collections.abc import Mapping
from types import TracebackType
from typing import Self

from torch.utils.tensorboard import SummaryWriter

from rattan.models.folder import ModelFolder
from rattan.training.checkpoint import Progress


class MetricsLog:
    def __init__(self, folder: ModelFolder, progress: Progress) -> None:
        """Go on from `progress`, discarding whatever was logged after it."""
        self._file = folder.metrics_path.open("ab", buffering=0)
        self.size = self._file.truncate(min(progress.metrics_bytes, self._file.tell()))
        self._events = SummaryWriter(
            str(folder.path / "tensorboard"), purge_step=progress.step + 1, flush_secs=10
        )

    def write(self, step: int, seconds: float, figures: Mapping[str, float | None]) -> None:
        row = {"step": step, "seconds": round(seconds, 3), **figures}
        self.size += self._file.write((json.dumps(row) + "\n").encode())
        for name, figure in figures.items():
            if figure is not None:
                self._events.add_scalar(name, figure, step)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: type[BaseException] | BaseException | TracebackType | None) -> None:
        self._file.close()
        self._events.close()
