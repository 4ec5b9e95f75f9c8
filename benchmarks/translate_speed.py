"""Translation speed on IWSLT15's tst2013. Every toolkit is given the same weights."""

import json
import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import rattan
from benchmarks import rivals, twins
from benchmarks.corpus import pair
from benchmarks.rivals import Job
from benchmarks.train_speed import TRANSFORMER_FLAGS, corpus_flags
from benchmarks.watch import Trainer, run
from rattan.formats.lines import read_lines

_COMMON = (
    "--src-max-len 50 --tgt-max-len 50 --steps-per-external-eval 100000 --tie-projection false "
    "--copy-unknown false --dropout 0"
)
_RECIPES = {
    "lstm": f"{_COMMON} --adapt false --num-units 512 --encoder-type uni --batch-tokens 1200 "
    "--learning-rate 0.002 --warmup-steps 50 --decay-scheme linear --length-penalty average",
    "transformer": f"{_COMMON} {TRANSFORMER_FLAGS} --num-units 256 --batch-tokens 2000",
    "rnn": "--preset rnn",
}
_NAMES = {"lstm": "LSTM", "transformer": "Transformer", "rnn": "`rnn`"}
_BEAMS = {5: "beam 5", 1: "greedy"}
_HEADINGS = (
    "| Model, search | Toolkit | File: sentences/s | Settings | Ratio | BLEU | Words per line "
    "| One sentence: ms | Settings | Ratio | MB |",
    "|---" * 11 + "|",
)


def trained_model(kind: str, job: Job, kept: Path, released: Path | None = None) -> Path:
    """Trained for a few minutes: enough for outputs of a natural length.

    released: the folder of another version of Rattan, which is to train it
    """
    folder = kept / (f"{kind}-released" if released else kind)
    if not (folder / "model.safetensors").exists():
        command = [sys.executable, "-m", "rattan", "train", "--out", folder]
        command += [*corpus_flags(job.corpus), *_RECIPES[kind].split()]
        # The rivals' copies of a model need its whole words.
        command += [] if kind == "rnn" else ["--vocab-prefix", job.corpus / "vocab"]
        command += ["--minutes", "1" if job.gpu else "5"]
        path = {"PYTHONPATH": str(released)} if released else {}
        run(Trainer("Rattan", command, environment=path), job.work / "log")
    return folder


def rival_models(python: str, kind: str, folder: Path, job: Job) -> dict[str, Path]:
    """They are made by one update on the dev set, and then given Rattan's weights."""
    small = job.work / "small"
    small.mkdir(exist_ok=True)
    for language in ("en", "vi"):
        for name, origin in (("train", "tst2012"), ("vocab", "vocab")):
            (small / f"{name}.{language}").write_bytes(
                (job.corpus / f"{origin}.{language}").read_bytes()
            )
    make = twins.lstm_twins if kind == "lstm" else twins.transformer_twins
    return make(python, folder, replace(job, corpus=small, work=job.work / kind, gpu=False))


def translation_table(python: str | None, job: Job, kept: Path, only: str) -> Iterator[str]:
    yield from _HEADINGS
    for kind in (kind for kind in ("lstm", "transformer") if only in _NAMES[kind]):
        folder = trained_model(kind, job, kept)
        results = {"Rattan": _time("Rattan", sys.executable, folder, job)}
        if python:
            models = rival_models(python, kind, folder, job)
            if kind == "transformer":
                models["CTranslate2"] = job.work / "ctranslate2"
                rattan.export(folder, models["CTranslate2"], format="ctranslate2")
            for toolkit, model in models.items():
                results[toolkit] = _time(toolkit, python, model, job, job.work / kind)
        yield from _rows(kind, results, job)


def released_table(released: Path, job: Job, kept: Path) -> Iterator[str]:
    """Against an earlier Rattan. That trains the models, since it cannot open later formats."""
    yield from _HEADINGS
    for kind in ("rnn", "lstm"):
        folder = trained_model(kind, job, kept, released)
        results = {
            toolkit: _time(toolkit, sys.executable, folder, job, path)
            for toolkit, path in (("Rattan", None), ("Released", released))
        }
        yield from _rows(kind, results, job)


def _rows(kind: str, results: dict[str, tuple[Any, float]], job: Job) -> Iterator[str]:
    references = list(read_lines(pair(job.corpus, "tst2013")[1]))
    for beam, search in _BEAMS.items():
        ours = results["Rattan"][0][str(beam)]
        for toolkit, (figures, megabytes) in results.items():
            file, one = (figures[str(beam)][part] for part in ("file", "one"))
            bleu = rattan.score(file["outputs"], [references], tokenize="none").bleu
            words = sum(len(line.split()) for line in file["outputs"]) / len(references)
            ratios = [
                "" if toolkit == "Rattan" else f"{own['seconds'] / ours[part]['seconds']:.2f}"
                for part, own in (("file", file), ("one", one))
            ]
            cells = [
                *(f"{_NAMES[kind]}, {search}", toolkit, f"{1 / file['seconds']:,.0f}"),
                *(_describe(*file["choice"]), ratios[0]),
                *(f"{bleu:.1f}", f"{words:.1f}", f"{1000 * one['seconds']:.1f}"),
                *(_describe(*one["choice"]), ratios[1], f"{megabytes:,.0f}"),
            ]
            yield f"| {' | '.join(cells)} |"


def _describe(precision: str, batch: int, threads: int) -> str:
    return precision + f", batch {batch}" * bool(batch) + f", threads {threads}" * bool(threads)


def _time(
    toolkit: str, python: str, model: Path, job: Job, modules: Path | None = None
) -> tuple[Any, float]:
    """The figures for each beam width, and the peak memory.

    modules: a folder from which the toolkit imports first
    """
    is_rattan = toolkit in ("Rattan", "Released")
    precisions = {
        "Eole": rivals.eole_precisions(job),
        "OpenNMT-py": rivals.opennmt_precisions(job),
        "CTranslate2": ["bfloat16" if job.gpu else "int8"],
    }
    batches = [256, 512, 1024] if job.gpu else [32, 64, 128]
    cores = 1 if job.gpu else os.cpu_count()
    threads = [count for count in range(1, cores + 1) if cores % count == 0]
    task = {"toolkit": toolkit, "model": str(model), "gpu": job.gpu, "beams": list(_BEAMS)}
    task |= {
        "precisions": precisions.get(toolkit, ["auto"]),
        "batches": [0] if is_rattan else batches,
    }
    task |= {"threads": threads if toolkit == "CTranslate2" else [0]}
    task |= {"dev": str(job.corpus / "tst2012.en"), "test": str(job.corpus / "tst2013.en")}
    path = job.work / "task.json"
    path.write_text(json.dumps(task), encoding="utf-8")
    command = [python, "-m", "benchmarks.engines", path]
    environment = rivals.environment(modules) if modules else {}
    ran = run(Trainer(toolkit, command, environment=environment), job.work / "log")
    return json.loads(path.with_suffix(".result").read_bytes()), ran.peak_megabytes
