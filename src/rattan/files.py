"""Writing files so that a crash leaves the old version or the new one, never a part."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from rattan.errors import RattanError

StrPath = str | os.PathLike[str]


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only when the block ends without an error."""
    if path.exists() and not path.is_file():
        # Renaming over a device or a pipe would replace the device itself.
        with path.open("wb") as file:
            yield file
        return
    if not path.parent.is_dir():
        raise RattanError(f"cannot write {path}: there is no folder {path.parent}")
    path = path.resolve()
    draft = path.with_name(f".{path.name}.partial")
    try:
        with draft.open("wb") as file:
            if path.exists():
                draft.chmod(path.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    with atomic_write(path) as file:
        file.write(content)
