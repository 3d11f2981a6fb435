"""Call a C function that has been loaded."""

import copy
import ctypes
import functools
import itertools
import math
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from kerncheck.framework.errors import BuildError
from kerncheck.framework.floating_point import standard_floating_point

from ..device.buffer import View
from ..device.launch import Launch, Program
from .c_values import Signature, to_c

_SPARE_POINTERS = 64  # null ones behind a table, so that a kernel that goes on past its end crashes every time


class Function(Program):
    """If its last parameters are `begin, end`, each thread calls it for its share of `global_size`."""

    def __init__(self, signature: Signature) -> None:
        self.signature = signature
        self.has_grid = [parameter.name for parameter in signature.parameters[-2:]] == ["begin", "end"]
        self.parameters = signature.parameters[:-2] if self.has_grid else signature.parameters

    def ungridded(self) -> Program:
        whole = copy.copy(self)
        whole.has_grid, whole.parameters = False, self.signature.parameters
        return whole

    def calls(self, launch: Launch) -> list[Sequence[Any]]:
        """The arguments of each thread."""
        if not self.has_grid:
            return [launch.arguments]
        work, end = math.prod(launch.global_size), self.signature.parameters[-1]
        threads = min(launch.threads, work)
        edges = [end.convert(work * share // threads) for share in range(threads + 1)]
        return [[*launch.arguments, *share] for share in itertools.pairwise(edges)]

    def note_result(self, launch: Launch, result: Any) -> None:
        """Threads have one each, so a function with a grid gives none."""
        launch.returned.append(None if self.has_grid else result)


class LoadedFunction(Function):
    """It runs in this process."""

    def __init__(self, signature: Signature, function: Any) -> None:
        super().__init__(signature)
        self._function = function

    def run(self, launch: Launch) -> None:
        own, *others = self.calls(launch)
        futures = [_helpers(len(others)).submit(self._call, arguments) for arguments in others]
        self.note_result(launch, self.signature.from_c(self._call(own)))
        for future in futures:
            future.result()

    def _call(self, arguments: Sequence[Any]) -> Any:
        with standard_floating_point():  # a kernel that flushes subnormals must not make its reference do so
            return self._function(*map(_passed, arguments))


def loaded(path: Path | str, signature: Signature, *, is_own: bool = True) -> LoadedFunction:
    """Raises BuildError. If `is_own`, the function must not be one of a library that this one uses."""
    return LoadedFunction(signature, function_in(path, signature, is_own))


def function_in(path: Path | str, signature: Signature, is_own: bool = True) -> Any:
    try:
        with standard_floating_point():  # code that is built with -ffast-math changes it as it loads
            function = signature.function_in(ctypes.CDLL(str(path)))
    except (OSError, AttributeError, ValueError) as error:
        raise BuildError(str(error).removeprefix(f"{path}: ")) from None
    if is_own and _file_of(function) != str(path):
        raise BuildError("The source has no function of that name.")
    return function


def _file_of(function: Any) -> str:
    """A library also finds the functions of those that it uses, such as `step` in the C library."""
    info = (ctypes.c_char_p * 4)()
    ctypes.CDLL(None).dladdr(function, info)
    return os.fsdecode(info[0] or b"")


def _passed(argument: Any) -> Any:
    if isinstance(argument, View):
        return ctypes.c_void_p(argument.address)
    if isinstance(argument, list):
        return (ctypes.c_void_p * (len(argument) + _SPARE_POINTERS))(*map(_passed, argument))
    return None if argument is None else to_c(argument)


@functools.cache
def _helpers(count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(count)
