"""`rattan export`"""

import argparse
import shlex
import sys
from pathlib import Path
from typing import Any

import rattan


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="the model folder")
    kinds = "ctranslate2 for a Transformer, onnx for a sequential recurrent model"
    parser.add_argument("--format", required=True, choices=("ctranslate2", "onnx"), help=kinds)
    parser.add_argument(
        "-o", "--output", dest="out", required=True, metavar="DIR", help="a new folder"
    )


def run(options: dict[str, Any]) -> None:
    rattan.export(**options)
    example = shlex.quote(str(Path(options["out"], "translate.py")))
    print(f"To translate without PyTorch: python {example} < FILE", file=sys.stderr)
