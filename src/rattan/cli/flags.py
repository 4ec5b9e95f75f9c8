"""Flags made from the declarations of the settings."""

import argparse

from rattan.settings.reference import choices_of, describe
from rattan.settings.resolve import flag
from rattan.settings.schema import Group


def add_settings(
    parser: argparse.ArgumentParser, group: type[Group], *, show_defaults: bool = True
) -> None:
    """Values stay text, for the declarations to check. A flag not given is absent."""
    section = parser.add_argument_group(group.__doc__)
    for name, field in group.model_fields.items():
        is_switch = field.annotation is bool
        choices = choices_of(field)
        section.add_argument(
            flag(name),
            default=argparse.SUPPRESS,
            nargs="?" if is_switch else None,
            const="true" if is_switch else None,
            metavar="|".join(choices) if choices else "VALUE",
            help=describe(field, with_default=show_defaults).replace("%", "%%"),
        )
