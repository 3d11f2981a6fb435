"""Lines of text for a terminal or a file. Whatever a name or a message holds, it stays text."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TextIO

from rich.style import Style

from ..model.enums import FAILING
from ..model.records import Result
from ..workers.executor import InOrder

_REORDERING = "\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069"  # these would make a line read as another
_CONTROL_CHARACTERS = re.compile(f"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff{_REORDERING}]")


def printable(text: str) -> str:
    """Control characters spelt out, so that they neither steer a terminal nor break XML."""
    return _CONTROL_CHARACTERS.sub(lambda found: ascii(found[0])[1:-1], text)


@contextmanager
def reader_may_leave(file: TextIO) -> Iterator[None]:
    """A run whose output goes to `head` still runs to its end, and writes its reports."""
    try:
        yield
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), file.fileno())


class Screen:
    def __init__(self, file: TextIO, colour: bool = False) -> None:
        self._file = file
        self._colour = colour
        self.lines_written = 0

    def line(self, text: str = "", style: str = "", indent: int = 0) -> None:
        """Never wrapped, so that names and commands can be copied."""
        text = "\n".join(" " * indent + line for line in printable(text).split("\n"))
        self.lines_written += text.count("\n") + 1
        with reader_may_leave(self._file):
            self._file.write(f"{Style.parse(style).render(text) if style and self._colour else text}\n")

    def flush(self) -> None:
        with reader_may_leave(self._file):
            self._file.flush()


# A part of a report that the console and the page both show, such as a comparison.

_SHOWN = 20
_STYLES = {"bad": "bold red", "good": "bold green", "other": "bold yellow"}


@dataclass(frozen=True)
class Listing:
    title: str
    tone: str
    entries: list[tuple[str, str]]  # a case, and what there is to say of it


@dataclass(frozen=True)
class Section:
    warnings: list[str]
    listings: list[Listing]
    notes: list[str]


def print_section(screen: Screen, section: Section) -> None:
    screen.line()
    for warning in section.warnings:
        screen.line(f"Warning: {warning[0].lower()}{warning[1:]}", "yellow")
    for listing in section.listings:
        screen.line(f"{listing.title}: {len(listing.entries)}", _STYLES[listing.tone])
        for name, text in listing.entries[:_SHOWN]:
            screen.line(f"{name}: {text}" if text else name, indent=2)
        if len(listing.entries) > _SHOWN:
            screen.line("...", indent=2)
    for note in section.notes:
        screen.line(note)


# What is shown while cases run.

Listener = Callable[[Result], None]


@contextmanager
def progress_bar(total: int, setback: str) -> Iterator[Callable[[bool], None]]:
    """On a terminal's standard error. Call the function after each step, with whether it was a setback."""
    from rich.console import Console  # only a terminal is worth the time that these imports take
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}", style="red")
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        task = progress.add_task("", total=total)
        setbacks = 0

        def advance(is_setback: bool) -> None:
            nonlocal setbacks
            setbacks += is_setback
            progress.update(task, advance=1, description=f"{setbacks} {setback}" if setbacks else "")

        yield advance


@contextmanager
def case_progress(total: int) -> Iterator[Listener]:
    with progress_bar(total, "failed") as advance:
        yield lambda result: advance(result.status in FAILING)


@contextmanager
def ordered(ids: Sequence[int], listener: Listener) -> Iterator[Listener]:
    """Results reach `listener` in the order of `ids`, and at the end any that are still held back."""
    queue = InOrder(ids)

    def receive(result: Result) -> None:
        for due in queue.admit(result):
            listener(due)

    try:
        yield receive
    finally:
        for result in queue.held_back():
            listener(result)
