"""Lines of text for a terminal or a file. Whatever a name or a message holds, it stays text."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from rich.style import Style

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
