"""From a source and a name to a function that can be called."""

import difflib
import pickle
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from kerncheck.framework.errors import BuildError

from ..device.cache import CacheEntry
from ..device.source import Source
from .c_values import ENTRY, Signature
from .compiler import Compiler
from .functions import Function
from .library import Library, library_of
from .units import Entry, count_units

if TYPE_CHECKING:
    from .debug_info import DebugInfo

Loader = Callable[[Path, Signature], Function]

_SIGNATURES_VERSION = 2


def find_function(compiler: Compiler, source: Source, name: str, options: Sequence[str], load: Loader) -> Function:
    """A mutant has the signature of its original, and that spares most of the work."""
    known = CacheEntry("cpu", _SIGNATURES_VERSION, compiler, source.originals, source.defines, name, options)
    if source.is_mutated and (stored := known.read()):
        entry, signature = pickle.loads(stored)
        return _loaded(library_of(compiler, source, options, entry, is_bare=True), signature, load)
    entry, function = _search(compiler, source, name, options, load)
    if (found := pickle.dumps((entry, function.signature))) != known.read():
        known.write(found)
    return function


def _search(
    compiler: Compiler, source: Source, name: str, options: Sequence[str], load: Loader
) -> tuple[Entry | None, Function]:
    """By its symbol if that works, since the functions of a source then share a library. Or else through an entry."""
    whole, problem = library_of(compiler, source, options), None
    if signature := _remembered(whole, name, _own_signature):
        try:
            return None, _loaded(whole, signature, load)
        except BuildError as error:  # it may be static, or other functions of its file may lack what they call
            problem = error
    for entry in (Entry(name, unit) for unit in reversed(range(count_units(source)))):
        try:
            library = library_of(compiler, source, options, entry)
        except BuildError as error:
            problem = problem or (error if name.rstrip().endswith(">") else None)  # a template may not take these types
            continue
        if signature := _remembered(library, name, _entry_signature):
            return entry, _loaded(library, signature, load)
    raise problem or BuildError(_no_such_function(whole, name))


def _loaded(library: Library, signature: Signature, load: Loader) -> Function:
    for path in library.paths():
        try:
            return load(path, signature)
        except BuildError as error:
            problem = error
    raise problem


def _remembered(library: Library, name: str, read: Callable[["DebugInfo", str], Signature | None]) -> Signature | None:
    """Debug information is slow to read."""
    entry = CacheEntry("cpu", _SIGNATURES_VERSION, library.content, name)
    if not (stored := entry.read()):
        entry.write(stored := pickle.dumps(read(_debug_info(library), name)))
    signature: Signature | None = pickle.loads(stored)
    return signature


def _own_signature(info: "DebugInfo", name: str) -> Signature | None:
    found = [definition for definition in info.definitions() if definition.is_called(name)]
    found = [definition for definition in found if definition.name == name] or found
    if len(found) > 1:
        raise BuildError(f"Several functions have that name. Write one of these: {'; '.join(map(str, found))}.")
    return found[0].signature() if found else None


def _entry_signature(info: "DebugInfo", name: str) -> Signature | None:
    definition = info.behind_entry(name)
    return definition.signature(ENTRY) if definition else None


def _no_such_function(library: Library, name: str) -> str:
    definitions = _debug_info(library).definitions()
    names = [str(definition) if "(" in name else definition.name for definition in definitions]
    nearest = difflib.get_close_matches(name, sorted(set(names)), n=5, cutoff=0)
    listed = f" The nearest are {', '.join(nearest)}." if nearest else ""
    return f'The source has no function of that name.{listed} A template needs its arguments, as in "scale<float>".'


def _debug_info(library: Library) -> "DebugInfo":
    from .debug_info import DebugInfo  # slow to import

    return DebugInfo(library.content)
