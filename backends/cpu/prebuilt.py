"""A function of a library that is built already. The compiler reads its prototype."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from kerncheck.framework.errors import BuildError, UsageError
from kerncheck.framework.launch_context import LaunchContext
from kerncheck.framework.places import shortened
from kerncheck.framework.provenance import digest_of_file, note_read

from ..device.source import Fragment, Source
from .c_values import Signature
from .compiler import Compiler
from .functions import Function, loaded
from .library import library_of

_HEADERS = "#include <stdbool.h>\n#include <stddef.h>\n#include <stdint.h>\n"
_LANGUAGES = ((), ("-std=gnu++17",))


class Prebuilt:
    """Stands in for a `Builder`."""

    def __init__(
        self, compiler: Callable[[], Compiler], folder: Path, path: Path, prototype: str, include_dirs: Sequence[Path]
    ) -> None:
        self._compiler, self._folder, self._path, self._include_dirs = compiler, folder, path, include_dirs
        self._stub = Fragment("<prototype>", 1, f"{_HEADERS}#line 1\n{prototype.rstrip().rstrip(';')} {{ }}")

    def program(self, values: Mapping[str, object], context: LaunchContext) -> Function:
        if values:
            raise UsageError("A library that is built already takes no defines.")
        return self._function

    @cached_property
    def _function(self) -> Function:
        """The prototype is taken as C, and if the library has no such symbol, as C++."""
        file = (self._folder / self._path).resolve()
        library = str(self._path if len(self._path.parts) == 1 and not file.exists() else file)
        note_read(str(file), digest_of_file(file))  # so that --resume notices a new one
        problems = []
        for language in _LANGUAGES:
            try:
                source, options = Source(self._stub, (), self._include_dirs), ["-w", "-fno-builtin", *language]
                signature = _only_signature(library_of(self._compiler(), source, options).content)
                return loaded(library, signature, is_own=False)
            except BuildError as error:
                problems.append(error)
        raise BuildError(f"The function cannot be taken from {shortened(library)}: {problems[0]}")


def _only_signature(stub: bytes) -> Signature:
    from .debug_info import DebugInfo  # slow to import

    if len(definitions := DebugInfo(stub).definitions()) != 1:
        raise BuildError("The prototype should declare one function, as in `float dot(const float *x, int n)`.")
    return definitions[0].signature()
