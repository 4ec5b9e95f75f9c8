"""Running a program until it ends or has reported often enough, noting its speed and memory."""

import contextlib
import os
import re
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

import psutil

_SECONDS_BETWEEN_LOOKS, _LOOKS_PER_WEIGHING = 0.02, 15


@dataclass(frozen=True)
class Trainer:
    name: str
    command: Sequence[str | Path]
    speed_pattern: str = ""
    """Finds target tokens a second in the trainer's own log."""
    environment: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Measurement:
    speeds: list[float]
    seconds: float
    peak_megabytes: float
    """Resident memory of the trainer and its children; shared pages are counted once."""
    peak_gpu_megabytes: float

    @property
    def speed(self) -> float:
        return statistics.median(self.speeds)


def measure(
    trainer: Trainer,
    log: Path,
    *,
    warm_up: int,
    reports: int,
    gpu: bool,
    is_hopeless: Callable[[float], bool] | None = None,
) -> Measurement:
    """Ignore the first `warm_up` reports, take the next `reports`, and end the trainer."""
    speeds: list[float] = []

    def has_reported() -> bool:
        found = re.findall(trainer.speed_pattern, log.read_text("utf-8", "replace"))
        speeds[:] = [float(speed.replace(",", "")) for speed in found[warm_up:]]
        return len(speeds) >= reports or bool(speeds and is_hopeless and is_hopeless(max(speeds)))

    return replace(_watch(trainer, log, has_reported, gpu=gpu), speeds=speeds[:reports])


def run(trainer: Trainer, log: Path) -> Measurement:
    """To its end."""
    return _watch(trainer, log, None, gpu=False)


def _watch(
    trainer: Trainer, log: Path, is_enough: Callable[[], bool] | None, *, gpu: bool
) -> Measurement:
    peak = peak_gpu = 0.0
    gpu_in_use_before = _gpu_megabytes() if gpu else 0.0
    start = time.perf_counter()
    with log.open("wb") as output:
        process = psutil.Popen(
            [str(part) for part in trainer.command],
            stdout=output,
            stderr=subprocess.STDOUT,
            env=os.environ | dict(trainer.environment),
        )
    try:
        for look in count():
            status = process.poll()
            if is_enough() if is_enough else status == 0:
                break
            if status is not None:
                raise SystemExit(f"{trainer.name} failed:\n{log.read_text('utf-8')[-2000:]}")
            if look % _LOOKS_PER_WEIGHING == _LOOKS_PER_WEIGHING - 1:
                peak = max(peak, _megabytes(process))
                peak_gpu = max(peak_gpu, _gpu_megabytes() - gpu_in_use_before) if gpu else 0.0
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        return Measurement([], time.perf_counter() - start, peak, peak_gpu)
    finally:
        for member in _family(process):
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()


def _family(process: psutil.Process) -> list[psutil.Process]:
    try:
        return [process, *process.children(recursive=True)]
    except psutil.NoSuchProcess:
        return []


def _megabytes(process: psutil.Process) -> float:
    total = 0
    for member in _family(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            memory = member.memory_info()
            # A child's file-backed pages are mostly the libraries that its parent has loaded.
            total += memory.rss - (0 if member is process else getattr(memory, "shared", 0))
    return total / 1e6


def _gpu_megabytes() -> float:
    """In use on all GPUs, since a container often hides which process holds what."""
    if not shutil.which("nvidia-smi"):
        return 0.0
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    mebibytes = re.findall(r"\d+", subprocess.run(query, capture_output=True, text=True).stdout)
    return sum(map(int, mebibytes)) * 2**20 / 1e6
