"""Files of lines. Every sentence that enters Rattan passes through here."""

import bz2
import gzip
import lzma
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO

import regex

from rattan.errors import RattanError
from rattan.files import atomic_write

LONE_CR = "its lines end in CR alone; save the file with LF or CRLF line ends"

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".xz": lzma.open, ".bz2": bz2.open}
_LANGUAGE_CODE = regex.compile(r"[a-z]{2,3}([-_][A-Za-z]{2,4})?")
_NOT_LANGUAGES = {"conllu", "ptb", "txt", "src", "tgt", "trg", "tok", "raw", "dev", "ref", "out"}


def normalise(line: str) -> str:
    """The form in which text is compared and encoded: NFC, without space at either end."""
    # Files joined with `cat` or `paste` carry byte-order marks anywhere.
    return unicodedata.normalize("NFC", line.replace("\ufeff", "").strip())


def read_lines(path: Path) -> Iterator[str]:
    """Stream the normalised lines of a UTF-8 file, which may be compressed."""
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
            yield from decode_lines(file, str(path))
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise RattanError(f"cannot read {path}: {reason}") from error


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """Write a file atomically, compressed if its name says so."""
    with atomic_write(path) as file:
        opener = _OPENERS.get(path.suffix.lower())
        with opener(file, "wb") if opener else nullcontext(file) as sink:
            yield sink


def decode_lines(raw_lines: Iterable[bytes], name: str) -> Iterator[str]:
    """Decode a binary stream, where only LF ends a line, unlike in Python's text mode."""
    for number, raw_line in enumerate(raw_lines, start=1):
        try:
            line = raw_line.decode()
        except UnicodeDecodeError as error:
            raise RattanError(
                f"{name}, line {number}: not valid UTF-8; save the file as UTF-8"
            ) from error
        if "\0" in line:
            raise RattanError(
                f"{name}, line {number}: holds a NUL byte, as UTF-16 and binary files do; "
                "save the file as UTF-8 text"
            )
        yield normalise(line)


def format_of(path: Path) -> str:
    """The suffix that tells what a file holds, under any that tells how it is compressed."""
    return (path.with_suffix("") if path.suffix.lower() in _OPENERS else path).suffix.lower()


def language_of(path: Path) -> str | None:
    """The language code that ends a name such as train.en, train.en.xz or train.en.conllu."""
    for suffix in reversed(path.suffixes):
        if suffix.lower() not in _OPENERS and suffix[1:].lower() not in _NOT_LANGUAGES:
            return suffix[1:] if _LANGUAGE_CODE.fullmatch(suffix[1:]) else None
    return None


def base_language(code: str) -> str:
    """A code without its region: en for en-US."""
    return regex.split("[-_]", code)[0].lower()
