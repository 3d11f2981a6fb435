"""Kernel source with its includes pasted in, so that its text alone decides whether a cached build is still good."""

import functools
import io
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kerncheck.framework.errors import UsageError
from kerncheck.framework.tracebacks import located, shortened

# Comments and strings are matched too, so that a directive inside one is passed over.
_INCLUDE = re.compile(
    r'/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"|^[ \t]*#[ \t]*include\b[ \t]*(?P<name>"[^"\n]+"|<[^>\n]+>|\w+)',
    re.DOTALL | re.MULTILINE,
)
_PRAGMA_ONCE = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+once\b", re.MULTILINE)


@dataclass(frozen=True)
class Fragment:
    """Text as its author wrote it, and where it starts."""

    file: str
    line: int
    text: str

    @classmethod
    def of_file(cls, file: str) -> "Fragment":
        try:
            with io.FileIO(file) as stream:  # read before every launch, so without the layers of a text file
                return cls(file, 1, _decoded(stream.readall()))
        except OSError as error:
            raise UsageError(
                f"Cannot read the kernel {file}: {error.strerror}. A relative path starts at the suite file's folder."
            ) from None


@dataclass(frozen=True)
class Source:
    pieces: tuple[Fragment, ...]
    defines: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of_text(cls, text: str) -> "Source":
        return cls((Fragment("<source>", 1, text),))

    def render(self) -> str:
        """One text for a C compiler, whose messages then name the author's files and lines."""
        return "".join(f"{line.text}\n" for line in self.lines(marked=True))

    def lines(self, *, marked: bool = False) -> list[Fragment]:
        """Each line with its origin, for a compiler that ignores `#line`. `marked` adds those directives."""
        lines = [Fragment("<defines>", 1, f"#define {name} {value}") for name, value in self.defines]
        for piece in self.pieces:
            if marked:
                name = shortened(piece.file).replace("\\", "\\\\").replace('"', '\\"')
                lines.append(replace(piece, text=f'#line {piece.line} "{name}"'))
            lines += [Fragment(piece.file, *numbered) for numbered in enumerate(piece.text.split("\n"), piece.line)]
        return lines


def with_origins(log: str, place: str, lines: Sequence[Fragment]) -> str:
    """Rewrite each match of the regex `place`, whose last group is a line number, as the author's file and line."""

    def origin(found: re.Match[str]) -> str:
        line = lines[min(int(found[found.lastindex or 0]), len(lines)) - 1]
        return located(line.file, line.line)

    return re.sub(place, origin, log.strip(), flags=re.MULTILINE)


class Includer:
    """Builds one Source. `read` gives the text of a header."""

    def __init__(
        self, include_dirs: Sequence[Path], defines: Mapping[str, str], read: Callable[[str], Fragment]
    ) -> None:
        self._include_dirs = include_dirs
        self._defines = defines
        self._read = read

    def expand(self, root: Fragment) -> Source:
        return Source(tuple(self._pieces(root, (root.file,))), tuple(self._defines.items()))

    def _pieces(self, fragment: Fragment, parents: tuple[str, ...]) -> Iterator[Fragment]:
        text, once = _PRAGMA_ONCE.subn("", fragment.text)
        if once:
            guard = "KERNCHECK_ONCE_" + fragment.file.encode().hex()[-200:]
            yield replace(fragment, text=f"#ifndef {guard}\n#define {guard}")
        start = 0
        for found in _INCLUDE.finditer(text):
            if found["name"] and (header := self._resolve(found["name"], fragment.file)):
                yield Fragment(fragment.file, fragment.line + text.count("\n", 0, start), text[start : found.start()])
                if header not in parents:  # its include guard would make it empty
                    yield from self._pieces(self._read(header), (*parents, header))
                start = found.end()
        yield Fragment(fragment.file, fragment.line + text.count("\n", 0, start), text[start:])
        if once:
            yield replace(fragment, text="#endif")

    def _resolve(self, spelling: str, including_file: str) -> str | None:
        """None leaves the line to the compiler: it is a system header, or an error unless `#if` skips it."""
        spelling = self._defines.get(spelling, spelling)
        if spelling[0] not in '"<':
            raise UsageError(
                f"{shortened(including_file)}: cannot follow `#include {spelling}`. "
                f"""Name the file, or pass defines={{"{spelling}": '"file.h"'}}."""
            )
        folders = [Path(including_file).parent, *self._include_dirs] if spelling[0] == '"' else self._include_dirs
        return next((str(path.resolve()) for folder in folders if (path := folder / spelling[1:-1]).is_file()), None)


@functools.lru_cache(maxsize=256)
def _decoded(content: bytes) -> str:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", "replace").read()
