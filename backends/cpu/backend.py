"""The native backend."""

import functools
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

from kerncheck.framework.case.backend import Device
from kerncheck.framework.checks.elements import Array
from kerncheck.framework.model.arithmetic import Arithmetic
from kerncheck.framework.model.errors import BuildError, UsageError

from ..device import kernel
from ..device.backend import KernelBackend, starter_files
from ..device.launch import Program
from ..device.memory import Memory
from ..device.source import Source
from .compiler import VARIABLES, Compiler
from .functions import loaded
from .lookup import Loader, Prebuilt, find_function

_UNSAFE_OPTIONS = {"-Ofast", "-ffast-math", "-funsafe-math-optimizations"}
# Unsafe options bring the C library's vector functions, and reciprocals by estimate.
_NONE, _UNSAFE, _FINITE = Arithmetic.STRICT, Arithmetic.FOUR_ULPS, Arithmetic.FINITE_ONLY
_LIBERTIES = {"fast-math": _UNSAFE | _FINITE, "unsafe-math-optimizations": _UNSAFE, "finite-math-only": _FINITE}
_ALLOWS = {f"-f{name}": liberties for name, liberties in _LIBERTIES.items()} | {"-Ofast": _UNSAFE | _FINITE}
_FORBIDS = {f"-fno-{name}": liberties for name, liberties in _LIBERTIES.items()}
_SANITIZER_OPTIONS = ("-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all")
_POISON_LOCALS = "-ftrivial-auto-var-init=pattern"  # the sanitizers miss a read of one that is not set
_ZERO_LOCALS = "-ftrivial-auto-var-init=zero"
_ANY_ARITHMETIC = ("-fno-sanitize=signed-integer-overflow,shift,float-cast-overflow", "-fwrapv")
_STARTER = """void $function(const float *x, float *y, float factor, int size)
{
    for (int i = 0; i < size; i++)
        y[i] = factor * x[i] + 1;
}
"""


class CPUBackend(KernelBackend):
    """C and C++ functions, built by the system's compiler and run in this process."""

    name = "cpu"
    advice = "Install a C compiler (Debian: apt install gcc), or name one in the variable CC."
    probe_source = "void probe(int *number) { *number += 1; }"
    quick_options = ("-O0",)
    build_variables = VARIABLES

    _is_sanitizing = False

    def starter(self, name: str) -> dict[str, str]:
        return starter_files(self.name, name, ".c", _STARTER, grid="")

    def list_devices(self) -> list[Device]:
        try:
            compiler = Compiler.find()
        except ValueError as error:
            return [Device(os.environ["CC"], handle=error)]
        return [Device(compiler.description, handle=compiler)] if compiler else []

    def open(self, device: Device) -> None:
        if isinstance(device.handle, Exception):
            raise device.handle
        self.compiler: Compiler = device.handle
        self._load: Loader = loaded
        if self._is_sanitizing:
            from .sanitized import Server

            self._load = Server(self.compiler).load

    def sanitize(self) -> bool:
        self._is_sanitizing = True
        return True

    def adopt(self, host: Array) -> Memory | None:
        """A sanitized function works on copies."""
        return None if self._is_sanitizing else super().adopt(host)

    def build(self, source: Source, name: str, options: Sequence[str]) -> Program:
        def built(*own_options: str) -> Program:
            return find_function(self.compiler, source, name, [*own_options, *options], self._load)

        def sanitized(*checks: str) -> Program:
            try:
                return built("-O0", *checks)  # the optimiser would remove a read whose value is dropped
            except BuildError:  # some intrinsics and inline functions need it
                return built("-O1", *checks)

        if not self._is_sanitizing:
            program = built()
        elif not self.compiler.can_fill_locals:
            program = sanitized(*_SANITIZER_OPTIONS)
        else:
            from .sanitized import Rebuilds, SanitizedFunction

            program = sanitized(*_SANITIZER_OPTIONS, _POISON_LOCALS)
            assert isinstance(program, SanitizedFunction)
            program.rebuilds = Rebuilds(
                functools.cache(lambda: sanitized(*_SANITIZER_OPTIONS, _ZERO_LOCALS)),
                functools.cache(lambda: sanitized(*_SANITIZER_OPTIONS, _POISON_LOCALS, *_ANY_ARITHMETIC)),
            )
        flags = " ".join(options).split()
        program.flushes_subnormals = not _UNSAFE_OPTIONS.isdisjoint(flags)
        program.arithmetic = Arithmetic.STRICT
        for flag in flags:  # the last one decides
            program.arithmetic = (program.arithmetic | _ALLOWS.get(flag, _NONE)) & ~_FORBIDS.get(flag, _NONE)
        return program


backend = CPUBackend()


class Kernel(kernel.Kernel):
    """A C or C++ function."""

    backend = backend

    @classmethod
    def from_library(cls, path: kernel.File, prototype: str, *, include_dirs: Iterable[kernel.File] = ()) -> Self:
        """A function of a built library, declared as in `float dot(const float *x, const float *y, size_t n)`.

        Typedefs and includes may come before that. `path` starts at the calling file's folder, and a bare name that is
        not there is left to the system's loader. Raises UsageError if `prototype` declares no function.
        """
        file = Path(kernel.calling_file(outside=__file__))
        if not (named := re.search(r"(\w+)\s*\([^;{}]*\)[\s\w]*;?\s*$", prototype)):
            raise UsageError(
                f"Give the function's whole prototype, as in `void f(float *y, int n)`; got {prototype!r}."
            )
        function = cls(path, named[1])
        folders = [file.parent / folder for folder in include_dirs]
        function._builder = Prebuilt(lambda: backend.compiler, file.parent, Path(path), prototype, folders)
        return function
