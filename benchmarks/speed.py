"""The tables of docs/speed.md, measured afresh."""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch

import rattan
from benchmarks.corpus import pair, plain_lines, unpack_iwslt15
from benchmarks.ctranslate2_speed import ctranslate2_table
from benchmarks.default_speed import cores_table, minutes_table
from benchmarks.input_speed import input_table
from benchmarks.rivals import Job, are_installed
from benchmarks.scale import scale_table, stream_table
from benchmarks.serve_speed import serving_table
from benchmarks.start_speed import start_table
from benchmarks.train_speed import training_table
from benchmarks.translate_speed import released_table, trained_model, translation_table

_MINUTES_FOR_MULTI30K = 2.5
_PARTS = (
    *("training", "cores", "minutes", "translating", "ctranslate2"),
    *("released", "inputs", "starting", "serving", "streaming", "scale"),
)


def _within_minutes(job: Job, limits: list[float], multi30k: list[Path] | None) -> Iterator[str]:
    sets = [pair(job.corpus, name) for name in ("train", "tst2012", "tst2013")]
    yield from minutes_table("IWSLT15", sets, limits, job.work)
    if multi30k:
        sets = [[Path(f"{prefix}.{code}") for code in ("en", "de")] for prefix in multi30k]
        yield ""
        yield from minutes_table("Multi30k", sets, [_MINUTES_FOR_MULTI30K], job.work)


def _beside_ctranslate2(job: Job, kept: Path, published: str | None) -> Iterator[str]:
    source = job.corpus / "tst2013.en"
    yield from ctranslate2_table(
        "Transformer", trained_model("transformer", job, kept), source, 500
    )
    if published:
        rattan.import_model(published, job.work / "published", src="en", tgt="de")
        plain = job.work / "plain.en"
        plain.write_text("".join(f"{line}\n" for line in plain_lines(job.corpus, "en")), "utf-8")
        yield ""
        yield from ctranslate2_table(published, job.work / "published", plain, 100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a folder with IWSLT15 en-vi")
    parser.add_argument("--rivals", default=sys.executable, help="their Python")
    parser.add_argument("--parts", nargs="+", choices=_PARTS, default=_PARTS)
    parser.add_argument("--only", default="", help="the models with this in their names")
    parser.add_argument("--models", type=Path, default=Path(".benchmark-models"), help="kept there")
    parser.add_argument("--reports", type=int, default=3, help="how many to take the median of")
    parser.add_argument("--minutes", nargs="+", type=float, default=[5], help="limits to train in")
    parser.add_argument(
        "--multi30k", nargs=3, type=Path, metavar="PREFIX", help="of its train, dev and test files"
    )
    parser.add_argument("--published", metavar="NAME", help="an English-German model to import")
    parser.add_argument("--released", type=Path, help="a folder with an earlier Rattan installed")
    parser.add_argument("--cpu", action="store_true", help="even if there is a GPU")
    options = parser.parse_args()
    if options.released and not (options.released / "rattan").is_dir():
        parser.error(f"{options.released} holds no Rattan")
    gpu = torch.cuda.is_available() and not options.cpu
    python = options.rivals if are_installed(options.rivals) else None
    if python is None:
        print(f"{options.rivals} lacks the rivals, so Rattan is timed alone.", file=sys.stderr)
    kept = options.models.resolve()
    tables = {
        "training": lambda job: training_table(python, job, options.reports, options.only),
        "cores": lambda job: cores_table(job, options.reports),
        "minutes": lambda job: _within_minutes(job, options.minutes, options.multi30k),
        "ctranslate2": lambda job: _beside_ctranslate2(job, kept, options.published),
        "translating": lambda job: translation_table(python, job, kept, options.only),
        "released": lambda job: (
            released_table(options.released.resolve(), job, kept)
            if options.released
            else ["That needs --released."]
        ),
        "inputs": lambda job: input_table(job, kept),
        "starting": lambda job: start_table(python, job, kept),
        "serving": lambda job: serving_table(job, kept),
        "streaming": lambda job: stream_table(job, kept),
        "scale": scale_table,
    }
    place = torch.cuda.get_device_name() if gpu else torch.cpu.get_capabilities()["cpu_name"]
    print(f"{place}, {torch.get_num_threads()} cores, PyTorch {torch.__version__}")
    for part in options.parts:
        with tempfile.TemporaryDirectory() as folder:
            corpus = unpack_iwslt15(options.corpus, Path(folder, "corpus"))
            job = Job(corpus=corpus, work=Path(folder), units=512, steps_per_report=1, gpu=gpu)
            print(f"\n## {part.capitalize()}\n")
            for line in tables[part](job):
                print(line, flush=True)


if __name__ == "__main__":
    main()
