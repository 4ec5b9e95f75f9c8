"""A Transformer's speed of translating, beside CTranslate2 in int8 on the same weights.

Both go from text to text through the model's own vocabularies. For a file, CTranslate2 gets the
batch size that is fastest on the first lines, and the others are timed. For one sentence, its
better number of threads counts.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

import rattan
from rattan.formats.lines import read_lines

Translate = Callable[[list[str]], list[str]]

_LINES_TO_TUNE, _SINGLES, _PASSES = 64, 20, 3


def rival(export: Path, model: rattan.Translator, beam: int, batch: int, threads: int) -> Translate:
    """threads: that share one batch"""
    import ctranslate2

    workers = max(1, (os.cpu_count() or 1) // threads)
    translator = ctranslate2.Translator(
        str(export), compute_type="int8", inter_threads=workers, intra_threads=threads
    )
    source, target = model.codec.source, model.codec.target
    names = source.vocabulary.entries
    ids = {name: id_ for id_, name in enumerate(target.vocabulary.entries)}

    def translate(lines: list[str]) -> list[str]:
        tokens = [[names[id_] for id_ in own] for own in source.encode(lines, tokenized=True)]
        limit = 2 * max(map(len, tokens)) + 10
        results = translator.translate_batch(
            tokens, beam_size=beam, max_batch_size=batch, max_decoding_length=limit
        )
        return [
            target.vocabulary.decode([ids[one] for one in own.hypotheses[0]]) for own in results
        ]

    return translate


def timed(engines: Sequence[Translate], jobs: list[list[str]], passes: int) -> list[float]:
    """Each engine's seconds for a line. They take turns, and each job counts at its fastest.

    A shared machine's speed changes from one second to the next.
    """
    seconds = np.zeros((passes, len(engines), len(jobs)))
    for turn, engine in np.ndindex(passes, len(engines)):
        engines[engine](jobs[0][:1])
        for job, lines in enumerate(jobs):
            start = time.perf_counter()
            engines[engine](lines)
            seconds[turn, engine, job] = time.perf_counter() - start
    return list(seconds.min(axis=0).sum(axis=1) / sum(map(len, jobs)))


def ctranslate2_table(
    name: str, path: Path, source: Path, count: int | None = None
) -> Iterator[str]:
    """count: how many lines to time"""
    model, lines = rattan.load(path, device="cpu"), [*read_lines(source)]
    tuning, lines = lines[:_LINES_TO_TUNE], lines[_LINES_TO_TUNE:][:count]
    singles = [[line] for line in lines[:: max(1, len(lines) // _SINGLES)][:_SINGLES]]
    yield f"| {name} | Toolkit | File: sentences/s | One sentence: ms | Words per line |"
    yield "|---" * 5 + "|"
    with tempfile.TemporaryDirectory() as folder:
        rattan.export(path, folder, format="ctranslate2")
        for search, beam in (("Greedy", 1), ("Beam 5", 5)):
            ours = partial(model.translate, tokenized=True, beam_width=beam)
            theirs = partial(rival, Path(folder), model, beam)
            batchings = [theirs(batch, 1) for batch in (8, 16, 32)]
            best = batchings[np.argmin(timed(batchings, [tuning], passes=2))]
            of_file = timed([ours, best], [lines], _PASSES)
            threadings = [theirs(1, threads) for threads in {1, os.cpu_count() or 1}]
            our_single, *others = timed([ours, *threadings], singles, _PASSES)
            for toolkit, translate, seconds, each in [
                ("Rattan", ours, of_file[0], our_single),
                ("CTranslate2", best, of_file[1], min(others)),
            ]:
                words = np.mean([len(line.split()) for line in translate(tuning)])
                figures = f"{1 / seconds:.1f} | {1000 * each:.1f} | {words:.1f}"
                yield f"| {search} | {toolkit} | {figures} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("source", type=Path, help="in the style of the model's corpus")
    arguments = parser.parse_args()
    print(*ctranslate2_table("Search", arguments.model, arguments.source), sep="\n")


if __name__ == "__main__":
    main()
