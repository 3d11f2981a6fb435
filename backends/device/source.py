"""A kernel's text, and every header that it might include.

Conditions are left to the compiler: headers in a false branch are read too, and do no harm.
"""

import codecs
import io
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kerncheck.framework.errors import BuildError
from kerncheck.framework.places import shortened

from .build_inputs import BuildInputs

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
    """A kernel's text with its macros and headers, as they were read for one build. `staged` hands it to a compiler.

    `root` is a text, or the paths of `files`. `edit` changes each text once it is read. `answers` are the values
    of macros.
    """

    def __init__(
        self,
        root: Fragment | Sequence[str],
        defines: Defines = (),
        include_dirs: Sequence[Path] = (),
        edit: Editor = lambda fragment: fragment,
        answers: Mapping[Site, str] = {},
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
        if isinstance(root, Fragment):
            self.root = self._edited(root)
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
        """For text with no file, macros or headers."""
        return cls(Fragment("<source>", 1, text))

    @property
    def is_edited(self) -> bool:
        """Whether a compiler would read something else from the files."""
        return self.is_mutated or self._has_unreadable_header

    @property
    def identity(self) -> object:
        """All of it that a compiler could see."""
        return self.defines, list(self.includes.items())

    def _edited(self, fragment: Fragment) -> Fragment:
        self.originals.append(fragment)
        edited = self._edit(fragment)
        self.is_mutated |= edited is not fragment
        return edited

    def _read(self, file: str) -> Fragment:
        try:
            content = self.inputs.read(file)
        except OSError as error:
            raise BuildError(
                f"Cannot read the kernel {file}: {error.strerror}. A relative path starts at the suite file's folder."
            ) from None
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
        matches = (found for found in _INCLUDE.finditer(fragment.text) if found["directive"] or found["test"])
        for number, found in enumerate(matches):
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
        candidates = [folder / name[1:-1] for folder in folders]
        if is_next:
            own = [index for index, path in enumerate(candidates) if str(path.resolve()) == includer]
            candidates = candidates[max(own, default=-1) + 1 :]
        for path in candidates:
            self.inputs.add(str(path))  # if it is absent, then its coming would change the build
            if path.is_file():
                return str(path.resolve())
        return None


def _unwrapped(fragment: Fragment) -> Fragment:
    """Some projects keep each kernel file as one raw string, for their C++ to include. All else keeps its place."""
    if not (opening := _RAW_STRING.match(fragment.text)):
        return fragment
    quotes = rf'\bR"{opening["mark"]}\(|^[ \t]*\){opening["mark"]}";?|\){opening["mark"]}";?(?=\s*\Z)'
    return replace(fragment, text=re.sub(quotes, lambda found: " " * len(found[0]), fragment.text, flags=re.MULTILINE))
