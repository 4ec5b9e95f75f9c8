"""The rows of JSON Lines files and of Excel workbooks."""

import io
import json
import warnings
import zipfile
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from rattan.errors import RattanError
from rattan.text.formats.tables import ROWS_TO_JUDGE, NumberedRow, Table
from rattan.text.lines import format_of, is_unicode, opened, read_lines

# A lone record with more is a catalogue of messages, of which only one would be read.
_MOST_KEYS = 20


def read_json(path: Path) -> Table:
    with opened(path) as file:
        start = file.read(4096).lstrip(b"\xef\xbb\xbf \t\r\n")
    # In JSON Lines, a line that is a list of strings is one record.
    is_array = start.startswith(b"[") and (
        format_of(path) == ".json" or start[1:].lstrip()[:1] == b"{"
    )
    records = partial(_array if is_array else _lines, path)
    first = [_fields(record) for _, record in islice(records(), ROWS_TO_JUDGE)]
    keys = list(dict.fromkeys(key for fields in first for key in fields))
    if len(first) == 1 and len(keys) > _MOST_KEYS:
        raise RattanError(f"{path} is one record: it should have a record for each sentence")

    def rows() -> Iterator[NumberedRow]:
        yield 0, keys
        for number, record in records():
            row = [_cell(value) for value in map(_fields(record).get, keys)]
            if not (any(row) or any(map(_fields(record).__contains__, keys))):
                raise RattanError(f"{path}, record {number}: it has none of {', '.join(keys)}")
            if not is_unicode("".join(row)):
                raise RattanError(f"{path}, record {number}: holds a NUL or half of a character")
            yield number, row

    return Table("record", rows, has_keys=True)


def read_workbook(path: Path) -> list[Table]:
    from openpyxl import load_workbook

    with opened(path) as file:
        content = io.BytesIO(file.read())
    try:
        # It warns of styles and extensions that it would lose in saving.
        with warnings.catch_warnings(action="ignore"):
            workbook = load_workbook(content, read_only=True, data_only=True)
            sheets = {
                sheet.title: _sheet_rows(sheet)
                for sheet in workbook.worksheets
                if sheet.sheet_state == "visible"
            }
    except (zipfile.BadZipFile, KeyError, ValueError, TypeError, SyntaxError, OSError) as error:
        raise RattanError(
            f"{path} is not an xlsx workbook, or is damaged or locked: {error}"
        ) from error
    return [Table(f"sheet {title}, row", rows.__iter__) for title, rows in sheets.items()]


def _sheet_rows(sheet: Any) -> list[NumberedRow]:
    from openpyxl.utils.escape import unescape

    # Some programs write a wrong size, and the rows beyond it would be lost.
    sheet.reset_dimensions()
    rows = [
        ["" if cell.data_type == "e" else unescape(_cell(cell.value)) for cell in row]
        for row in sheet.iter_rows()
    ]
    while rows and not any(rows[-1]):
        rows.pop()
    width = max(map(len, rows), default=0)
    return list(enumerate((row + [""] * (width - len(row)) for row in rows), start=1))


def _lines(path: Path) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(read_lines(path), start=1):
        if line:
            yield number, _parsed(line, f"{path}, line {number}")


def _array(path: Path) -> Iterator[tuple[int, Any]]:
    with opened(path) as file:
        return enumerate(_parsed(file.read(), str(path)), start=1)


def _parsed(text: str | bytes, where: str) -> Any:
    try:
        record = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise RattanError(
            f"{where}: not valid JSON ({error}); put one object on each line"
        ) from error
    return record


def _fields(record: Any) -> dict[str, Any]:
    """Hugging Face's data sets have their languages under `translation`."""
    if isinstance(record, dict):
        inner = record.get("translation")
        return inner if isinstance(inner, dict) else record
    values = record if isinstance(record, list) else [record]
    return {str(place): value for place, value in enumerate(values)}


def _cell(value: Any) -> str:
    if value is None or isinstance(value, dict | list):
        return ""
    return str(value).removesuffix(" 00:00:00") if hasattr(value, "year") else str(value)
