"""A kernel's text, and every header that it might include.

A `Source` reads the files for one build. Conditions are left to the compiler: headers in a false branch are read too,
and do no harm. Its `BuildInputs` remember each file that was read or looked for in vain, and so can tell when the build
is out of date.

It knows no language. `staged` hands it to a compiler of the C family, and `Pasted` to one that wants a single text.
"""

import codecs
import functools
import io
import math
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from pathlib import Path

import numpy as np

from kerncheck.framework.case.provenance import ABSENT, digest_of, digest_of_file, note_read
from kerncheck.framework.checks.elements import is_float
from kerncheck.framework.host.files import Stamp, stamp_of
from kerncheck.framework.host.places import shortened
from kerncheck.framework.model.errors import BuildError, UsageError

_SETTLED_NANOSECONDS = 2_000_000_000  # a younger file could change again without getting a new time


COMMENT = r"/\*(?:[^*]|\*(?!/))*+\*/|//(?:\\\n|[^\n])*+"
_GAP = r"(?:[ \t]|\\\n|/\*(?:[^*]|\*(?!/))*+\*/)*+"
_NAME = r'"[^"\n]+"|<[^>\n]+>'
# Comments and literals are matched too, so that a directive inside one is passed over.
_INCLUDE = re.compile(
    rf"^{_GAP}(?P<directive>#{_GAP}include(?P<next>_next)?\b{_GAP}(?P<included>{_NAME}|\w+(?:[ \t]*\([^\n]*\))?))"
    rf"|(?P<test>\b__has_include{_GAP}\({_GAP}(?P<tested>{_NAME}|\w+){_GAP}\))"
    rf"""|{COMMENT}|"(?:\\.|[^"\\\n])*+"|'(?:\\.|[^'\\\n])'""",
    re.MULTILINE,
)
_RAW_STRING = re.compile(rf'(?:\s|{COMMENT})*+R"(?P<mark>\w*)\(')

Defines = tuple[tuple[str, str], ...]
Site = tuple[str, int]  # a file, and which of its includes


@dataclass(frozen=True)
class Fragment:
    """Text as its author wrote it, and where it starts."""

    file: str
    line: int
    text: str


Editor = Callable[[Fragment], Fragment]


@dataclass(frozen=True)
class Include:
    """An `#include` or a `__has_include`."""

    site: Site
    is_test: bool
    whole: tuple[int, int]  # where it stands in the text
    operand: tuple[int, int]
    name: str | None  # with its quotes or brackets; None for a macro whose value only the compiler knows
    header: str | None  # None leaves it to the compiler: it is a system header, or there is none


class Source:
    """A kernel's text with its macros and headers, as they were read for one build.

    `root` is a text, or the paths of `files`. `edit` changes each text once it is read. `answers` are the values
    of macros. A file that starts with `binary_mark` is built already: its bytes are `binary`, and it has no text.
    """

    def __init__(
        self,
        root: Fragment | Sequence[str],
        defines: Defines = (),
        include_dirs: Sequence[Path] = (),
        edit: Editor = lambda fragment: fragment,
        answers: Mapping[Site, str] = {},
        binary_mark: bytes | None = None,
    ) -> None:
        self.defines, self.include_dirs, self.answers = defines, include_dirs, answers
        self.inputs = BuildInputs()
        self.originals: list[Fragment] = []
        self.is_mutated = False  # by `edit`
        self._has_unreadable_header = False
        self._edit = edit
        self.headers: dict[str, Fragment] = {}
        self.includes: dict[Fragment, list[Include]] = {}
        self.files = () if isinstance(root, Fragment) else root
        self.binary: bytes | None = None
        if isinstance(root, Fragment):
            self.root = self._edited(root)
        elif len(root) == 1 and binary_mark and (content := self._content(root[0])).startswith(binary_mark):
            self.root, self.binary = Fragment(root[0], 1, ""), content
        elif len(root) == 1:
            self.root = self._edited(_unwrapped(self._read(root[0])))
        else:  # as headers, each keeps its own lines
            self.headers = {file: self._edited(_unwrapped(self._read(file))) for file in root}
            self.root = Fragment("<files>", 1, "\n".join(f'#include "{file}"' for file in root))
        waiting = [self.root, *self.headers.values()]
        for fragment in waiting:
            self.includes[fragment] = list(self._find_includes(fragment))
            for include in self.includes[fragment]:
                if include.header and include.header not in self.headers:
                    self.headers[include.header] = self._read_header(include.header)
                    waiting.append(self.headers[include.header])

    @classmethod
    def of_text(cls, text: str) -> "Source":
        """The source of a text with no file, macros or headers."""
        return cls(Fragment("<source>", 1, text))

    @property
    def is_edited(self) -> bool:
        """Whether a compiler would read something else from the files."""
        return self.is_mutated or self._has_unreadable_header

    @property
    def identity(self) -> object:
        """All of it that a compiler could see."""
        return self.defines, list(self.includes.items())

    def words(self, options: Sequence[str] = ()) -> set[str]:
        """All names in its text, its headers, its macros and these options, whether the kernel gets to them or not."""
        texts = [*(fragment.text for fragment in self.originals), *(value for _, value in self.defines), *options]
        return {word for text in texts for word in _words_in(text)}

    def _edited(self, fragment: Fragment) -> Fragment:
        self.originals.append(fragment)
        edited = self._edit(fragment)
        self.is_mutated |= edited is not fragment
        return edited

    def _content(self, file: str) -> bytes:
        try:
            return self.inputs.read(file)
        except OSError as error:
            raise BuildError(
                f"Cannot read the kernel {file}: {error.strerror}. A relative path starts at the suite file's folder."
            ) from None

    def _read(self, file: str) -> Fragment:
        content = self._content(file)
        if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in content[:4]:
            raise BuildError(f"{shortened(file)} is UTF-16, or no text. Kernels are UTF-8, so save it as that.")
        return Fragment(file, 1, io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", "replace").read())

    def _read_header(self, file: str) -> Fragment:
        try:
            return self._edited(self._read(file))
        except BuildError as error:  # which matters only if the compiler gets there
            self._has_unreadable_header = True
            return Fragment(file, 1, f"#error {error}")

    def _find_includes(self, fragment: Fragment) -> Iterator[Include]:
        for number, found in enumerate(_includes_in(fragment.text)):
            whole, operand = ("test", "tested") if found["test"] else ("directive", "included")
            site = fragment.file, number
            name = self.answers.get(site) or dict(self.defines).get(found[operand], found[operand])
            is_known = re.fullmatch(_NAME, name)
            header = self._find(name, fragment.file, bool(found["next"])) if is_known else None
            yield Include(
                site, whole == "test", found.span(whole), found.span(operand), name if is_known else None, header
            )

    def _find(self, name: str, includer: str, is_next: bool) -> str | None:
        folders = [Path(includer).parent, *self.include_dirs] if name.startswith('"') else self.include_dirs
        candidates = [folder / name[1:-1].replace("\\", "/") for folder in folders]
        if is_next:
            own = [index for index, path in enumerate(candidates) if str(path.resolve()) == includer]
            candidates = candidates[max(own, default=-1) + 1 :]
        for path in candidates:
            self.inputs.add(str(path))  # if it is absent, then its coming would change the build
            if path.is_file():
                return str(path.resolve())
        return None


@functools.lru_cache(maxsize=256)
def _includes_in(text: str) -> list[re.Match[str]]:
    return [found for found in _INCLUDE.finditer(text) if found["directive"] or found["test"]]


@functools.lru_cache(maxsize=256)
def _words_in(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", re.sub(COMMENT, " ", text)))


def _unwrapped(fragment: Fragment) -> Fragment:
    """The text with blanks for the quotes, if it is one raw string, as some projects keep for their C++ to include."""
    if not (opening := _RAW_STRING.match(fragment.text)):
        return fragment
    quotes = rf'\bR"{opening["mark"]}\(|^[ \t]*\){opening["mark"]}";?|\){opening["mark"]}";?(?=\s*\Z)'
    return replace(fragment, text=re.sub(quotes, lambda found: " " * len(found[0]), fragment.text, flags=re.MULTILINE))


class BuildInputs:
    """All the files that a build has read or looked for, and whether they are still the same."""

    def __init__(self) -> None:
        self.digests: dict[str, str] = {}
        self._stamps: dict[str, Stamp] = {}  # of the files that need not be read to know that they are the same

    def read(self, file: str) -> bytes:
        try:
            content = Path(file).read_bytes()
        except OSError:
            self._note(file, ABSENT)
            raise
        self._note(file, digest_of(content))
        return content

    def add(self, file: str) -> None:
        """Note a file that the compiler has read, or that would be read if it were there."""
        if file not in self.digests:
            self._note(file, digest_of_file(file))

    def are_unchanged(self) -> bool:
        for file, digest in self.digests.items():
            stamp = stamp_of(file)
            if file in self._stamps and stamp == self._stamps[file]:
                continue
            if digest_of_file(file) != digest:
                return False
            if stamp is None or stamp[0] < time.time_ns() - _SETTLED_NANOSECONDS:
                self._stamps[file] = stamp
        return True

    def _note(self, file: str, digest: str) -> None:
        self.digests[file] = digest
        note_read(file, digest)


# Python values as the text of macros.


def spelled(values: Mapping[str, object]) -> Defines:
    """Each macro with its value as C would have it. One whose value is None is not defined."""
    return tuple((name, _spelling(name, value)) for name, value in values.items() if value is not None)


def _spelling(name: str, value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return str(int(value))
    if isinstance(value, Enum):
        return value.name
    if isinstance(value, float):
        return _literal(float(value), repr(float(value)), "")
    if isinstance(value, np.generic) and is_float(value.dtype) and value.itemsize <= 4:
        single = value.astype(np.float32)
        return _literal(float(single), str(single), "f")
    text = str(value).replace("\\\n", " ")
    if "\n" in text.strip():
        raise UsageError(f"The macro {name} has several lines. Write it on one, or end each line with a backslash.")
    return text.strip()


def _literal(number: float, digits: str, suffix: str) -> str:
    if math.isfinite(number):
        return f"{digits}{suffix}"
    dividend = 0.0 if math.isnan(number) else math.copysign(1, number)
    return f"({dividend}{suffix} / 0.0{suffix})"  # GLSL has no name for these, and C only with a header
