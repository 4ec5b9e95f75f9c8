"""`rattan translate`"""

import argparse
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from rattan.cli.models import add_model_flags, load_model
from rattan.syntax.files import read_sentences, refuse_unnamed_trees
from rattan.syntax.tree import Sentence
from rattan.text.lines import decode_lines, writing


def declare(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s DIR [FILE] [-o FILE] [--beam-width K] [--tokenized] ..."
    parser.add_argument("folder", metavar="DIR", help="the model folder")
    parser.add_argument(
        "file", metavar="FILE", nargs="?", default="-", help="text, .conllu or .ptb; default: stdin"
    )
    parser.add_argument("-o", "--output", metavar="FILE", default="-", help="default: stdout")
    parser.add_argument("--batch-size", type=int, metavar="N", help="short for --infer-batch-size")
    parser.add_argument(
        "--num-translations-per-input",
        "--n-best",
        dest="n",
        type=int,
        default=1,
        metavar="N",
        help="write N lines for each line: the beam's best first, or N samples",
    )
    parser.add_argument("--scores", action="store_true", help="start lines with a score and a tab")
    add_model_flags(parser)


def run(options: dict[str, Any]) -> None:
    file, output, with_scores = map(options.pop, ("file", "output", "scores"))
    translator = load_model(options)
    lines = _standard_input() if file == "-" else read_sentences(Path(file))
    if file == "-" and sys.stdin.isatty():
        options["lines_at_once"] = 1
    with nullcontext(sys.stdout.buffer) if output == "-" else writing(Path(output)) as sink:
        for translations in translator.stream(lines, **options):
            for text, score in translations:
                sink.write((f"{score:.4f}\t{text}\n" if with_scores else f"{text}\n").encode())
            sink.flush()


def _standard_input() -> Iterator[Sentence]:
    name = "standard input"
    return refuse_unnamed_trees(decode_lines(sys.stdin.buffer, name), name)
