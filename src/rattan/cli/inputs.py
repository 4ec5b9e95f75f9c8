"""The line-aligned files that `score` and `compare` read."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from rattan.errors import RattanError
from rattan.evaluation.references import BLEU_TOKENISERS
from rattan.syntax.files import read_text
from rattan.text.lines import decode_lines


def add_references(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--ref", action="append", required=True, metavar="FILE", help="references; may be repeated"
    )
    parser.add_argument("--tokenize", choices=BLEU_TOKENISERS, help="default: what suits the text")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")


def read_aligned(files: Sequence[str]) -> list[list[str]]:
    """The lines of each file, of which all must have as many. - is standard input."""
    names = ["standard input" if file == "-" else file for file in files]
    texts = [
        list(decode_lines(sys.stdin.buffer, name) if file == "-" else read_text(Path(file)))
        for file, name in zip(files, names, strict=True)
    ]
    for name, lines in zip(names, texts, strict=True):
        if len(lines) != len(texts[0]):
            raise RattanError(
                f"{names[0]} has {len(texts[0])} lines but {name} has {len(lines)}: "
                "each file needs one line for each sentence, even an empty one"
            )
    if not texts[0]:
        raise RattanError(f"{names[0]} is empty: there is nothing to score")
    return texts
