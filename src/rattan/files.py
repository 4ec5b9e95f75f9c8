"""Writing files so that a crash leaves the old version or the new one, never a part."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from rattan.errors import RattanError

StrPath = str | os.PathLike[str]


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` only if the block ends without an error."""
    if path.exists() and not path.is_file():
        # Renaming over a device or a pipe would replace the device itself.
        yield path
        return
    if not path.parent.is_dir():
        raise RattanError(f"cannot write {path}: there is no folder {path.parent}")
    path = path.resolve()
    draft = path.with_name(f".{path.name}.partial")
    try:
        draft.write_bytes(b"")
        mode = (path if path.exists() else draft).stat().st_mode
        # A private file stays private while it is rewritten. The writer may replace the draft.
        draft.chmod(mode | stat.S_IWUSR)
        yield draft
        with draft.open("ab") as file:
            os.fsync(file.fileno())
        draft.chmod(mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    with atomic_path(path) as draft, draft.open("wb") as file:
        yield file


def write_atomically(path: Path, content: bytes) -> None:
    with atomic_write(path) as file:
        file.write(content)
