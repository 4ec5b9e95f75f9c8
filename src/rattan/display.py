"""Progress for people: a bar on a terminal, plain lines elsewhere."""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, TypeVar

from rich.console import Console

if TYPE_CHECKING:
    from rich.progress import Progress

Item = TypeVar("Item")

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Without the characters that would steer a terminal, break a row or spoil an XML file."""
    return _CONTROL.sub(lambda found: " " if found[0].isspace() else "\ufffd", text)


def duration(seconds: float) -> str:
    """Rounded, as an estimate should be."""
    if seconds < 90:
        return f"{max(10, round(seconds, -1)):.0f} seconds"
    if seconds < 5400:
        return f"{seconds / 60:.0f} minutes"
    return f"{seconds / 3600:.1f} hours" if seconds < 172_800 else f"{seconds / 86_400:.0f} days"


class Display:
    """Writes to standard error, which leaves standard output to results."""

    def __init__(self, *, quiet: bool = False) -> None:
        # File names and sentences pass through here, and must not be read as markup.
        self._console = Console(
            stderr=True, quiet=quiet, markup=False, emoji=False, highlight=False, soft_wrap=True
        )
        self._bar: Progress | None = None
        self._last_step = 0

    def track(
        self, items: Iterable[Item], total: int, activity: str = "Parsing", every: int = 10_000
    ) -> Iterator[Item]:
        """Pass `items` on, showing how many have gone by."""
        if sys.stderr.isatty():
            from rich.progress import track

            yield from track(items, activity, total, console=self._console, transient=True)
            return
        for count, item in enumerate(items, start=1):
            yield item
            if count % every == 0:
                self.say(f"{activity}: {count:,}/{total:,}")

    def say(self, message: str) -> None:
        self._console.print(message)

    @contextmanager
    def training(self, first_step: int, last_step: int) -> Iterator[None]:
        self._last_step = last_step
        if self._console.quiet or not sys.stderr.isatty():
            yield
            return
        from rich import progress

        bar = progress.Progress(
            progress.BarColumn(bar_width=24),
            progress.MofNCompleteColumn(),
            progress.TextColumn("{task.description}"),
            progress.TimeRemainingColumn(),
            progress.TextColumn("left"),
            console=self._console,
            refresh_per_second=4,
            transient=True,
        )
        bar.add_task("", total=last_step, completed=first_step)
        with bar as self._bar:
            yield

    def reach(self, step: int) -> None:
        if self._bar:
            self._bar.update(self._bar.task_ids[0], completed=step)

    def report(self, step: int, loss: float | None, speed: float, seconds_left: float) -> None:
        figures = f"loss {'-' if loss is None else f'{loss:.3f}'}, {speed:,.0f} tokens/s,"
        if self._bar:
            self._bar.update(self._bar.task_ids[0], description=figures)
        else:
            left = timedelta(seconds=round(seconds_left))
            self.say(f"step {step}/{self._last_step}: {figures} {left} left")
