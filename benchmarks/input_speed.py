"""Documents, a memory and a glossary, beside the same sentences as plain lines."""

import csv
import html
import io
import json
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import rattan
from benchmarks.corpus import plain_lines
from benchmarks.ctranslate2_speed import timed
from benchmarks.rivals import Job
from benchmarks.translate_speed import trained_model
from rattan.resources.glossary import Glossary
from rattan.resources.memory import TranslationMemory
from rattan.resources.opening import Resources

_LINES, _PASSES, _TERMS = 300, 3, 50
_WORD = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"


def _each(template: str, lines: list[str], escape: Callable[[str], str] = str) -> str:
    return "".join(
        template.format(number=number, text=escape(line)) for number, line in enumerate(lines, 1)
    )


def _with_bold_word(line: str) -> str:
    first, _, rest = html.escape(line).partition(" ")
    return f"<b>{first}</b> {rest}"


def _table(lines: list[str]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([["en", "vi"], *([line, ""] for line in lines)])
    return text.getvalue()


def _word_file(lines: list[str]) -> bytes:
    body = _each("<w:p><w:r><w:t>{text}</w:t></w:r></w:p>", lines, html.escape)
    document = f'<w:document xmlns:w="{_WORD}"><w:body>{body}</w:body></w:document>'
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("[Content_Types].xml", "<Types/>")
        archive.writestr("word/document.xml", document)
    return packed.getvalue()


def _documents(lines: list[str]) -> dict[str, str | bytes]:
    """By file name."""
    units = _each(
        '<trans-unit id="{number}"><source>{text}</source></trans-unit>', lines, html.escape
    )
    return {
        "plain.html": _each("<p>{text}</p>\n", lines, html.escape),
        "tagged.html": _each("<p>{text}</p>\n", lines, _with_bold_word),
        "notes.md": _each("{text}\n\n", lines),
        "talk.srt": _each("{number}\n00:00:01,000 --> 00:00:05,000\n{text}\n\n", lines),
        "messages.po": _each('msgctxt "{number}"\nmsgid {text}\nmsgstr ""\n\n', lines, _quoted),
        "job.xlf": '<xliff version="1.2"><file source-language="en" target-language="vi">'
        f"<body>{units}</body></file></xliff>",
        "table.csv": _table(lines),
        "letter.docx": _word_file(lines),
    }


def _quoted(line: str) -> str:
    return json.dumps(line, ensure_ascii=False)


def _resources(lines: list[str], references: list[str]) -> dict[str, Resources]:
    """The hardest case for a memory: each line has a near match, which lacks its first word."""
    matches = [(line.partition(" ")[2], one) for line, one in zip(lines, references, strict=True)]
    kept = Counter(
        word
        for line, reference in zip(lines, references, strict=True)
        for word in line.split()
        if word.isalpha() and word in reference.split()
    )
    terms = [(word, word) for word, _ in kept.most_common(_TERMS)]
    return {
        "`--memory`": Resources(memory=TranslationMemory(pair for pair in matches if pair[0])),
        "`--glossary`": Resources(glossary=Glossary(terms)),
    }


def input_table(job: Job, kept: Path) -> Iterator[str]:
    lines, references = (plain_lines(job.corpus, language)[:_LINES] for language in ("en", "vi"))
    load = partial(rattan.load, trained_model("rnn", job, kept))
    model = load()
    engines = {"Plain lines": model.translate}
    for name, content in _documents(lines).items():
        path = job.work / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        engines[f"`{name}`"] = lambda _, path=path: model.translate_file(
            path, path.with_stem("translated")
        )
    for name, resources in _resources(lines, references).items():
        guided = load()
        guided.resources, engines[name] = resources, guided.translate
    seconds = timed([*engines.values()], [lines], _PASSES)
    yield "| Input | Lines/s | Share of plain lines' speed |\n|---|---|---|"
    for name, each in zip(engines, seconds, strict=True):
        yield f"| {name} | {1 / each:.0f} | {seconds[0] / each:.0%} |"
