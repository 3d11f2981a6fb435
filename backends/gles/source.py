"""A shader's text: with its headers pasted in, and what it declares."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kerncheck.framework.host.preprocessing import preprocessed
from kerncheck.framework.model.errors import BuildError

from ..device.source import COMMENT, Fragment, Include, Source

# GLSL ES has no `#include`, so headers are pasted in. Each line keeps its origin, for messages.

_MOST_LINES = 500_000
_DEEPEST_RECURSION = 4
_PRAGMA_ONCE = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+once\b", re.MULTILINE)
_CONDITIONAL = re.compile(r"^[ \t]*#[ \t]*(if|el|endif)", re.MULTILINE)
_DEFINITION = re.compile(r"^[ \t]*#[ \t]*(?:define|undef)[ \t]+(\w+)", re.MULTILINE)
_GUARD = re.compile(
    r"\s*#\s*(?:ifndef\s+|if\s*!\s*defined[\s(]*)(\w+)[\s)]*#\s*define\s+\1\b(.*)#\s*endif\s*", re.DOTALL
)


def pasted_lines(source: Source) -> list[Fragment]:
    paster = _Paster(source)
    paster.paste(source.root)
    return [*(Fragment("<defines>", 1, f"#define {name} {value}") for name, value in source.defines), *paster.lines]


class _Paster:
    """A guarded header is left out where the compiler is sure to have seen it, or the text would grow without end."""

    def __init__(self, source: Source) -> None:
        self.lines: list[Fragment] = []
        self._source = source
        self._branches: list[object] = []  # those that are open, guards aside
        self._seen_in: dict[str, list[list[object]]] = {}  # the branches around each pasting of a guarded header
        self._open_files: list[str] = []
        self._definitions = Counter(name for fragment in source.includes for name in _DEFINITION.findall(fragment.text))
        self._definitions.update(name for name, _ in source.defines)

    def paste(self, fragment: Fragment) -> None:
        has_guard, is_once = self._has_guard(fragment), bool(_PRAGMA_ONCE.search(fragment.text))
        if has_guard or is_once:
            seen_in = self._seen_in.setdefault(fragment.file, [])
            if any(self._branches[: len(branches)] == branches for branches in seen_in):
                return
            seen_in.append(list(self._branches))
        if self._open_files.count(fragment.file) > _DEEPEST_RECURSION:
            self._add(fragment, 0, "#error This file includes itself too often.")
            return
        if is_once:
            guard = f"KERNCHECK_ONCE_{list(self._seen_in).index(fragment.file)}"
            self._add(fragment, 0, f"#ifndef {guard}\n#define {guard}")
        self._open_files.append(fragment.file)
        self._paste_text(fragment, has_guard)
        self._open_files.pop()
        if is_once:
            self._add(fragment, 0, "#endif")

    def _paste_text(self, fragment: Fragment, has_guard: bool) -> None:
        text, start = _with_tests_answered(fragment.text, self._source.includes[fragment]), 0
        outer, code = list(self._branches), _without_comments(text)
        for include in self._source.includes[fragment]:
            if include.is_test or (include.name and not include.header):
                continue
            self._add(fragment, start, _PRAGMA_ONCE.sub("", text[start : include.whole[0]]))
            opened = _open_branches(code[: include.whole[0]])[1 if has_guard else 0 :]
            self._branches = [*outer, *((len(self._open_files), fragment.file, offset) for offset in opened)]
            if include.header:
                self.paste(self._source.headers[include.header])
            else:
                self._add(fragment, include.whole[0], "#error Name the file to include, or give the macro in defines.")
            start = include.whole[1]
        self._branches = outer
        self._add(fragment, start, _PRAGMA_ONCE.sub("", text[start:]))

    def _add(self, fragment: Fragment, offset: int, text: str) -> None:
        first = fragment.line + fragment.text.count("\n", 0, offset)
        self.lines += [Fragment(fragment.file, *numbered) for numbered in enumerate(text.split("\n"), first)]
        if len(self.lines) > _MOST_LINES:
            raise BuildError(f"With its headers it has over {_MOST_LINES:,} lines. Give each header an include guard.")

    def _has_guard(self, fragment: Fragment) -> bool:
        guard = _GUARD.fullmatch(_without_comments(fragment.text))
        return guard is not None and self._definitions[guard[1]] == 1 and _open_branches(f"#if\n{guard[2]}") == [0]


def _open_branches(code: str) -> list[int]:
    """Where each branch starts that is still open at the end."""
    starts: list[int] = []
    for found in _CONDITIONAL.finditer(code):
        if found[1] != "if":
            del starts[-1:]
        if found[1] != "endif":
            starts.append(found.start())
    return starts


def _without_comments(text: str) -> str:
    """All else keeps its place."""
    return re.sub(COMMENT, lambda found: re.sub(r"[^\n]", " ", found[0]), text)


def _with_tests_answered(text: str, includes: list[Include]) -> str:
    """All else keeps its place."""
    for include in includes:
        if include.is_test:
            start, end = include.whole
            text = text[:start] + ("1" if include.header else "0").ljust(end - start) + text[end:]
    for form in r"defined\s*\(\s*__has_include\s*\)", r"defined\s+__has_include\b":
        text = re.sub(form, lambda found: "1".ljust(len(found[0])), text)
    return re.sub(r"ifdef(\s+)__has_include\b", lambda found: "if 1".ljust(len(found[0])), text)


# A shader's blocks and uniforms, in the order of its source.
#
# The linked program knows their types and places. But it has no order, and leaves out those that are not used.


class Declaration(NamedTuple):
    name: str  # for a block, its own and not its instance's
    type_name: str  # "buffer" or "uniform" for a block
    qualifiers: frozenset[str]
    dimensions: int = 0  # of an array
    instance: str = ""
    members: Sequence["Declaration"] = ()


class Interface(NamedTuple):
    declarations: list[Declaration]
    tokens: list[str]  # of the whole shader, preprocessed

    @property
    def blocks(self) -> list[Declaration]:
        """The storage blocks."""
        return [declared for declared in self.declarations if declared.type_name == "buffer"]


def interface_of(text: str, extensions: Sequence[str]) -> Interface:
    """`text` has compiled, and starts with its #version."""
    version, _, rest = text.partition("\n")
    number = next(word for word in version.split() if word.isdigit())
    macros = [f"__VERSION__ {number}", *(f"{name} 1" for name in ("GL_ES", "GL_FRAGMENT_PRECISION_HIGH", *extensions))]
    tokens = preprocessed(rest, macros)
    found = [each for statement in _statements(tokens) for each in _declared_in(statement)]
    return Interface(found, tokens)


def _statements(tokens: Sequence[str]) -> Iterator[list[str]]:
    """Those at the top level. A function ends at its brace."""
    statement: list[str] = []
    depth, is_function = 0, False
    for token in tokens:
        if token == "{" and not depth:
            is_function = statement[-1:] == [")"]
        depth += (token == "{") - (token == "}")
        if not depth and (token == ";" or (token == "}" and is_function)):
            yield [] if is_function else statement
            statement, is_function = [], False
        else:
            statement.append(token)


def _declared_in(statement: list[str]) -> Iterator[Declaration]:
    if not {"buffer", "uniform"} & set(statement):
        return
    if "{" not in statement:
        if statement[-1] not in ("buffer", "uniform"):  # which only sets a default layout
            yield from _variables(statement)
        return
    start, end = statement.index("{"), statement.index("}")
    members = [each for line in _statements(statement[start + 1 : end]) for each in _variables(line)]
    kind, instance = "buffer" if "buffer" in statement[:start] else "uniform", statement[end + 1 :]
    yield Declaration(
        statement[start - 1], kind, frozenset(statement[:start]), instance.count("["), "".join(instance[:1]), members
    )


def _variables(statement: Sequence[str]) -> Iterator[Declaration]:
    """As in `layout(...) uniform highp float[2] a, b[3]`."""
    parts: list[list[str]] = [[]]  # between the commas, each with a [ for any brackets, and nothing for parentheses
    depth = 0
    for token in statement:
        if token == "," and not depth:
            parts.append([])
        elif not depth and token != "(":
            parts[-1].append(token)
        depth += (token in ("(", "[")) - (token in (")", "]"))
    *_, type_name, first = (word for word in parts[0] if word != "[")
    of_type = parts[0][: parts[0].index(first)].count("[")
    for name, part in zip([first, *(part[0] for part in parts[1:])], parts, strict=True):
        yield Declaration(name, type_name, frozenset(statement), of_type + part[part.index(name) :].count("["))
