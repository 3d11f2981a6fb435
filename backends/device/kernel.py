"""Call a kernel like a function. Each backend's `Kernel` is this class with its `backend` set."""

import linecache
import operator
import os
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from kerncheck.framework import attempt
from kerncheck.framework.conditions import Condition
from kerncheck.framework.errors import UsageError

from .builder import Builder
from .kernel_backend import KernelBackend
from .launch import Launch, Program, run_measured
from .source import Fragment
from .transfer import Transfer

Size = int | Sequence[int]
Extents = tuple[int, ...]


class Kernel:
    """The kernel `name` in the file `path`. It is built at first use.

    `path` and `include_dirs` start at the calling file's folder. `defines` are macros, and `options` go to the
    compiler. A backend's own `Kernel` is a subclass that sets `backend`.
    """

    backend: ClassVar[KernelBackend]

    def __init__(
        self,
        path: str | os.PathLike[str],
        name: str = "main",
        *,
        defines: Mapping[str, object] | None = None,
        include_dirs: Iterable[str | os.PathLike[str]] = (),
        options: Iterable[str] = (),
    ) -> None:
        if "\n" in str(path):
            raise UsageError("Kernel takes the path of a file. For source text, write Kernel.from_source(text, name).")
        if isinstance(include_dirs, str) or isinstance(options, str):
            raise UsageError('include_dirs and options are lists, as in options=["-cl-fast-relaxed-math"].')
        folder = Path(_calling_file()).parent
        self.name = name
        self._defines = dict(defines or {})
        folders = [folder / include_dir for include_dir in include_dirs]
        self._builder = Builder(self.backend, str((folder / path).resolve()), name, folders, tuple(options))

    @classmethod
    def from_source(cls, text: str, name: str = "main", **options: Any) -> Self:
        """A kernel given as a string. Takes the same keywords."""
        file = _calling_file()
        kernel = cls(file, name, **options)
        caller = "".join(linecache.getlines(file))
        # If the text stands in the calling file as it is, messages can give that file's line numbers.
        origin = (file, caller.count("\n", 0, caller.index(text)) + 1) if text in caller else (f"{file}:{name}", 1)
        kernel._builder.root = Fragment(*origin, text)
        return kernel

    def __call__(
        self,
        *arguments: Any,
        global_size: Size | None = None,
        local_size: Size | None = None,
        defines: Mapping[str, object] | None = None,
    ) -> None:
        """Run the kernel to its end. Outputs are updated, and inputs, gaps and guard bands are checked.

        These `defines` add to the kernel's. With a 0 in `global_size`, no work item runs.
        Raises BuildError, or UsageError if an argument does not fit.
        """
        started, context = time.perf_counter(), attempt.launch_context()
        self.backend.require_device()
        program = self._builder.program({**self._defines, **(defines or {})}, context)
        grid = self._grid(program, global_size, local_size)
        self._check_count(program, len(arguments))
        transfer = Transfer(self.backend, context, self.name)
        launch = Launch(transfer.send(program.parameters, arguments), *grid, context)
        if program.flushes_subnormals:
            context.stress.cannot_meet(Condition.TINY, "the device or the build may flush subnormals")
        if all(launch.global_size):  # not every API takes an empty grid
            transfer.run(lambda: run_measured(program, launch, self.name, transfer.bytes_moved))
        transfer.receive()
        context.meter.overhead += time.perf_counter() - started

    def _grid(
        self, program: Program, global_size: Size | None, local_size: Size | None
    ) -> tuple[Extents, Extents | None]:
        if global_size is None:
            if program.has_grid:
                raise UsageError(f"{self.name} needs global_size=, the number of work items.")
            return (1,), None
        if not program.has_grid:
            raise UsageError(
                f"{self.name} takes no global_size. To have its work split, end its parameters with `begin, end`."
            )
        items = _extents("global_size", global_size, least=0)
        if local_size is None:
            return items, None
        group = _extents("local_size", local_size, least=1)
        if len(group) != len(items) or any(map(operator.mod, items, group)):
            raise UsageError(
                f"global_size {items} should be a multiple of local_size {group} in each dimension. "
                "Round it up, and let the kernel return early past the end."
            )
        return items, group

    def _check_count(self, program: Program, given: int) -> None:
        parameters = program.parameters
        if given != len(parameters):
            signature = f"{self.name}({', '.join(map(str, parameters))})"
            missing = f" `{parameters[given].name}` is missing." if given < len(parameters) else ""
            raise UsageError(f"{signature} takes {len(parameters)} arguments, not {given}.{missing}")


def _calling_file() -> str:
    frame = sys._getframe()
    while frame.f_code.co_filename == __file__ and frame.f_back:
        frame = frame.f_back
    return str(Path(frame.f_code.co_filename).absolute())


def _extents(keyword: str, size: Any, least: int) -> Extents:
    extents = tuple(size) if isinstance(size, Iterable) else (size,)
    if not (
        1 <= len(extents) <= 3 and all(isinstance(extent, int | np.integer) and extent >= least for extent in extents)
    ):
        raise UsageError(f"{keyword} is one to three integers, each {least} or more; got {size!r}.")
    return tuple(map(int, extents))
