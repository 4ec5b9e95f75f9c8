"""Turning a figure into a file's bytes, in one style and with fonts for its text."""

import io
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text
from noto_cjk_sans_otc import FONT_PATH

from rattan.errors import RattanWarning

# matplotlib's own font has Vietnamese. Servers often have none with Chinese, so Rattan brings one.
_OWN_FONTS = ("DejaVu Sans", "Noto Sans CJK SC")
_STYLE: dict[Any, Any] = {
    # Otherwise a sentence with two dollar signs would be set as a formula.
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "rattan",
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


def render(draw: Callable[[], Figure], file_format: str) -> bytes:
    """The figure as "png" or "svg"."""
    file = io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = draw()
        texts = figure.findobj(Text)
        families, missing = _fonts_for({glyph for text in texts for glyph in text.get_text()})
        for text in texts:
            text.set_fontfamily([*families, "sans-serif"])
        metadata = {"Date": None} if file_format == "svg" else None
        figure.savefig(file, format=file_format, dpi=150, bbox_inches="tight", metadata=metadata)
    # An SVG keeps its text as text, and its viewer finds the fonts.
    if missing and file_format == "png":
        warnings.warn(
            f"no font here has {' '.join(sorted(missing)[:5])}: install the Noto font for that "
            f"script and delete {matplotlib.get_cachedir()}, or write an .svg",
            RattanWarning,
            stacklevel=1,
        )
    return file.getvalue()


def _fonts_for(characters: set[str]) -> tuple[list[str], set[str]]:
    """Families that between them have the characters, and the characters that none has."""
    families, missing = [], {character for character in characters if character.isprintable()}
    for entry in _fonts():
        if not missing:
            break
        font = font_manager.get_font(entry.fname)
        if found := {character for character in missing if font.get_char_index(ord(character))}:
            families.append(entry.name)
            missing -= found
    return families, missing


@cache
def _fonts() -> list[font_manager.FontEntry]:
    """The plain face of each family, Rattan's own first."""
    font_manager.fontManager.addfont(str(FONT_PATH))
    plain = {
        entry.name: entry
        for entry in font_manager.fontManager.ttflist
        # Last Resort has a box for every character, and colour fonts cannot be scaled.
        if (entry.style, entry.weight, entry.stretch) == ("normal", 400, "normal")
        and not any(word in entry.name for word in ("Last Resort", "LastResort", "Color"))
    }
    return [plain.pop(name) for name in _OWN_FONTS] + list(plain.values())
