"""Work on a corpus that is done once: its parses, its vocabularies and its encoding.

Each entry is named by a digest of all that it depends on, so any number of runs may share a cache.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from rattan.data.codec import Codec
from rattan.errors import RattanError
from rattan.models.folder import ModelFolder, Record
from rattan.syntax.parse import write_trees
from rattan.syntax.tree import Tree


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Cache:
    path: Path

    @contextmanager
    def held(self) -> Iterator[None]:
        """Other runs wait, and then find the work done."""
        self.path.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path / ".cache-lock"):
            yield

    def trees(self, key: str, parse: Callable[[], Iterable[Tree]]) -> Path:
        path = self.path / f"parses-{key}.conllu"
        if not path.exists():
            write_trees(path, parse())
        return path

    def codec(self, key: str, learn: Callable[[], tuple[Codec, Record]]) -> Codec:
        """Stored as a model folder without weights."""
        entry = ModelFolder(self.path / f"vocabularies-{key}")
        with suppress(RattanError):
            return entry.read_codec(entry.read_record())
        codec, record = learn()
        entry.path.mkdir(exist_ok=True)
        entry.write_vocabularies(codec, record.settings)
        entry.write_record(record)
        return codec

    def encoding_path(self, key: str) -> Path:
        return self.path / f"encoded-{key}"
