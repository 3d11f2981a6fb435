"""Call a kernel like a function. Each backend's `Kernel` is this class with its `backend` set."""

import linecache
import operator
import os
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from kerncheck.framework import attempt
from kerncheck.framework.checks.call_site import CallSite
from kerncheck.framework.checks.elements import bits
from kerncheck.framework.checks.history import history_of
from kerncheck.framework.errors import UsageError
from kerncheck.framework.instruments import DEVICE_TIMER

from .allocation import Allocation
from .arrays import Local, Output, note_input
from .backend import Grid, KernelBackend, Program
from .builder import Builder
from .parameters import Parameter
from .source import Fragment
from .tensor import Tensor

Size = int | Sequence[int]


@dataclass
class _Memory:
    argument: Tensor | np.ndarray[Any, Any]
    allocation: Allocation
    name: str
    writable: bool


class Kernel:
    """The kernel `name` in the file `path`, which is relative to the calling file. It is built at first use."""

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
        before, found, _ = "".join(linecache.getlines(file)).partition(text)
        # If the text stands in the calling file as it is, messages can give that file's line numbers.
        origin = (file, before.count("\n") + 1) if found else (f"{file}:{name}", 1)
        kernel._builder.root = Fragment(*origin, text)
        return kernel

    def __call__(
        self,
        *arguments: Any,
        global_size: Size | None = None,
        local_size: Size | None = None,
        defines: Mapping[str, object] | None = None,
    ) -> None:
        """Run the kernel to its end. Outputs are updated, and inputs and guard bands are checked."""
        started, state = time.perf_counter(), attempt.active()
        self.backend.require_device()
        program = self._builder.program({**self._defines, **(defines or {})})
        if program.has_grid != (global_size is not None):
            raise UsageError(
                f"{self.name} needs global_size=, the number of work items."
                if program.has_grid
                else f"{self.name} takes no global_size. To have its work split, end its parameters with `begin, end`."
            )
        grid = Grid() if global_size is None else _grid(global_size, local_size)
        if len(arguments) != len(program.parameters):
            raise UsageError(self._wrong_count(program.parameters, len(arguments)))
        memories: dict[int, _Memory] = {}
        bound = []
        for position, (parameter, argument) in enumerate(zip(program.parameters, arguments, strict=True), start=1):
            try:
                bound.append(self._bind(parameter, argument, memories))
            except TypeError as error:
                raise UsageError(f"Argument {position} of {self.name}, `{parameter}`, {error}.") from None
        if state.settings.dump_dir and not state.failures:
            inputs = (
                memory
                for memory in memories.values()
                if getattr(history_of(memory.argument), "poison_seed", None) is None
            )
            state.arrays |= {f"input_{memory.name}": memory.allocation.values for memory in inputs}
        self._launch(program, bound, grid, sum(memory.allocation.values.nbytes for memory in memories.values()))
        for memory in memories.values():
            self._read_back(memory)
        state.meter.overhead += time.perf_counter() - started

    def _launch(self, program: Program, arguments: Sequence[Any], grid: Grid, bytes_moved: int) -> None:
        meter, started = attempt.active().meter, time.perf_counter()
        device_seconds = program.launch(arguments, grid)
        meter.add_wall_time(time.perf_counter() - started, bytes_moved)
        if device_seconds is not None:
            meter.add(DEVICE_TIMER, self.name, device_seconds, bytes_moved)

    def _bind(self, parameter: Parameter, argument: Any, memories: dict[int, _Memory]) -> Any:
        if parameter.kind == "value":
            note_input(value := parameter.convert(argument))
            return value
        if parameter.kind == "local":
            if not isinstance(argument, Local):
                raise TypeError(f"needs local(shape, dtype), and got {type(argument).__name__}")
            return argument
        if isinstance(argument, Tensor) and argument.backend is self.backend:
            dtype, writable = argument.info.data_type.dtype, argument.launch_history.poison_seed is not None
        elif isinstance(argument, np.ndarray) and not argument.dtype.hasobject:
            dtype, writable = argument.dtype, isinstance(argument, Output)
            note_input(argument)
        else:
            raise TypeError(f"needs a NumPy array or output(shape, dtype), and got {type(argument).__name__}")
        parameter.check_elements(dtype)
        if id(argument) not in memories:  # one array given twice is one buffer
            allocation = argument.allocation if isinstance(argument, Tensor) else Allocation(self.backend, argument)
            memories[id(argument)] = _Memory(argument, allocation, parameter.name, False)
        memories[id(argument)].writable |= writable and not parameter.read_only
        return memories[id(argument)].allocation.buffer

    def _read_back(self, memory: _Memory) -> None:
        before = memory.allocation.values
        for failure in memory.allocation.read_back(memory.name, memory.writable):
            failure.text, failure.where = f"The kernel {self.name} {failure.text}", CallSite.of_caller().where
            attempt.record(failure)
        if memory.writable and (history := history_of(memory.argument)):
            history.note_launch(
                not history.was_validated or not np.array_equal(bits(before), bits(memory.allocation.values))
            )
        if memory.writable and isinstance(memory.argument, Output):
            memory.argument[...] = memory.allocation.values

    def _wrong_count(self, parameters: Sequence[Parameter], given: int) -> str:
        missing = f" `{parameters[given].name}` is missing." if given < len(parameters) else ""
        return (
            f"{self.name}({', '.join(map(str, parameters))}) takes {len(parameters)} arguments, not {given}.{missing}"
        )


def _calling_file() -> str:
    frame = sys._getframe()
    while frame.f_code.co_filename == __file__ and frame.f_back:
        frame = frame.f_back
    return str(Path(frame.f_code.co_filename).absolute())


def _grid(global_size: Size, local_size: Size | None) -> Grid:
    grid = Grid(
        _extents("global_size", global_size), None if local_size is None else _extents("local_size", local_size)
    )
    if grid.local_size and (
        len(grid.local_size) != len(grid.global_size) or any(map(operator.mod, grid.global_size, grid.local_size))
    ):
        raise UsageError(
            f"global_size {grid.global_size} should be a multiple of local_size {grid.local_size} in each dimension. "
            "Round it up, and let the kernel return early past the end."
        )
    return grid


def _extents(keyword: str, size: Any) -> tuple[int, ...]:
    extents = tuple(size) if isinstance(size, Iterable) else (size,)
    if not (1 <= len(extents) <= 3 and all(isinstance(extent, int | np.integer) and extent > 0 for extent in extents)):
        raise UsageError(f"{keyword} is one to three integers above 0; got {size!r}.")
    return tuple(map(int, extents))
