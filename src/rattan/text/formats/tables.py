"""From the rows of a table, in any format, to segments."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from rattan.errors import RattanError, RattanWarning
from rattan.text.formats.bitext import Bitext, Segment, Sides, one_line
from rattan.text.formats.columns import Layout, find_layout
from rattan.text.languages import Languages, closeness

NumberedRow = tuple[int, Sequence[str]]

ROWS_TO_JUDGE = 300


class Table(NamedTuple):
    row_name: str
    """What comes before a row's number in a message"""
    rows: Callable[[], Iterator[NumberedRow]]
    has_keys: bool = False
    """Its first row is a header, whatever that says."""


def read_tables(tables: Sequence[Table], wanted: Languages, needed: Sides, path: Path) -> Bitext:
    """Several tables are the sheets of a workbook. All are read that have a header."""
    sheets = [(table, _layout(table, wanted, needed, path)) for table in tables]
    sheets = [one for one in sheets if one[1].columns != (None, None)]
    sheets = [one for one in sheets if None not in one[1].columns] or sheets
    if headed := [one for one in sheets if one[1].has_header]:
        for table, _ in (one for one in sheets if not one[1].has_header):
            warnings.warn(
                f"{path}, {table.row_name} 1: this sheet is left out, since only others have a "
                "header; to have it read, head its columns with their languages",
                RattanWarning,
                stacklevel=1,
            )
        sheets = headed
    if not sheets:
        raise RattanError(f"{path} is empty: it should have a row for each sentence")
    layout = sheets[0][1]
    if len(sheets) > 1 and not layout.has_header:
        raise RattanError(
            f"{path} has several sheets of text: head the columns to read with their languages"
        )
    for _, other in sheets:
        for side in needed:
            codes = layout.languages[side], other.languages[side]
            if all(codes) and not closeness(*codes):
                raise RattanError(
                    f"{path} has sheets in {codes[0]} and {codes[1]}: give --src and --tgt"
                )

    def read() -> Iterator[Segment]:
        for table, layout in sheets:
            yield from _segments(table, layout, path)

    return Bitext(layout.languages, read, has_both_sides=None not in layout.columns)


def _layout(table: Table, wanted: Languages, needed: Sides, path: Path) -> Layout:
    first = [[*map(one_line, row)] for _, row in islice(_filled(table), ROWS_TO_JUDGE)]
    return find_layout(first, wanted, needed, path, has_keys=table.has_keys)


def _filled(table: Table) -> Iterator[NumberedRow]:
    return ((number, row) for number, row in table.rows() if any(map(str.strip, row)))


def _segments(table: Table, layout: Layout, path: Path) -> Iterator[Segment]:
    columns = [column for column in layout.columns if column is not None]
    above = [number for number, _ in islice(_filled(table), layout.first_row)]
    # A lone column may be aligned with another file, so its empty rows keep their places.
    for number, row in _filled(table) if len(columns) > 1 else table.rows():
        if above and number <= above[-1]:
            continue
        if any(map(str.strip, row[layout.width :])):
            raise RattanError(
                f"{path}, {table.row_name} {number}: it has {len(row)} cells where the others "
                f"have {layout.width}; a cell with the separator in it goes between quotes"
            )
        cells = [one_line(row[column]) if column < len(row) else "" for column in columns]
        yield Segment(cells[0], (cells[-1],) if cells[-1] else ())
