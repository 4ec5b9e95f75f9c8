"""Getting trees for a corpus: supplied ones as they are, and plain text parsed once."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rattan.data.codec import Syntax, TreeKind, heads_of
from rattan.data.corpus import Corpus
from rattan.data.vocabularies import detect_styles
from rattan.display import Display
from rattan.errors import RattanError
from rattan.settings.schema import TextSettings
from rattan.syntax.files import holds_trees
from rattan.syntax.parse import write_trees
from rattan.syntax.parsers import parser_name
from rattan.syntax.tree import Tree
from rattan.text.lines import read_lines


def choose_syntax(
    kind: TreeKind | None, corpora: Sequence[Corpus], settings: TextSettings
) -> Syntax | None:
    """Decide where trees come from, and fail now if they cannot. The training corpus is first."""
    if kind is None:
        if settings.parser:
            raise RattanError("this encoder reads no trees: leave out --parser, or choose another")
        return None
    is_parsed_here = settings.parser or not holds_trees(corpora[0].source_path)
    parser = parser_name(settings.parser, settings.src) if is_parsed_here else None
    syntax = Syntax(kind=kind, parser=parser)
    for corpus in corpora:
        specimen, _ = corpus.specimens[0]
        if isinstance(specimen, Tree):
            if kind != "constituency":
                heads_of(specimen)
        elif parser is None:
            raise RattanError(
                f"{corpus.source_path} is plain text, but the training trees are supplied ones: "
                "give trees made in the same way, or name their parser with --parser"
            )
        else:
            syntax.load_parser()
    return syntax


def with_trees(
    corpus: Corpus, syntax: Syntax, settings: TextSettings, cache: Path, display: Display
) -> Corpus:
    """The corpus with a file of trees for its source."""
    if holds_trees(corpus.source_path):
        return corpus
    key = hashlib.sha256(f"{corpus.fingerprint}{syntax.parser}{syntax.kind}".encode()).hexdigest()
    path = cache / f"parses-{key[:16]}.conllu"
    if not path.exists():
        display.say(f"Parsing {corpus.source_path} with {syntax.parser}.")
        cache.mkdir(exist_ok=True)
        is_tokenised = detect_styles(corpus, settings)[0] is not None
        trees = syntax.load_parser().parse(read_lines(corpus.source_path), tokenised=is_tokenised)
        write_trees(path, display.track(trees, corpus.line_count))
    return replace(corpus, source_path=path)


def are_derived(syntax: Syntax, corpus: Corpus) -> bool:
    """Whether the binary trees have to come from dependencies."""
    first = next(tree for tree, _ in corpus if tree)
    return syntax.kind == "constituency" and isinstance(first, Tree) and first.merges is None
