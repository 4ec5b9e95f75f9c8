"""`rattan score`"""

import argparse
import json
import sys
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rattan.errors import RattanError, RattanWarning
from rattan.evaluation.metrics import BLEU_TOKENISERS, score
from rattan.syntax.files import read_text
from rattan.text.lines import decode_lines, read_lines


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("output", metavar="OUTPUT", help="the translations, or - for stdin")
    parser.add_argument(
        "--ref", action="append", required=True, metavar="FILE", help="references; may be repeated"
    )
    parser.add_argument("--tokenize", choices=BLEU_TOKENISERS, help="default: what suits the text")
    parser.add_argument("--order", type=int, default=4, metavar="N", help="longest n-gram (4)")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")


def run(options: dict[str, Any]) -> None:
    name = "standard input" if options["output"] == "-" else options["output"]
    outputs = list(
        decode_lines(sys.stdin.buffer, name) if options["output"] == "-" else read_lines(Path(name))
    )
    references = [list(read_text(Path(path))) for path in options["ref"]]
    for path, lines in zip(options["ref"], references, strict=True):
        if len(lines) != len(outputs):
            raise RattanError(
                f"{name} has {len(outputs)} lines but {path} has {len(lines)}: "
                "each reference needs one line of output, even an empty one"
            )
    if not outputs:
        raise RattanError(f"{name} is empty: there is nothing to score")
    result = score(outputs, references, tokenize=options["tokenize"], order=options["order"])
    if result.warning:
        warnings.warn(result.warning, RattanWarning, stacklevel=1)
    if options["json"]:
        print(json.dumps(asdict(result)))
        return
    precisions = "/".join(f"{precision:.1f}" for precision in result.precisions)
    print(f"{result.label} {result.bleu:.2f} ({precisions}, BP {result.brevity_penalty:.3f})")
    print(f"chrF {result.chrf:.2f}")
    print(result.signature)
