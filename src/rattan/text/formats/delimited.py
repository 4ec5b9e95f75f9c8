"""The rows of TSV and CSV files."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

from rattan.errors import RattanError
from rattan.text.formats.tables import ROWS_TO_JUDGE, NumberedRow, Table
from rattan.text.lines import LONE_CR, format_of, read_lines, read_raw_lines

_TAB, _BARS = "\t", " ||| "
_SEPARATORS = (_TAB, _BARS, ";", "|", ",")
_DECLARATION = re.compile(r'"?sep=(.)"?\r?')
_QUOTED_CELL = re.compile(r'"(?:[^"\t]|"")*+"')
_SEPARATING_COMMA = re.compile(r",(?! |\d{3}\b|\r?$)")
_MOST_LINES_IN_A_CELL = 50
_MOST_TITLE_ROWS = 5


def has_columns(path: Path) -> bool:
    """Whether a file named .txt is a table, as Tatoeba's are."""
    lines = [line for line in islice(read_lines(path), ROWS_TO_JUDGE) if line]
    with_tabs = sum(_TAB in line for line in lines)
    return with_tabs >= max(2, len(lines) - _MOST_TITLE_ROWS, 0.8 * len(lines))


def read_delimited(path: Path) -> Table:
    first = list(islice(read_raw_lines(path), ROWS_TO_JUDGE))
    if len(first) == 1 and "\r" in first[0].strip():
        raise RattanError(f"{path}: {LONE_CR}")
    declared = _DECLARATION.fullmatch(first[0]) if first else None
    separator = declared[1] if declared else _separator(first, path)
    if separator == _BARS or (separator == _TAB and not _is_quoted(path)):
        rows = partial(_split_rows, path, separator)
    else:
        rows = partial(_parsed_rows, path, separator)
    return Table("line", lambda: islice(rows(), bool(declared), None))


def _separator(lines: list[str], path: Path) -> str:
    """The one that gives most rows the same number of cells. With none, there is one column."""

    def regularity(separator: str) -> float:
        rows = [line.split(separator) for line in lines]
        if separator not in (_TAB, _BARS):
            with suppress(csv.Error):
                rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
        widths = Counter(len(row) for row in rows if any(map(str.strip, row)))
        if separator in (_TAB, _BARS):
            # Neither is ever part of a sentence, so rows of any width count.
            return 1.5 * (widths.total() - widths[1]) / max(1, widths.total())
        usual = max((count for width, count in widths.items() if width > 1), default=0)
        share = usual / max(1, widths.total())
        # Commas that all have a space after them, in uneven numbers, are the sentences' own.
        is_prose = separator == "," and not any(map(_SEPARATING_COMMA.search, lines))
        return 0 if is_prose and share < 0.9 else share

    best = max(_SEPARATORS, key=regularity)
    return best if regularity(best) >= (0.5 if format_of(path) == ".csv" else 0.75) else _TAB


def _is_quoted(path: Path) -> bool:
    """Whether the quotes in a TSV file are a spreadsheet's, or belong to the sentences."""
    rows = quoted = needless = 0
    lines = read_raw_lines(path)
    for record in lines:
        for _ in range(_MOST_LINES_IN_A_CELL):
            if record.count('"') % 2 == 0:
                break
            record += "\n" + next(lines, "")
        rows += bool(record.strip())
        for cell in record.rstrip("\r").split(_TAB):
            if '"' in cell or "\n" in cell:
                if not _QUOTED_CELL.fullmatch(cell):
                    return False
                quoted += 1
                needless += not any(mark in cell[1:-1] for mark in '",;\n')
    # A spreadsheet quotes a cell for a reason, unless it quotes them all.
    return quoted > 0 and (not needless or quoted >= rows)


def _split_rows(path: Path, separator: str) -> Iterator[NumberedRow]:
    return enumerate((line.split(separator) for line in read_raw_lines(path)), start=1)


def _parsed_rows(path: Path, separator: str) -> Iterator[NumberedRow]:
    lines = (f"{line}\n" for line in read_raw_lines(path))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    start = 1
    try:
        for row in reader:
            yield start, row
            start = reader.line_num + 1
    except csv.Error as error:
        raise RattanError(
            f"{path}, line {start}: not valid CSV ({error}); "
            'a cell with a quote in it goes between quotes, with its own doubled: "a ""b"" c"'
        ) from error
