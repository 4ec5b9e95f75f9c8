"""`python -m rattan.nmt` stands in for `python -m nmt.nmt`."""

import sys

from rattan.cli.main import main

raise SystemExit(main(["nmt", *sys.argv[1:]]))
