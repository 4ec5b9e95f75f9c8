"""An argument parser whose errors are one line, and which suggests the flag that was meant."""

import argparse
from collections.abc import Sequence
from typing import Any, NoReturn

from rattan.errors import RattanError, suggestion


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when a like-named flag is added.
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise RattanError(f"{message} (see `{self.prog} --help`)")

    def read(self, arguments: Sequence[str]) -> dict[str, Any]:
        """Parse flags spelt with hyphens or underscores, in any order with the positionals."""
        spelt = [self._as_declared(argument) for argument in arguments]
        return vars(self.parse_intermixed_args(spelt))

    def _as_declared(self, argument: str) -> str:
        if not argument.startswith("--") or argument == "--":
            return argument
        given, equals, value = argument.partition("=")
        name = given.replace("_", "-")
        if name not in self._option_string_actions:
            raise RattanError(
                f"unknown option {given}{suggestion(name, self._option_string_actions)}"
            )
        return name + equals + value
