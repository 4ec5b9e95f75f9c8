"""Choosing the reader for a file."""

from collections.abc import Iterator
from pathlib import Path

from rattan.errors import RattanError
from rattan.text.formats import delimited, records, sgml
from rattan.text.formats.bitext import BOTH, Bitext, Sides
from rattan.text.formats.tables import read_tables
from rattan.text.languages import Languages
from rattan.text.lines import format_of, read_lines

XLIFF = (".xlf", ".xliff", ".sdlxliff", ".mqxliff", ".mxliff")

_XML = (".xml", ".tmx", *XLIFF)
_SGML = (".sgm", ".sgml")
_JSON = (".jsonl", ".ndjson", ".json")
_DELIMITED = (".tsv", ".csv", ".tab")
_UNREADABLE = (".xls", ".ods", ".doc", ".docx", ".pdf", ".parquet", ".sdltm", ".tar", ".tgz")


def open_bitext(path: Path, wanted: Languages, needed: Sides) -> Bitext | None:
    """None for a file that has a sentence a line, or a segment. One for both sides is a table."""
    kind = format_of(path)
    if kind in _UNREADABLE:
        raise RattanError(
            f"{path}: {kind} files cannot be read; save it as .xlsx, .csv, .tmx or text"
        )
    if is_sgml(path):
        return None
    if kind in _XML:
        from rattan.text.formats import xml

        return xml.read_xml(path, xml.root_name(path), wanted, needed)
    if kind in (".xlsx", ".xlsm"):
        return read_tables(records.read_workbook(path), wanted, needed, path)
    if kind in _JSON:
        return read_tables([records.read_json(path)], wanted, needed, path)
    is_table = kind in _DELIMITED or (
        kind == ".txt" and path.is_file() and delimited.has_columns(path)
    )
    if is_table or needed == BOTH:
        return read_tables([delimited.read_delimited(path)], wanted, needed, path)
    return None


def read_one_side(path: Path) -> Iterator[str]:
    if is_sgml(path):
        return (text for _, text in sgml.read_segments(path))
    lines = read_lines(path)
    return sgml.without_talk_notes(lines) if path.name.startswith("train.tags.") else lines


def is_sgml(path: Path) -> bool:
    if format_of(path) != ".xml":
        return format_of(path) in _SGML
    from rattan.text.formats import xml

    return xml.root_name(path) in sgml.ROOTS
