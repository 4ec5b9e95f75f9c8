"""Training speed and peak memory on IWSLT15, beside OpenNMT-py and Eole, in one run."""

import argparse
import sys
import tempfile
from pathlib import Path

import torch

from benchmarks.corpus import pair, unpack_iwslt15
from benchmarks.rivals import Job, are_installed, rival_trainers
from benchmarks.watch import Measurement, Trainer, measure


def rattan_trainer(name: str, job: Job, *flags: str | Path) -> Trainer:
    """The real command, with its preset's full length; the benchmark ends it early."""
    command = [
        *(sys.executable, "-m", "rattan", "train", "--out", job.work / name),
        *("--vocab-prefix", job.corpus / "vocab", "--device", "cuda" if job.gpu else "cpu"),
        *("--num-units", str(job.units), "--steps-per-stats", str(job.steps_per_report)),
        # The rivals are not stopped for dev checks either.
        *("--steps-per-external-eval", "100000", *flags),
    ]
    return Trainer(name, command, r"([\d,]+) tokens/s")


def print_table(results: dict[str, Measurement], job: Job, baseline: str) -> None:
    print(f"\n{job.units} units on the {'GPU' if job.gpu else 'CPU'}, torch {torch.__version__}\n")
    print(f"| Trainer | Target tokens/s | Range | Against {baseline} | Peak memory, MB |")
    print("|---|---|---|---|---|")
    for name, result in results.items():
        spread = f"{min(result.speeds):,.0f} to {max(result.speeds):,.0f}"
        ratio = result.speed / results[baseline].speed
        on_gpu = f", and {result.peak_gpu_megabytes:,.0f} on the GPU" if job.gpu else ""
        memory = f"{result.peak_megabytes:,.0f}{on_gpu}"
        print(f"| {name} | {result.speed:,.0f} | {spread} | {ratio:.2f} | {memory} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a folder with IWSLT15 en-vi")
    parser.add_argument("--rivals", default=sys.executable, help="their Python")
    parser.add_argument("--units", type=int, nargs="+", default=[128, 512])
    parser.add_argument("--reports", type=int, default=5, help="how many to take the median of")
    parser.add_argument("--cpu", action="store_true", help="even if there is a GPU")
    arguments = parser.parse_args()
    gpu = torch.cuda.is_available() and not arguments.cpu
    has_rivals = are_installed(arguments.rivals)
    if not has_rivals:
        print(f"{arguments.rivals} lacks the rivals, so Rattan is timed alone.", file=sys.stderr)

    for units in arguments.units:
        with tempfile.TemporaryDirectory() as folder:
            work = Path(folder)
            corpus = unpack_iwslt15(arguments.corpus, work / "corpus")
            steps = 50 if gpu else max(5, 2560 // units)
            job = Job(corpus=corpus, work=work, units=units, steps_per_report=steps, gpu=gpu)
            flags = ["--preset", "iwslt15", "--train", *pair(corpus, "train")]
            flags += ["--dev", *pair(corpus, "tst2012")]
            rivals = rival_trainers(arguments.rivals, job) if has_rivals else []
            trainers = [
                rattan_trainer("Rattan", job, *flags),
                rattan_trainer("Rattan, not compiled", job, *flags, "--compile", "off"),
                *rivals,
            ]
            results = {}
            for trainer in trainers:
                print(f"Timing {trainer.name} at {units} units", file=sys.stderr)
                # On a GPU Rattan warms up for an epoch, by when it has captured every shape.
                warm_up = 1100 // steps if gpu and trainer.name.startswith("Rattan") else 1
                results[trainer.name] = measure(
                    trainer, work / "log", warm_up=warm_up, reports=arguments.reports, gpu=gpu
                )
            names = [rival.name for rival in rivals]
            print_table(results, job, max(names, key=lambda n: results[n].speed, default="Rattan"))


if __name__ == "__main__":
    main()
