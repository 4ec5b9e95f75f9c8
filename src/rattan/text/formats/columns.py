"""Finding a table's header, if it has one, and its source and target columns."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, permutations, takewhile
from pathlib import Path
from typing import NamedTuple

import regex

from rattan.errors import RattanError
from rattan.text.formats.bitext import BOTH, SOURCE, TARGET, Sides, choose_languages, closest
from rattan.text.languages import UNNAMED, Languages, closeness, language_named, likelihoods

Row = Sequence[str]

_ROWS_ABOVE_A_HEADER = 20
_LONGEST_HEADING = 40
_ROLES = dict.fromkeys(("source", "src", "original", "input"), SOURCE) | dict.fromkeys(
    ("target", "tgt", "trg", "translation", "translated", "output", "reference", "ref"), TARGET
)
_FILLERS = ("text", "sentence", "segment", "phrase", "string", "language", "lang", "term")
_HEADING_WORD = regex.compile(rf"(?i)(?<!\p{{L}})({'|'.join([*_ROLES, *_FILLERS])})s?(?!\p{{L}})")
_NOT_TEXT = regex.compile(r"\P{L}*|[!-~]*(?:[\d_]|\w\w[.:]\w\w)[!-~]*|https?://\S+")
_NOT_A_SIDE = regex.compile(
    r"(?i)|(?:key|id|name|url|file|context|note|comment|description|label|status)s?"
)
_ENDS_A_SENTENCE = regex.compile(r"[.!?。！？]$")
_ATTRIBUTION = regex.compile(r"CC[- ]BY\b|CC0\b")


class Layout(NamedTuple):
    first_row: int
    """The place of the first one with data"""
    columns: tuple[int | None, ...]
    """Of the source and of the target"""
    width: int
    languages: Languages
    has_header: bool


class _Heading(NamedTuple):
    role: int | None
    language: str | None


def find_layout(
    rows: Sequence[Row], wanted: Languages, needed: Sides, path: Path, *, has_keys: bool = False
) -> Layout:
    """rows: the table's first, without empty ones. If it `has_keys`, those are the first row."""
    full = next((at for at, row in enumerate(rows) if sum(map(bool, row)) > 1), 0)
    for at in range(full, min(len(rows), 1 if has_keys else _ROWS_ABOVE_A_HEADER)):
        below = rows[at + 1 :]
        headings = _headings(rows[at], below, wanted)
        is_expected = at == full or all(
            role is not None or closeness(language, wanted.src) or closeness(language, wanted.tgt)
            for role, language in headings.values()
        )
        if at == full and len(headings) == 1:
            headings = _with_unnamed_side(headings, rows[at], below, wanted, has_keys=has_keys)
            is_header = bool(headings)
        else:
            is_header = len(set(headings.values())) > 1
        if is_header and is_expected:
            columns, languages = _by_heading(headings, below, wanted, needed, path)
            # Columns may lack a heading, but then every row has them.
            width = max(len(rows[at]), min(map(len, below), default=0))
            return Layout(at + 1, columns, width, languages, has_header=True)
    first_row = 1 if has_keys else _title_rows(rows, full)
    data = rows[first_row:]
    return Layout(first_row, _by_content(data, wanted), _usual_width(data), UNNAMED, has_keys)


def _title_rows(rows: Sequence[Row], full: int) -> int:
    """Lone cells above the first `full` row may be titles, or await their translations."""
    if full > _ROWS_ABOVE_A_HEADER or len(_text_columns(rows[full:])) < 2:
        return 0
    lone = ["".join(row) for row in rows[:full]]
    if full > 1 and any(sum(map(bool, row)) < 2 for row in rows[full:]):
        # Translations are missing further down too, so only what is marked as a comment goes.
        return len([*takewhile(lambda cell: cell.startswith("#"), lone)])
    return len([*takewhile(lambda cell: cell[0] == "#" or not _ENDS_A_SENTENCE.search(cell), lone)])


def _headings(row: Row, below: Sequence[Row], wanted: Languages) -> dict[int, _Heading]:
    """By column, the cells that could head a column of sentences."""
    named = [code for code in wanted if code]
    headings = {}
    for column, cell in enumerate(row):
        if not 0 < len(cell) <= _LONGEST_HEADING:
            continue
        roles = [_ROLES.get(word.lower()) for word in _HEADING_WORD.findall(cell)]
        role = next((role for role in roles if role is not None), None)
        rest = _HEADING_WORD.sub("", cell)
        rest = rest.strip(" _-.:()[]") if rest != cell else cell
        if cell.lower() in map(str.lower, named):
            headings[column] = _Heading(None, cell)
        elif (language := language_named(rest, named) if rest else None) or (roles and not rest):
            headings[column] = _Heading(SOURCE if cell.lower() == "text" else role, language)
    # Such as "id", which is also the code of Indonesian.
    headings = {at: one for at, one in headings.items() if not _holds_labels(_cells(below, at))}
    over_text = {at: one for at, one in headings.items() if _is_text(_cells(below, at))}
    return over_text if len(over_text) > 1 else headings


def _with_unnamed_side(
    headings: dict[int, _Heading],
    row: Row,
    below: Sequence[Row],
    wanted: Languages,
    *,
    has_keys: bool,
) -> dict[int, _Heading]:
    """For a row with one heading: none if it is data, or else with any other column of text."""
    [(column, (role, language))] = headings.items()
    texts = _text_columns(below)
    unnamed = [
        at for at, cell in enumerate(row) if at != column and not _NOT_A_SIDE.fullmatch(cell)
    ]
    side = next((side for side in BOTH if closeness(language, wanted[side])), None)
    is_header = texts == [column] or not unnamed or side is not None or (has_keys and not language)
    if (below and column not in texts) or not is_header:
        return {}
    others = [at for at in texts if at in unnamed or not any(row[at : at + 1])]
    others = [at for at in others if _is_text(_cells(below, at))]
    if not others:
        return headings
    if language and side is None:
        return {}
    side = role or SOURCE if side is None else side
    return {column: _Heading(side, None), others[0]: _Heading(1 - side, None)}


def _by_heading(
    headings: dict[int, _Heading], rows: Sequence[Row], wanted: Languages, needed: Sides, path: Path
) -> tuple[tuple[int | None, ...], Languages]:
    named = sorted(
        (column for column, heading in headings.items() if heading.language),
        key=lambda column: headings[column].role != SOURCE,
    )
    codes = [str(headings[column].language) for column in named]
    by_role = [[at for at, one in headings.items() if one == (side, None)] for side in BOTH]
    if len(codes) < 2 and any(by_role):
        for side in BOTH:
            if codes and closeness(codes[0], wanted[side]) and by_role[1 - side] and by_role[side]:
                by_role[side] = named
        others = [at for at in headings if at not in by_role[SOURCE] + by_role[TARGET]]
        columns = tuple(next(iter(own + others), None) for own in by_role)
        for side in needed:
            if len(by_role[side]) > 1:
                flag = Languages._fields[side]
                raise RattanError(
                    f"{path} has two columns for one side: give a heading with --{flag}"
                )
        return _in_direction(columns, headings, rows, wanted), UNNAMED
    languages = choose_languages(codes, wanted, needed, path)
    places = [closest(codes, code, str(path)) for code in languages]
    if any(len(places[side]) > 1 for side in needed):
        raise RattanError(f"{path} has two columns for one language: remove or rename one")
    return tuple(named[own[0]] if own else None for own in places), languages


def _in_direction(
    columns: tuple[int | None, ...],
    headings: dict[int, _Heading],
    rows: Sequence[Row],
    wanted: Languages,
) -> tuple[int | None, ...]:
    """Columns that are headed by their roles, turned round if their languages plainly say so."""
    if not any(wanted) or None in columns:
        return columns
    found = [headings[at].language or _language_of(rows, at) for at in columns if at is not None]
    fits = [sum(map(bool, map(closeness, order, wanted))) for order in (found, found[::-1])]
    is_named = any(headings[at].language for at in columns if at is not None)
    return columns[::-1] if fits[0] == 0 and fits[1] > (not is_named) else columns


def _language_of(rows: Sequence[Row], column: int) -> str:
    return next(iter(likelihoods(_cells(rows, column))))


def _by_content(rows: Sequence[Row], wanted: Languages) -> tuple[int | None, ...]:
    """The first two columns of text, unless others are plainly in the languages that are wanted."""
    columns = _text_columns(rows)
    if len(columns) < 2:
        return (*columns, None, None)[:2]
    if not any(wanted):
        return tuple(columns[:2])
    found = {column: _language_of(rows, column) for column in columns[:10]}
    return max(
        permutations(found, 2),
        key=lambda two: sum(bool(closeness(found[two[side]], wanted[side])) for side in BOTH),
    )


def _text_columns(rows: Sequence[Row]) -> list[int]:
    cells = {at: _cells(rows, at) for at in range(max(map(len, rows), default=0))}
    cells = {at: own for at, own in cells.items() if not all(map(_ATTRIBUTION.match, own))}
    text = [at for at, own in cells.items() if _is_text(own)]
    # One side of a corpus may well be numbers, or single words.
    return text if len(text) > 1 else [at for at, own in cells.items() if not _counts_rows(own)]


def _is_text(cells: Sequence[str]) -> bool:
    return (
        not _holds_labels(cells)
        and sum(map(bool, map(_NOT_TEXT.fullmatch, cells))) <= len(cells) / 2
    )


def _holds_labels(cells: Sequence[str]) -> bool:
    is_repetitive = len(cells) > 2 and len(set(cells)) <= max(1, len(cells) / 20)
    return _counts_rows(cells) or is_repetitive


def _counts_rows(cells: Sequence[str]) -> bool:
    numbers = [int(cell) for cell in cells[1:] if cell.isdecimal() and len(cell) < 20]
    return len(numbers) == len(cells) - 1 > 0 and all(a < b for a, b in pairwise(numbers))


def _cells(rows: Sequence[Row], column: int) -> list[str]:
    return [row[column] for row in rows if column < len(row) and row[column]]


def _usual_width(rows: Sequence[Row]) -> int:
    widths = Counter(map(len, rows))
    return max(
        (width for width, count in widths.items() if count > len(rows) / 4),
        default=max(widths, default=0),
    )
