"""`rattan experiment`"""

import argparse
from typing import Any

import rattan
from rattan.cli.flags import add_corpora, add_settings
from rattan.errors import RattanError
from rattan.experiments.study import study_names
from rattan.settings.schema import GROUPS


def declare(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s NAME|FILE.toml --train SRC TGT --test SRC TGT --out DIR [OPTION]..."
    parser.epilog = "A setting that is given applies to every variant, as it is and not scaled."
    parser.add_argument("study", metavar="NAME|FILE.toml", help=", ".join(study_names()))
    add_corpora(parser)
    parser.add_argument("--out", required=True, metavar="DIR", help="for the runs and the report")
    parser.add_argument(
        "--only", action="append", default=[], metavar="VARIANT", help="may be repeated"
    )
    parser.add_argument(
        "--scale", type=float, default=1.0, metavar="X", help="multiplies widths, z and steps"
    )
    parser.add_argument(
        "--seeds", type=int, nargs="+", default=[], metavar="N", help="in place of the study's"
    )
    parser.add_argument(
        "--jobs", type=int, default=1, metavar="N", help="runs at once on each GPU, or on the CPU"
    )
    parser.add_argument("--dry-run", action="store_true", help="check all, and train nothing")
    parser.add_argument("--quiet", action="store_true", help="show no progress")
    for group in GROUPS:
        add_settings(parser, group, show_defaults=False)


def run(options: dict[str, Any]) -> None:
    from rattan.experiments.report import main_tables
    from rattan.reports.tables import print_table

    results = rattan.experiment(**options)
    for table in main_tables(results):
        print_table(table)
    if results.failures:
        raise RattanError(
            f"these runs failed: {'; '.join(results.failures)}. The same command tries them again"
        )
