"""Times one toolkit's loaded model through its own Python interface.

`python -m benchmarks.engines TASK.json` runs in that toolkit's environment, and so imports a
toolkit only when it is asked for. It writes its figures beside the task.
"""

import json
import os
import sys
import time
from argparse import ArgumentParser
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

Translate = Callable[[list[str]], list[str]]

_TUNING_LINES, _TUNING_SINGLES, _SINGLES = 256, 8, 60
_STEADY_SECONDS = 15


class Choice(NamedTuple):
    """The settings that are tuned. 0 leaves one to the toolkit."""

    precision: str
    batch: int
    threads: int
    """That share one batch"""


def rattan_engine(model: str, choice: Choice, beam: int, gpu: bool) -> Translate:
    from rattan.system.process import claim_process

    # With malloc tuned, as in `rattan translate`.
    claim_process()
    return released_engine(model, choice, beam, gpu)


def released_engine(model: str, choice: Choice, beam: int, gpu: bool) -> Translate:
    """Whichever Rattan is first on the path. Version 0.1.0 tunes malloc by itself."""
    import rattan

    loaded = rattan.load(model, precision=choice.precision, device="cuda" if gpu else "cpu")
    return lambda lines: loaded.translate(lines, tokenized=True, beam_width=beam)


def eole_engine(model: str, choice: Choice, beam: int, gpu: bool) -> Translate:
    from eole.config.run import PredictConfig
    from eole.inference_engine import InferenceEnginePY

    precision, batch, _ = choice
    search = {"beam_size": beam, "batch_size": batch, "top_k": int(beam == 1), "min_length": 1}
    place = {"gpu_ranks": [0] if gpu else [], "compute_dtype": precision}
    engine = InferenceEnginePY(PredictConfig(model_path=model, src="-", **search, **place))
    return lambda lines: [best for best, *_ in engine.infer_list(lines)[2]]


def opennmt_engine(model: str, choice: Choice, beam: int, gpu: bool) -> Translate:
    from onmt import opts
    from onmt.inference_engine import InferenceEnginePY
    from onmt.utils.parse import ArgumentParser as Parser

    precision, batch, _ = choice
    parser: ArgumentParser = Parser()
    opts.translate_opts(parser)
    flags = {"model": model, "src": "-", "precision": precision, "gpu": 0 if gpu else -1}
    flags |= {"beam_size": beam, "batch_size": batch, "min_length": 1, "max_length_ratio": 2}
    flags |= {"random_sampling_topk": int(beam == 1), "output": f"{model}.output"}
    options = parser.parse_args([f"--{name}={value}" for name, value in flags.items()])
    Parser._get_all_transform_translate(options)
    engine = InferenceEnginePY(options)
    return lambda lines: [best for best, *_ in engine.infer_list(lines)[1]]


def ctranslate2_engine(model: str, choice: Choice, beam: int, gpu: bool) -> Translate:
    import ctranslate2

    translator = ctranslate2.Translator(
        model,
        "cuda" if gpu else "cpu",
        compute_type=choice.precision,
        inter_threads=1 if gpu else os.cpu_count() // choice.threads,
        intra_threads=choice.threads,
    )

    def translate(lines: list[str]) -> list[str]:
        sources = [line.split() for line in lines]
        results = translator.translate_batch(
            sources, beam_size=beam, max_batch_size=choice.batch, max_decoding_length=100
        )
        return [" ".join(result.hypotheses[0]) for result in results]

    return translate


ENGINES = {
    "Rattan": rattan_engine,
    "Released": released_engine,
    "Eole": eole_engine,
    "OpenNMT-py": opennmt_engine,
    "CTranslate2": ctranslate2_engine,
}


def time_toolkit(task: dict[str, Any], beam: int) -> dict[str, Any]:
    """Choose the settings on the dev set, and time the test set with them."""
    dev, test = (Path(task[part]).read_text("utf-8").splitlines() for part in ("dev", "test"))

    def engine(choice: Choice) -> Translate:
        translate = ENGINES[task["toolkit"]](task["model"], choice, beam, task["gpu"])
        translate(dev[-2:])
        return translate

    def fastest(trial: Callable[[Translate], Any], *values: list[Any]) -> Choice:
        choices = [Choice(*one) for one in product(*values)]
        if len(choices) == 1:
            return choices[0]
        return min(choices, key=lambda choice: _timed(trial, engine(choice))[0])

    precisions, batches, threads = task["precisions"], task["batches"], task["threads"]
    lines, singles = dev if task["gpu"] else dev[:_TUNING_LINES], dev[:_TUNING_SINGLES]
    middle = [batches[len(batches) // 2]]
    # A file has a batch for every core, so its batches get the fewest threads.
    best = fastest(lambda translate: translate(lines), precisions, middle, threads[:1])
    for_file = fastest(lambda translate: translate(lines), [best.precision], batches, threads[:1])
    seconds, outputs = _middle_pass(engine(for_file), test, lines)

    for_one = fastest(partial(_one_by_one, lines=singles), precisions, middle, threads)
    spread = test[:: len(test) // _SINGLES][:_SINGLES]
    singly, _ = _middle_pass(partial(_one_by_one, engine(for_one)), spread, singles)
    return {
        "file": {"choice": for_file, "seconds": seconds / len(test), "outputs": outputs},
        "one": {"choice": for_one._replace(batch=0), "seconds": singly / len(spread)},
    }


def _middle_pass(
    work: Callable[[list[str]], Any], lines: list[str], warm_up: list[str]
) -> tuple[float, Any]:
    """The median of three timings, or the only one where that is long enough to be steady."""
    work(warm_up)
    passes = [_timed(work, lines)]
    if passes[0][0] < _STEADY_SECONDS:
        passes += [_timed(work, lines) for _ in range(2)]
    return sorted(passes, key=lambda timing: timing[0])[len(passes) // 2]


def _one_by_one(translate: Translate, lines: list[str]) -> None:
    for line in lines:
        translate([line])


def _timed(function: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


if __name__ == "__main__":
    path = Path(sys.argv[1])
    task = json.loads(path.read_bytes())
    figures = {beam: time_toolkit(task, beam) for beam in task["beams"]}
    path.with_suffix(".result").write_text(json.dumps(figures), encoding="utf-8")
