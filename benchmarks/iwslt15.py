"""The whole `iwslt15` command, English to Vietnamese: its wall time and its BLEU on tst2013.

Further flags, such as another --preset, go to `rattan train`. The compiler's cache starts empty,
as it does for a new user.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.corpus import pair, unpack_iwslt15


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a folder with IWSLT15 en-vi")
    arguments, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        corpus = unpack_iwslt15(arguments.corpus, work / "corpus")
        command = [
            *(sys.executable, "-m", "rattan", "train", "--preset", "iwslt15"),
            *("--train", *pair(corpus, "train"), "--dev", *pair(corpus, "tst2012")),
            *("--test", *pair(corpus, "tst2013"), "--out", work / "model", *flags),
        ]
        caches = {
            name: str(work / name) for name in ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR")
        }
        start = time.perf_counter()
        subprocess.run(command, env=os.environ | caches, check=True)
        print(f"The whole command took {time.perf_counter() - start:.0f} s.")


if __name__ == "__main__":
    main()
