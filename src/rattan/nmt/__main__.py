"""`python -m rattan.nmt` stands in for `python -m nmt.nmt`."""

from rattan.cli.main import main

if __name__ == "__main__":
    import sys

    raise SystemExit(main(["nmt", *sys.argv[1:]]))
