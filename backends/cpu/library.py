"""Build a C source into a shared library, and load it.

The preprocessor runs every time, so a cached library is used only for the very text that it was made from. The linker
has said which files it read, and those are compared too.
"""

import contextlib
import ctypes
import json
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kerncheck.framework.errors import BuildError
from kerncheck.framework.floating_point import standard_floating_point
from kerncheck.framework.places import is_installed

from ..device.build_inputs import BuildInputs, stamp_of
from ..device.cache import CacheEntry
from ..device.source import Source
from ..device.staging import staged, with_origins
from .compiler import Compiler, run_compiler

VARIABLES = ("CC", "CPATH", "C_INCLUDE_PATH", "LIBRARY_PATH", "LD_RUN_PATH", "COMPILER_PATH", "GCC_EXEC_PREFIX")
# -Bsymbolic: or a helper called `step` would lose to the C library's. -t: list the files that are read.
_LINKING = ("-shared", "-fPIC", "-Wl,-Bsymbolic", "-Wl,-t")
_LINE_MARKER = re.compile(r'^# \d+ "((?:\\.|[^"\\])*)".*$', re.MULTILINE)
_ENTRY = """extern __attribute__((visibility("hidden"))) void kerncheck_target(void) __asm__("{name}");
__attribute__((visibility("default"))) void (*const kerncheck_entry)(void) = kerncheck_target;
"""


@dataclass
class Library:
    handle: ctypes.CDLL
    code: str  # after preprocessing
    inputs: BuildInputs


_loaded: dict[str, Library] = {}  # so that the functions of one source share its static variables


def load_function(compiler: Compiler, source: Source, name: str, options: Sequence[str]) -> tuple[Any, str]:
    """The function, and the code that it stands in."""
    library = _library(compiler, source, options)
    if (function := getattr(library.handle, name, None)) and _file_of(function) == library.handle._name:
        return function, library.code
    with contextlib.suppress(BuildError):  # it may be hidden, and then only code in the same library can name it
        library = _library(compiler, source, options, _ENTRY.format(name=name))
        function = ctypes.CFUNCTYPE(None).in_dll(library.handle, "kerncheck_entry")
        if _file_of(function) == library.handle._name:
            return function, library.code
    raise BuildError("The source has no function of that name, or it is static.")


def _library(compiler: Compiler, source: Source, options: Sequence[str], entry: str = "") -> Library:
    setting = compiler, options, entry, list(map(os.environ.get, VARIABLES)), Path.cwd() if options else None
    key = ascii((source.identity, source.include_dirs, setting))
    if not ((library := _loaded.get(key)) and library.inputs.are_unchanged()):
        try:
            library = _loaded[key] = _Build(compiler, source, options, entry).load(setting)
        except BuildError as error:
            raise BuildError(with_origins(str(error), source)) from None
    for file in library.inputs.digests:
        source.inputs.add(file)
    return library


class _Build:
    def __init__(self, compiler: Compiler, source: Source, options: Sequence[str], entry: str) -> None:
        self._command, self._source, self._entry = compiler.command, source, entry
        # The compiler reads a copy, so it would not look beside the original for a header that a macro names.
        homes = {Path(i.site[0]).parent for includes in source.includes.values() for i in includes if not i.name}
        self._options = [
            *(f"-iquote{folder}" for folder in sorted(homes)),
            *(f"-I{folder}" for folder in source.include_dirs),
            *options,
        ]

    def load(self, setting: object) -> Library:
        inputs = self._source.inputs
        with staged(self._source, tells_what_it_read=True) as (text, folder):
            (folder / "kernel.c").write_text(text, encoding="utf-8")
            named = self._states(_files_in([*self._command, *self._options]))
            preprocessed = run_compiler(self._command, folder / "kernel.c", "-E", *self._options)
            headers = {_unescaped(name) for name in _LINE_MARKER.findall(preprocessed)}
            read = self._states(file for file in sorted(headers) if not Path(file).is_relative_to(folder))
            code = _LINE_MARKER.sub("", preprocessed)
            key = code, self._source.defines, setting, named, read
            listing = CacheEntry("cpu", *key)
            if (linked := listing.read()) and ".incbin" not in code:  # what the assembler reads, nothing tells
                cached = CacheEntry("cpu", *key, self._states(json.loads(linked)))
                if cached.read() and (handle := _try_loading(cached.path)):
                    return Library(handle, code, inputs)
            library, linked_files = self._link(folder)
            if inputs.are_unchanged():
                CacheEntry("cpu", *key, self._states(linked_files)).write(library.read_bytes())
                listing.write(json.dumps(linked_files).encode())
            return Library(_loaded_from(library, CacheEntry("cpu", *key, self._states(linked_files))), code, inputs)

    def _link(self, folder: Path) -> tuple[Path, list[str]]:
        sources = [folder / "kernel.c"]
        if self._entry:
            sources.append(folder / "entry.c")
            sources[-1].write_text(self._entry, encoding="utf-8")
        library = folder / "kernel.so"
        trace = run_compiler(self._command, *sources, *_LINKING, "-o", library, *self._options, "-lm")
        return library, _files_in(re.split(r"[\n()]", trace))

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


def _loaded_from(library: Path, cached: CacheEntry) -> ctypes.CDLL:
    """From the cache if it is there, since the temporary folder may not allow code."""
    if cached.read() == library.read_bytes() and (handle := _try_loading(cached.path)):
        return handle
    try:
        return _load(library)
    except OSError as error:
        raise BuildError(str(error).removeprefix(f"{library}: ")) from None


def _try_loading(path: Path) -> ctypes.CDLL | None:
    try:
        return _load(path)
    except OSError:
        return None


def _load(path: Path) -> ctypes.CDLL:
    with standard_floating_point():  # code that is built with -ffast-math changes it as it loads
        return ctypes.CDLL(str(path))


def _file_of(function: Any) -> str:
    """A library also finds the functions of those that it uses, such as `step` in the C library."""
    info = (ctypes.c_char_p * 4)()
    ctypes.CDLL(None).dladdr(function, info)
    return os.fsdecode(info[0] or b"")
