"""A table, and its form in a terminal, Markdown, CSV and LaTeX."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table as RichTable

from rattan.display import printable

Value = str | float | None

_MARKDOWN_SPECIAL = re.compile(r"[\\`*_\[\]<>|$~&#!]")
# What makes a spreadsheet run a cell as a formula.
_FORMULA_START = re.compile(r"\s*[=+\-@]")
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # After a row's \\, a bare [ or * would be read as its argument.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "–": "--",
        "−": "$-$",
        "→": r"$\rightarrow$",
        "≤": r"$\leq$",
    }
)


class Column(NamedTuple):
    name: str
    number_format: str | None = None
    """Such as ".2f". A column without one holds text, and is set to the left."""


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[Value]]
    note: str = ""
    has_sentences: bool = False
    """Its rows are too long for a page that does not wrap them."""

    def cells(self) -> list[list[str]]:
        """The header and the rows, as text on one line."""
        header = [column.name for column in self.columns]
        body = [
            [_spelt(value, column) for value, column in zip(row, self.columns, strict=True)]
            for row in self.rows
        ]
        return [[printable(cell) for cell in row] for row in (header, *body)]

    def without_empty_columns(self) -> "Table":
        kept = [
            place
            for place in range(len(self.columns))
            if any(row[place] not in (None, "") for row in self.rows)
        ]
        rows = [[row[place] for place in kept] for row in self.rows]
        return replace(self, columns=[self.columns[place] for place in kept], rows=rows)


def print_table(table: Table) -> None:
    """To standard output, wrapped to a terminal's width or to 140 columns."""
    header, *rows = table.cells()
    drawn = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name, column in zip(header, table.columns, strict=True):
        drawn.add_column(name, justify="right" if column.number_format else "left", overflow="fold")
    for row in rows:
        drawn.add_row(*row)
    screen = Console(markup=False, emoji=False, highlight=False)
    screen.width = screen.width if screen.is_terminal else 140
    screen.print(printable(table.title), style="bold")
    screen.print(drawn)
    screen.print(f"{printable(table.note)}\n" if table.note else "", style="dim")


def as_markdown(table: Table) -> str:
    header, *rows = ([markdown_text(cell) for cell in row] for row in table.cells())
    rule = ["--:" if column.number_format else "---" for column in table.columns]
    lines = "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *rows))
    return f"{lines}\n{markdown_text(table.note)}\n" if table.note else lines


def markdown_text(text: str) -> str:
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", printable(text))


def as_csv(table: Table) -> bytes:
    """Numbers are unrounded. The byte-order mark is what makes Excel read UTF-8."""
    file = io.StringIO()
    for row in ([column.name for column in table.columns], *table.rows):
        csv.writer(file).writerow(
            f"'{value}" if isinstance(value, str) and _FORMULA_START.match(value) else value
            for value in row
        )
    return file.getvalue().encode("utf-8-sig")


def as_latex(table: Table) -> str:
    """A `table` environment, which needs the booktabs package."""
    header, *rows = (
        " & ".join(cell.translate(_LATEX) for cell in row) + r" \\" for row in table.cells()
    )
    alignment = "".join("r" if column.number_format else "l" for column in table.columns)
    caption = printable(f"{table.title}. {table.note}".strip()).translate(_LATEX)
    lines = [
        r"\begin{table}\centering\small",
        rf"\begin{{tabular}}{{{alignment}}}",
        *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
        r"\end{tabular}",
        rf"\caption{{{caption}}}",
        r"\end{table}",
    ]
    return "".join(f"{line}\n" for line in lines)


def _spelt(value: Value, column: Column) -> str:
    if value is None:
        return "n/a" if column.number_format else ""
    return value if isinstance(value, str) else format(value, column.number_format or "")
