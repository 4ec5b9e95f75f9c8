"""`rattan demo`"""

import argparse
import shlex
import sys
from pathlib import Path
from typing import Any

import rattan
from rattan.cli.flags import add_settings
from rattan.demo.run import train_on_phrasebook, write_phrasebook
from rattan.settings.schema import MachineSettings

_EXAMPLES = 5


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", default="rattan-demo", metavar="DIR", help="the model folder (rattan-demo)"
    )
    add_settings(parser, MachineSettings)


def run(options: dict[str, Any]) -> None:
    out = Path(options.pop("out"))
    corpus = out / "synthetic-phrasebook"
    print(f"Writing a synthetic English-Vietnamese phrasebook to {corpus}.", file=sys.stderr)
    unseen = write_phrasebook(corpus)
    translator = train_on_phrasebook(corpus, out, **options)
    outputs = translator.translate(entry.english for entry in unseen)
    score = rattan.score(outputs, [[entry.vietnamese for entry in unseen]])

    print("\nSynthetic sentences that the model has never seen:\n")
    for entry, output in zip(unseen[:_EXAMPLES], outputs, strict=False):
        print(f"  {entry.english}\n  {output}\n")
    print(f"BLEU {score.bleu:.1f} on {len(unseen)} unseen synthetic sentences.")
    print("A small grammar made them, so expect a far lower score on real text.\n")
    print("Try it:")
    print(f'  echo "Where is my small red bag?" | rattan translate {shlex.quote(str(out))}')
    print("Then train on your own corpus, two files with a sentence a line:")
    print("  rattan train --train corpus.en corpus.vi --out model")
