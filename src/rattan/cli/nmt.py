"""`rattan nmt`, which is `python -m rattan.nmt`"""

import argparse
from typing import Any

from rattan.nmt.flags import NAMES, Hparams
from rattan.settings.resolve import flag


def declare(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s --src=vi --tgt=en --vocab_prefix=... --out_dir=DIR [FLAG]..."
    parser.epilog = (
        "The flags mean what they do in tensorflow/nmt. docs/tensorflow-nmt.md has the differences."
    )
    for name in NAMES:
        parser.add_argument(
            flag(name), default=argparse.SUPPRESS, nargs="?", const="true", metavar="VALUE"
        )


def run(options: dict[str, Any]) -> None:
    hparams = Hparams(options)
    if hparams.run.inference_input_file:
        from rattan.nmt.inference import infer

        infer(hparams)
    else:
        from rattan.nmt.training import Training

        Training(hparams).run()
