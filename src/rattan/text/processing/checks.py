"""Signs that a translation is wrong. docs/text.md says what each flag means."""

from collections.abc import Callable, Iterator, Sequence

import regex

from ..tokenizers.moses import unescape
from .conventions import Conventions
from .number_check import has_changed_number
from .protection import WORD

# The mean over an output's tokens, chosen on dev sets.
_LOW_LOG_PROB = -0.8
# How far the length may be from what is usual, as a factor and then as characters.
_LENGTH_FACTOR, _LENGTH_SLACK = 1.6, 12
# Where no corpus showed the usual length, it is only a guess.
_GUESSED_LENGTH_FACTOR = 2.1
_LONGEST_LOOP = 12
_THREE_TIMES = regex.compile(r"(?i)(\p{L}[\p{L} ]{0,40}?)(?:\W*+\1){2}")


def without_loops(ids: Sequence[int], is_phrase: Callable[[Sequence[int], int], bool]) -> list[int]:
    """The places of the tokens to keep. What comes four times in a row is kept once.

    Many languages double words, and three times is a loop only if it is most of the output.
    is_phrase: whether these tokens, so many times over, are words and not such as 1000 or "..."
    """
    kept: list[int] = []
    place = 0
    if len(set(ids)) + 2 > len(ids):
        return list(range(len(ids)))
    while place < len(ids):
        size, end = 1, place + 1
        for period in range(1, min(_LONGEST_LOOP, (len(ids) - place) // 3) + 1):
            reach = place + period
            while reach < len(ids) and ids[reach] == ids[reach - period]:
                reach += 1
            times = (reach - place) // period
            is_loop = times > 3 or (times == 3 and 2 * times * period > len(ids))
            if is_loop and is_phrase(ids[place : place + period], times):
                # A loop that ran into the limit of length stops halfway.
                size, end = period, reach if reach == len(ids) else place + times * period
                break
        kept += range(place, place + size)
        place = end
    return kept


def repeats(source: str) -> bool:
    """As in "no, no, no", whose translation may do the same."""
    return bool(_THREE_TIMES.search(source))


def are_paired(text: str) -> bool:
    """Its brackets and its double quotes, in any language's form."""
    opened, closed, quotes = (sum(map(text.count, own)) for own in ("([（", ")]）", '"„“”«»'))
    return opened == closed and quotes % 2 == 0


def flags_of(
    source: str, output: str, log_prob: float, conventions: Conventions, ratio: float
) -> Iterator[str]:
    """source, output: as the model read and wrote them
    log_prob: the mean over the output's tokens
    ratio: the usual length of an output, over that of its source
    """
    # In a tokenised corpus's escapes, "apos" is no word and 91 no number.
    source, output = unescape(source), unescape(output)
    expected = ratio * len(source)
    if len(output) < expected / _LENGTH_FACTOR - _LENGTH_SLACK * min(1, ratio) or not output:
        yield "too_short"
    factor = _LENGTH_FACTOR if conventions.is_learnt else _GUESSED_LENGTH_FACTOR
    if len(output) > expected * factor + _LENGTH_SLACK * min(1, ratio):
        yield "too_long"
    if has_changed_number(source, output, conventions):
        yield "number_changed"
    if "<unk>" in output or (
        conventions.is_learnt
        and not conventions.is_published
        and not all(map(conventions.usual_form, _stems(source)))
    ):
        yield "unknown_word"
    if log_prob < _LOW_LOG_PROB:
        yield "low_probability"


def _stems(source: str) -> Iterator[str]:
    words = (word.replace("’", "'").partition("'")[0] for word in WORD.findall(source))
    return filter(str.isalpha, words)
