"""The exception and the warning that users are meant to see."""

from collections.abc import Iterable
from difflib import get_close_matches


class RattanError(Exception):
    """Something the user can put right. The message is one line: what, where and the remedy."""


class RattanWarning(UserWarning):
    """A result that is what was asked for, but perhaps not what was meant."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of an error message: the nearest known name, if any is near."""
    nearest = get_close_matches(name, list(known), n=1)
    return f"; did you mean {nearest[0]}?" if nearest else ""
