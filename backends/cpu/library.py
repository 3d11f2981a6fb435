"""Build C and C++ sources into a shared library.

The preprocessor runs every time, so a cached library is used only for the very text that it was made from. The linker
has said which files it read, and those are compared too.
"""

import json
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from kerncheck.framework import skip
from kerncheck.framework.errors import BuildError
from kerncheck.framework.places import is_installed

from ..device.build_inputs import BuildInputs, stamp_of
from ..device.cache import CacheEntry
from ..device.source import Source
from ..device.staging import staged, with_origins
from .c_values import ENTRY
from .compiler import Compiler, run_compiler
from .units import Entry, write_units

VARIABLES = (
    "CC",
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "LIBRARY_PATH",
    "LD_RUN_PATH",
    "COMPILER_PATH",
    "GCC_EXEC_PREFIX",
)
# -Bsymbolic: or a helper called `step` would lose to the C library's. -t: list the files that are read.
_LINKING = ("-shared", "-fPIC", "-Wl,-Bsymbolic", "-Wl,-t")
_ONLY_WHAT_IS_USED = ("-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections")
_STRIPPING = ("-s", "-Wl,-s", "-Wl,-S", "-Wl,--strip-all", "-Wl,--strip-debug", "-gsplit-dwarf")
_OPTION_OF_C = re.compile(r"^.*-Werror=implicit-function-declaration. is not valid for C\+\+.*\n?", re.MULTILINE)
_LINE_MARKER = re.compile(r'^# \d+ "((?:\\.|[^"\\])*)".*$', re.MULTILINE)


@dataclass
class Library:
    content: bytes
    inputs: BuildInputs
    cached: CacheEntry | None = None

    def paths(self) -> Iterator[Path]:
        """Where to load it from. Either folder may be full, or may not allow code."""
        if self.cached and self.cached.read() == self.content:
            yield self.cached.path
        yield self._temporary_copy

    @cached_property
    def _temporary_copy(self) -> Path:
        self._folder = tempfile.TemporaryDirectory(prefix="kerncheck-", ignore_cleanup_errors=True)  # it lives as long
        path = Path(self._folder.name, "kernel.so")
        path.write_bytes(self.content)
        return path


_built: dict[str, Library] = {}  # so that the functions of one source share its static variables


def library_of(
    compiler: Compiler, source: Source, options: Sequence[str], entry: Entry | None = None, *, is_bare: bool = False
) -> Library:
    """With `entry`, it holds only what that function needs, so the rest may lack symbols.

    One that `is_bare` has no debug information, and is built anew in each process.
    """
    setting = compiler, options, entry, list(map(os.environ.get, VARIABLES)), Path.cwd() if options else None
    key = ascii((source.identity, source.include_dirs, setting, is_bare))
    if not ((library := _built.get(key)) and library.inputs.are_unchanged()):
        try:
            build = _Build(compiler, source, options, entry)
            library = _built[key] = build.bare_library() if is_bare else build.library(setting)
        except BuildError as error:
            if re.search("cannot execute .cc1plus", str(error)):
                skip("The C compiler has no C++. Install it (Debian: apt install g++).")
            raise BuildError(with_origins(_OPTION_OF_C.sub("", str(error)), source)) from None
    for file in library.inputs.digests:
        source.inputs.add(file)
    return library


class _Build:
    def __init__(self, compiler: Compiler, source: Source, options: Sequence[str], entry: Entry | None) -> None:
        self._command, self._source, self._entry = compiler.command, source, entry
        # The compiler reads a copy, so it would not look beside the original for a header that a macro names.
        homes = {Path(i.site[0]).parent for includes in source.includes.values() for i in includes if not i.name}
        self._options = [
            *(f"-iquote{folder}" for folder in sorted(homes)),
            *(f"-I{folder}" for folder in source.include_dirs),
            *(option for option in options if option not in _STRIPPING),
        ]

    def library(self, setting: object) -> Library:
        inputs = self._source.inputs
        with staged(self._source, tells_what_it_read=True) as (text, folder):
            units = write_units(self._source, text, folder, self._options, self._entry)
            named = self._states(_files_in([*self._command, *self._options]))
            preprocessed = run_compiler(self._command, *units, "-E", *self._options)
            headers = {_unescaped(name) for name in _LINE_MARKER.findall(preprocessed)}
            read = self._states(file for file in sorted(headers) if not Path(file).is_relative_to(folder))
            code = _LINE_MARKER.sub("", preprocessed)
            # The sanitizers report the lines that the library has recorded.
            key = code, self._source.identity, [unit.suffix for unit in units], setting, named, read
            listing = CacheEntry("cpu", *key)
            if (linked := listing.read()) and ".incbin" not in code:  # what the assembler reads, nothing tells
                cached = CacheEntry("cpu", *key, self._states(json.loads(linked)))
                if content := cached.read():
                    return Library(content, inputs, cached)
            content, linked_files = self._link(units, folder, "-g")
            cached = CacheEntry("cpu", *key, self._states(linked_files))
            if inputs.are_unchanged():
                cached.write(content)
                listing.write(json.dumps(linked_files).encode())
            return Library(content, inputs, cached)

    def bare_library(self) -> Library:
        with staged(self._source, tells_what_it_read=True) as (text, folder):
            content, _ = self._link(write_units(self._source, text, folder, self._options, self._entry), folder)
        (copy := CacheEntry("cpu", content)).write(content)  # so that a worker that it kills leaves nothing behind
        return Library(content, self._source.inputs, copy)

    def _link(self, units: Sequence[Path], folder: Path, *more: str) -> tuple[bytes, list[str]]:
        library, flags = folder / "kernel.so", [*_LINKING, *self._options, *more, "-lm"]
        if any(unit.suffix == ".cpp" for unit in units):
            flags.append("-lstdc++")
        if self._entry:
            (folder / "exports").write_text(f"{{ global: {ENTRY}; local: *; }};", encoding="utf-8")
            flags += [*_ONLY_WHAT_IS_USED, f"-Wl,--version-script={folder / 'exports'}"]
        trace = run_compiler(self._command, *units, "-o", library, *flags)
        return library.read_bytes(), _files_in(re.split(r"[\n()]", trace))

    def _states(self, files: Iterable[str]) -> list[object]:
        """What stands for each of these files in a key. The user's are watched from now on."""
        states: list[object] = []
        for file in map(os.path.abspath, files):
            if is_installed(os.path.realpath(file)) or not Path(file).is_file():
                states.append((file, stamp_of(file)))
            else:
                self._source.inputs.add(file)
                states.append((file, self._source.inputs.digests[file]))
        return states


def _files_in(words: Iterable[str]) -> list[str]:
    """Also inside options, as in @file, -specs=file and -Wl,-T,file."""
    pieces = (piece for word in words for piece in [word, *re.split("[@=,]", word)])
    return [piece for piece in dict.fromkeys(pieces) if os.path.isfile(piece)]  # noqa: PTH113 - this one never raises


def _unescaped(name: str) -> str:
    return os.fsdecode(name.encode().decode("unicode_escape").encode("latin-1"))
