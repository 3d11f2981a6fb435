"""Lines of text for a terminal or a file. Whatever a name or a message holds, it stays text."""

import re
from typing import TextIO

from rich.style import Style

_CONTROL_CHARACTERS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Control characters spelt out, so that they neither steer a terminal nor break XML."""
    return _CONTROL_CHARACTERS.sub(lambda found: ascii(found[0])[1:-1], text)


class Screen:
    def __init__(self, file: TextIO, colour: bool = False) -> None:
        self._file = file
        self._colour = colour
        self.lines_written = 0

    def line(self, text: str = "", style: str = "", indent: int = 0) -> None:
        """Never wrapped, so that names and commands can be copied."""
        text = "\n".join(" " * indent + line for line in printable(text).split("\n"))
        self.lines_written += text.count("\n") + 1
        self._file.write(f"{Style.parse(style).render(text) if style and self._colour else text}\n")

    def flush(self) -> None:
        self._file.flush()
