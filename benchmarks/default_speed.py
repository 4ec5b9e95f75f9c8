"""What a user with no settings gets: speed from more cores, and BLEU from so many minutes."""

import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import rattan
from benchmarks.rivals import Job
from benchmarks.train_speed import corpus_flags
from benchmarks.watch import Trainer, measure, run
from rattan.formats.lines import read_lines

_ROUNDS = 3


def cores_table(job: Job, reports: int) -> Iterator[str]:
    """The rows take turns, since a shared machine's speed changes. Each figure is a median."""
    # The model's size is given, or it would grow with the cores.
    flags = "--num-units 192 --num-layers 1 --vocab-size 4000 --batch-tokens 1600 --device cpu"
    flags += " --steps-per-stats 10 --steps-per-external-eval 100000"
    shared = *corpus_flags(job.corpus), *flags.split(), "--cache", job.work / "cache"

    def train_on(cores: int) -> tuple[float, float]:
        folder = Path(tempfile.mkdtemp(dir=job.work))
        trainer = _trainer(folder / "model", *shared, "--threads", str(cores))
        found = measure(trainer, folder / "log", warm_up=1, reports=reports, gpu=False)
        return found.speed, found.peak_megabytes

    counts = [2**power for power in range((os.cpu_count() or 1).bit_length())]
    rows = {str(cores): [cores] for cores in counts}
    # Cores share their caches and memory, so this is the most that any design could gain.
    rows[f"{counts[-1]}, as separate runs"] = [1] * counts[-1]
    with ThreadPoolExecutor(counts[-1]) as pool:
        rounds = np.array(
            [
                [np.sum([*pool.map(train_on, runs)], axis=0) for runs in rows.values()]
                for _ in range(_ROUNDS)
            ]
        )
    gains = rounds[..., 0] / rounds[:, :1, 0]
    yield "| Cores | Tokens/s | Against one core | Its range | MB |\n|---|---|---|---|---|"
    for name, (speed, megabytes), own in zip(rows, np.median(rounds, axis=0), gains.T, strict=True):
        gain = f"{np.median(own):.2f} | {own.min():.2f} to {own.max():.2f}"
        yield f"| {name} | {speed:,.0f} | {gain} | {megabytes:,.0f} |"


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
