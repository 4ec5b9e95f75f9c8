"""What a user with no settings gets: speed from more cores, and BLEU from so many minutes."""

import os
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import rattan
from benchmarks.rivals import Job
from benchmarks.train_speed import corpus_flags
from benchmarks.watch import Measurement, Trainer, measure, run
from rattan.formats.lines import read_lines


def cores_table(job: Job, reports: int) -> Iterator[str]:
    """The model's size is given, or it would grow with the cores."""
    flags = "--num-units 192 --num-layers 1 --vocab-size 4000 --batch-tokens 1600 --device cpu"
    flags += " --steps-per-stats 40 --steps-per-external-eval 100000"

    def train_on(cores: int, name: str) -> Measurement:
        own = *corpus_flags(job.corpus), *flags.split(), "--threads", str(cores)
        trainer = _trainer(job.work / name, *own)
        return measure(trainer, job.work / f"{name}.log", warm_up=2, reports=reports, gpu=False)

    yield "| Cores | Tokens/s | Against one core | MB |\n|---|---|---|---|"
    speeds, counts = [], [2**power for power in range((os.cpu_count() or 1).bit_length())]
    for cores in counts:
        found = train_on(cores, f"cores-{cores}")
        speeds.append(found.speed)
        gain = found.speed / speeds[0]
        yield f"| {cores} | {found.speed:,.0f} | {gain:.2f} | {found.peak_megabytes:,.0f} |"
    # Cores share their caches and memory, so this is the most that any design could gain.
    runs = counts[-1]
    with ThreadPoolExecutor(runs) as pool:
        separate = [*pool.map(train_on, [1] * runs, map(str, range(runs)))]
    total, megabytes = np.sum([(one.speed, one.peak_megabytes) for one in separate], axis=0)
    gain = total / speeds[0]
    yield f"| {runs}, as separate runs | {total:,.0f} | {gain:.2f} | {megabytes:,.0f} |"


def minutes_table(
    name: str, sets: Sequence[list[Path]], limits: Sequence[float], work: Path
) -> Iterator[str]:
    """sets: the files for training, dev and test"""
    train, dev, test = sets
    yield f"| {name}: `--minutes` | Seconds | Updates | Dev BLEU | Test BLEU |\n" + "|---" * 5 + "|"
    for minutes in limits:
        out = work / f"{name}-{minutes:g}"
        files = ["--train", *train, "--dev", *dev, "--test", *test]
        trainer = _trainer(out, *files, "--minutes", str(minutes))
        seconds, info = run(trainer, work / "log").seconds, rattan.info(out)
        score = rattan.score([*read_lines(out / "output_test")], [[*read_lines(test[1])]])
        figures = f"{seconds:.0f} | {info['step']:,} | {info['dev']['bleu']:.1f} | {score.bleu:.1f}"
        yield f"| {minutes:g} | {figures} |"


def _trainer(out: Path, *flags: str | Path) -> Trainer:
    """It starts with an empty compiler cache, as a new user's run does."""
    command = [sys.executable, "-m", "rattan", "train", "--out", out, *flags]
    cache = {"TORCHINDUCTOR_CACHE_DIR": f"{out}-compiled"}
    return Trainer("Rattan", command, r"([\d,]+) tokens/s", cache)
