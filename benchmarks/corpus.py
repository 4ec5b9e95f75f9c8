"""The IWSLT15 English-Vietnamese files that the benchmarks read."""

from pathlib import Path

from sacremoses import MosesDetokenizer

from rattan.formats.lines import read_lines

NAMES = [
    f"{part}.{language}"
    for part in ("train", "tst2012", "tst2013", "vocab")
    for language in ("en", "vi")
]


def unpack_iwslt15(source: Path, folder: Path) -> Path:
    """Copy the corpus uncompressed, since the rivals read nothing else."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in NAMES:
        found = sorted(source.glob(f"{name}*"))
        if not found:
            raise SystemExit(f"{source / name} is missing: the folder needs {', '.join(NAMES)}")
        text = "".join(f"{line}\n" for line in read_lines(found[0]))
        (folder / name).write_bytes(text.encode())
    return folder


def plain_lines(folder: Path, language: str) -> list[str]:
    """tst2013 as people type it."""
    detokenize = MosesDetokenizer(language).detokenize
    return [detokenize(line.split()) for line in read_lines(folder / f"tst2013.{language}")]


def pair(folder: Path, part: str) -> list[Path]:
    return [folder / f"{part}.en", folder / f"{part}.vi"]
