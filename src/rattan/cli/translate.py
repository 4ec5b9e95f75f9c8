"""`rattan translate`"""

import argparse
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import rattan
from rattan.cli.flags import add_settings
from rattan.settings.schema import MachineSettings, SearchSettings
from rattan.syntax.files import read_sentences, refuse_unnamed_trees
from rattan.syntax.tree import Sentence
from rattan.text.lines import decode_lines, writing


def declare(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s DIR [FILE] [-o FILE] [--beam-width K] [--tokenized] ..."
    parser.epilog = "A search setting that is not given is the one stored with the model."
    parser.add_argument("folder", metavar="DIR", help="the model folder")
    parser.add_argument(
        "file", metavar="FILE", nargs="?", default="-", help="text, .conllu or .ptb; default: stdin"
    )
    parser.add_argument("-o", "--output", metavar="FILE", default="-", help="default: stdout")
    parser.add_argument(
        "--tokenized",
        action="store_true",
        help="for a model of tokenised text: take each line as it is, and do not detokenise",
    )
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
    parser.add_argument("--random-seed", type=int, metavar="N", help="makes sampling repeatable")
    parser.add_argument("--parser", metavar="NAME", help="parses plain text for a tree model")
    parser.add_argument(
        "--trust-encoder", action="store_true", help="run the model's own encoder.py, if it has one"
    )
    add_settings(parser, SearchSettings, show_defaults=False)
    add_settings(parser, MachineSettings)


def run(options: dict[str, Any]) -> None:
    folder, file, output, with_scores = map(options.pop, ("folder", "file", "output", "scores"))
    for_loading = ("parser", "trust_encoder", *MachineSettings.model_fields)
    translator = rattan.load(
        folder, **{name: options.pop(name) for name in for_loading if name in options}
    )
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
