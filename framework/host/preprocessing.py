"""C-like text before it is compiled: its comments, conditions and macros. This is slow to import.

A `TextMap` says where those lie, and decides no condition. It only ever blanks characters, so an offset means the same
in the map as in the text. `preprocessed` and `Expander` run a real preprocessor, for where no compiler will show
what it has made of a text.
"""

import functools
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pcpp import Preprocessor

_COMMENT = r"/\*.*?(?:\*/|\Z)|//(?:\\\n|[^\n])*"
_LITERAL = r"""R"(?P<mark>\w*)\(.*?\)(?P=mark)"|"(?:\\.|[^"\\\n])*"|(?<!\d)'(?:\\.[^'\n]*|[^'\\\n])'"""
_COMMENTS_AND_LITERALS = re.compile(rf"(?P<comment>{_COMMENT})|{_LITERAL}", re.DOTALL)
_DIRECTIVE = re.compile(
    r"^[ \t]*#[ \t]*(?P<word>\w*)(?P<head>[ \t]+(?P<name>\w+)(?:\([^)]*\))?)?(?:\\\n|[^\n])*", re.MULTILINE
)
_CONDITIONALS = ("if", "ifdef", "ifndef", "elif", "elifdef", "elifndef", "else", "endif")
_TOKEN = re.compile(r"\w+|->|\S")


class Macro(NamedTuple):
    """Where a `#define` has its name, its body and its end."""

    name: str
    start: int  # of its name
    body: int
    end: int


@dataclass
class TextMap:
    """Where a text has its comments, directives, macros and regions.

    A region is the text that one branch of an #if governs, and is known by where it starts. The top level is 0.
    """

    bare: str  # the text in ASCII, with blanks for its comments and for what its literals hold
    comments: list[tuple[int, str]] = field(default_factory=list)
    directives: list[tuple[int, int]] = field(default_factory=list)
    macros: list[Macro] = field(default_factory=list)
    regions: list[tuple[int, int]] = field(default_factory=lambda: [(0, 0)])  # from this offset on, this region

    def region_at(self, offset: int) -> int:
        return next(region for start, region in reversed(self.regions) if start <= offset)

    def code(self, kept: Collection[int]) -> str:
        """`bare`, with blanks for the directives too, and for all but these regions. All else keeps its place."""
        ends = [*(start for start, _ in self.regions[1:]), len(self.bare)]
        dropped = [(start, end) for (start, region), end in zip(self.regions, ends, strict=True) if region not in kept]
        characters = bytearray(self.bare, "ascii")
        for start, end in [*self.directives, *dropped]:
            characters[start:end] = b" " * (end - start)
        return characters.decode()


@functools.lru_cache(maxsize=1024)
def text_map_of(text: str) -> TextMap:
    comments = []

    def blanked(found: re.Match[str]) -> str:
        if not found["comment"]:
            return '"' + " " * (len(found[0]) - 2) + '"'
        comments.append((found.start(), found[0]))
        return " " * len(found[0])

    text_map = TextMap(_COMMENTS_AND_LITERALS.sub(blanked, text).encode("ascii", "replace").decode(), comments)
    open_regions = [0]
    for directive in _DIRECTIVE.finditer(text_map.bare):
        text_map.directives.append(directive.span())
        if directive["word"] == "define" and directive["head"]:
            text_map.macros.append(
                Macro(directive["name"], directive.start("name"), directive.end("head"), directive.end())
            )
        elif directive["word"] in _CONDITIONALS:
            if not directive["word"].startswith("if") and len(open_regions) > 1:
                open_regions.pop()
            if directive["word"] != "endif":
                open_regions.append(directive.end())
            text_map.regions.append((directive.end(), open_regions[-1]))
    return text_map


# The preprocessor.


class _Quiet(Preprocessor):  # type: ignore[misc]
    """A preprocessor that reports nothing, since it is given only text that a compiler has accepted."""

    def on_error(self, file: str, line: int, message: str) -> None:
        pass

    def on_directive_unknown(self, *directive: Any) -> bool:
        return True  # drop it


def preprocessed(text: str, macros: Iterable[str]) -> list[str]:
    """The tokens of the text, once it is preprocessed. Each macro is written as it would be after `#define`."""
    preprocessor = _Quiet()
    for macro in macros:
        preprocessor.define(macro)
    preprocessor.parse(text)
    return [token.value for token in iter(preprocessor.token, None) if token.value.strip()]


class _Macros(dict[str, Any]):
    """A table of macros that notes those in use: the preprocessor fetches one when it meets its name."""

    fetched: set[str]

    def __getitem__(self, name: str) -> Any:
        self.fetched.add(name)
        return super().__getitem__(name)


class Expander:
    """Expands these macros in any piece of code. `used` has the names of those that it has met."""

    def __init__(self, macros: Sequence[str]) -> None:
        self.used: set[str] = set()
        self._macros = _Macros()
        if macros:
            self._preprocessor = _Quiet()
            for macro in macros:
                self._preprocessor.define(macro)
            self._macros.update(self._preprocessor.macros)
            self._preprocessor.macros = self._macros

    def expand(self, code: str, *, is_use: bool = True) -> list[str]:
        """The tokens of `code`, with its macros expanded. They count as `used` only if `is_use`."""
        tokens: list[str] = _TOKEN.findall(code)
        if self._macros.keys().isdisjoint(tokens):
            return tokens
        self._macros.fetched = self.used if is_use else set()
        expanded = self._preprocessor.expand_macros(self._preprocessor.tokenize(code))
        return list(_TOKEN.findall("".join(str(token.value) for token in expanded)))
