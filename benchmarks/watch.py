"""Running a trainer until it has reported often enough, and noting its speed and memory."""

import contextlib
import os
import re
import shutil
import statistics
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import psutil

_SECONDS_BETWEEN_LOOKS = 0.25


@dataclass(frozen=True)
class Trainer:
    name: str
    command: Sequence[str | Path]
    speed_pattern: str
    """Finds target tokens a second in the trainer's own log."""
    environment: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Measurement:
    speeds: list[float]
    peak_megabytes: float
    """Resident memory of the trainer and its children; shared pages are counted once."""
    peak_gpu_megabytes: float

    @property
    def speed(self) -> float:
        return statistics.median(self.speeds)


def measure(trainer: Trainer, log: Path, *, warm_up: int, reports: int, gpu: bool) -> Measurement:
    """Ignore the first `warm_up` reports, take the next `reports`, and end the trainer."""
    speeds: list[float] = []
    peak = peak_gpu = 0.0
    gpu_in_use_before = _gpu_megabytes() if gpu else 0.0
    with log.open("wb") as output:
        process = psutil.Popen(
            [str(part) for part in trainer.command],
            stdout=output,
            stderr=subprocess.STDOUT,
            env=os.environ | dict(trainer.environment),
        )
    try:
        while len(speeds) < warm_up + reports:
            has_ended = process.poll() is not None
            found = re.findall(trainer.speed_pattern, log.read_text("utf-8", "replace"))
            speeds = [float(speed.replace(",", "")) for speed in found]
            if has_ended and len(speeds) < warm_up + reports:
                raise SystemExit(f"{trainer.name} failed:\n{log.read_text('utf-8')[-2000:]}")
            peak = max(peak, _megabytes(process))
            if gpu:
                peak_gpu = max(peak_gpu, _gpu_megabytes() - gpu_in_use_before)
            time.sleep(_SECONDS_BETWEEN_LOOKS)
    finally:
        for member in _family(process):
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()
    return Measurement(speeds[warm_up : warm_up + reports], peak, peak_gpu)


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
