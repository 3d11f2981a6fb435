"""The translation units of a source: each C, C++ or assembly file is one, with the headers that are named before it."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..device.source import Source
from .c_values import ENTRY

_SUFFIXES = {".c": ".c", ".S": ".S", **dict.fromkeys([".cpp", ".cc", ".cxx", ".c++", ".C"], ".cpp")}
_CPP_OPTIONS = ("-std=c++", "-std=gnu++")
_EXPORTED = '__attribute__((visibility("default")))'


class Entry(NamedTuple):
    """Code at the end of a unit that points to a function, which may then be static, hidden or a template's."""

    name: str
    unit: int

    def code(self, suffix: str) -> str:
        if suffix != ".cpp":
            return f"{_EXPORTED} __typeof__({self.name}) *{ENTRY} = {self.name};"
        name, bracket, parameters = self.name.partition("(")
        if not bracket:
            return f'extern "C" {{ {_EXPORTED} auto {ENTRY} = &{name}; }}'
        overload = f"template <class R> static constexpr auto kerncheck_pick(R (*f)({parameters}) {{ return f; }}"
        return f'{overload}\nextern "C" {{ {_EXPORTED} auto {ENTRY} = kerncheck_pick(&{name}); }}'


def count_units(source: Source) -> int:
    return len(_ends(source))


def write_units(source: Source, text: str, folder: Path, options: Sequence[str], entry: Entry | None) -> list[Path]:
    """`text` is staged. For several files, it ends with a line that includes each."""
    files = source.files or [source.root.file]
    lines = text.removesuffix("\n").split("\n")
    common, own = lines[: -len(files)], lines[-len(files) :]
    default = ".cpp" if any(option.startswith(_CPP_OPTIONS) for option in options) else ".c"
    units = []
    for number, end in enumerate(_ends(source)):
        suffix = _SUFFIXES.get(Path(files[end]).suffix) or (".cpp" if files[end].endswith(".hpp") else default)
        headers = [own[index] for index in range(end) if Path(files[index]).suffix not in _SUFFIXES]
        ending = ['#line 1 "<entry>"', entry.code(suffix)] if entry and entry.unit == number else []
        units.append(folder / f"kernel{number}{suffix}")
        units[-1].write_text("\n".join([*common, *headers, own[end], *ending, ""]), encoding="utf-8")
    return units


def _ends(source: Source) -> list[int]:
    """The index of each unit's own file. The last file is one in any case."""
    last = max(len(source.files) - 1, 0)
    return [index for index in range(last) if Path(source.files[index]).suffix in _SUFFIXES] + [last]
