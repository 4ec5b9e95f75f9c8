"""Files of source sentences: trees or plain text, as the name says."""

from collections.abc import Iterator
from pathlib import Path

from rattan.errors import RattanError
from rattan.files import StrPath
from rattan.syntax.brackets import read_brackets
from rattan.syntax.conllu import read_conllu
from rattan.syntax.tree import Sentence, Tree
from rattan.text.lines import format_of, read_lines

_READERS = {".conllu": read_conllu, ".ptb": read_brackets}


def holds_trees(path: Path) -> bool:
    return format_of(path) in _READERS


def read_trees(path: StrPath) -> Iterator[Tree]:
    """Stream the trees of a .conllu or .ptb file, which may be compressed."""
    path = Path(path)
    if not holds_trees(path):
        raise RattanError(
            f"{path} should be named .conllu or .ptb, to say what kind of trees it has"
        )
    return _READERS[format_of(path)](read_lines(path), str(path))


def read_sentences(path: Path) -> Iterator[Sentence]:
    return read_trees(path) if holds_trees(path) else refuse_unnamed_trees(read_lines(path), path)


def read_text(path: Path) -> Iterator[str]:
    """The file's lines or, if it holds trees, their text."""
    return map(str, read_sentences(path))


def refuse_unnamed_trees(lines: Iterator[str], name: object) -> Iterator[str]:
    """Pass plain text on. CoNLL-U taken for text would be translated row by row."""
    for number, line in enumerate(lines, start=1):
        if line.startswith("1\t") and line.count("\t") == 9:
            raise RattanError(
                f"{name}, line {number}: this looks like CoNLL-U; give it as a file named .conllu"
            )
        yield line
