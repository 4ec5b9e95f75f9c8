"""Times one toolkit's loaded model through its own Python interface.

`python -m benchmarks.engines TASK.json` runs in that toolkit's environment, and so imports a
toolkit only when it is asked for. It writes its figures beside the task.
"""

import json
import sys
import time
from argparse import ArgumentParser
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

Translate = Callable[[list[str]], list[str]]

_TUNING_LINES, _TUNING_SINGLES, _SINGLES = 256, 8, 60
_STEADY_SECONDS = 15


def rattan_engine(model: str, precision: str, beam: int, _: int, gpu: bool) -> Translate:
    import rattan

    loaded = rattan.load(model, precision=precision, device="cuda" if gpu else "cpu")
    return lambda lines: loaded.translate(lines, tokenized=True, beam_width=beam)


def eole_engine(model: str, precision: str, beam: int, batch: int, gpu: bool) -> Translate:
    from eole.config.run import PredictConfig
    from eole.inference_engine import InferenceEnginePY

    search = {"beam_size": beam, "batch_size": batch, "top_k": int(beam == 1), "min_length": 1}
    place = {"gpu_ranks": [0] if gpu else [], "compute_dtype": precision}
    engine = InferenceEnginePY(PredictConfig(model_path=model, src="-", **search, **place))
    return lambda lines: [best for best, *_ in engine.infer_list(lines)[2]]


def opennmt_engine(model: str, precision: str, beam: int, batch: int, gpu: bool) -> Translate:
    from onmt import opts
    from onmt.inference_engine import InferenceEnginePY
    from onmt.utils.parse import ArgumentParser as Parser

    parser: ArgumentParser = Parser()
    opts.translate_opts(parser)
    flags = {"model": model, "src": "-", "precision": precision, "gpu": 0 if gpu else -1}
    flags |= {"beam_size": beam, "batch_size": batch, "min_length": 1, "max_length_ratio": 2}
    flags |= {"random_sampling_topk": int(beam == 1), "output": f"{model}.output"}
    options = parser.parse_args([f"--{name}={value}" for name, value in flags.items()])
    Parser._get_all_transform_translate(options)
    engine = InferenceEnginePY(options)
    return lambda lines: [best for best, *_ in engine.infer_list(lines)[1]]


def ctranslate2_engine(model: str, precision: str, beam: int, batch: int, gpu: bool) -> Translate:
    import os

    import ctranslate2

    device, workers = ("cuda", 1) if gpu else ("cpu", os.cpu_count())
    # It is fastest on a file with a worker a core, and on one sentence with all cores in one.
    many, one = (
        ctranslate2.Translator(model, device, compute_type=precision, **threads)
        for threads in ({"inter_threads": workers, "intra_threads": 1}, {"intra_threads": workers})
    )

    def translate(lines: list[str]) -> list[str]:
        sources = [line.split() for line in lines]
        results = (many if len(lines) > 1 else one).translate_batch(
            sources, beam_size=beam, max_batch_size=batch, max_decoding_length=100
        )
        return [" ".join(result.hypotheses[0]) for result in results]

    return translate


ENGINES = {
    "Rattan": rattan_engine,
    "Eole": eole_engine,
    "OpenNMT-py": opennmt_engine,
    "CTranslate2": ctranslate2_engine,
}


def time_toolkit(task: dict[str, Any], beam: int) -> dict[str, Any]:
    """Choose the precision and the batch size on the dev set, and time the test set with them."""
    dev, test = (Path(task[part]).read_text("utf-8").splitlines() for part in ("dev", "test"))

    def engine(precision: str, batch: int) -> Translate:
        translate = ENGINES[task["toolkit"]](task["model"], precision, beam, batch, task["gpu"])
        translate(dev[-2:])
        return translate

    def fastest(choices: list[tuple[str, int]], trial: Callable[[Translate], Any]) -> Any:
        if len(choices) == 1:
            return choices[0]
        return min(choices, key=lambda choice: _timed(trial, engine(*choice))[0])

    lines = dev if task["gpu"] else dev[:_TUNING_LINES]
    middle = task["batches"][len(task["batches"]) // 2]
    at_middle = [*product(task["precisions"], [middle])]
    precision, _ = fastest(at_middle, lambda translate: translate(lines))
    for_file = fastest([*product([precision], task["batches"])], lambda translate: translate(lines))
    seconds, outputs = _middle_pass(engine(*for_file), test, lines)

    for_one = fastest(at_middle, lambda translate: _one_by_one(translate, dev[:_TUNING_SINGLES]))
    spread = test[:: len(test) // _SINGLES][:_SINGLES]
    singly, _ = _middle_pass(partial(_one_by_one, engine(*for_one)), spread, dev[:_TUNING_SINGLES])
    return {
        "file": {"choice": for_file, "seconds": seconds / len(test), "outputs": outputs},
        "one": {"choice": for_one[:1], "seconds": singly / len(spread)},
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
