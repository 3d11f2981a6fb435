"""Run C functions under the compiler's address and undefined-behaviour sanitizers.

Their runtime has to be loaded first, and ends its process at the first fault. So the functions run in a process of
their own, `sanitized_server`, on copies of the buffers.
"""

import os
import platform
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kerncheck.framework.host.places import is_installed, located, source_line
from kerncheck.framework.model.enums import FailureKind
from kerncheck.framework.model.errors import BuildError, CaseEnded, MachineError
from kerncheck.framework.model.records import Failure

from ..device.launch import Launch, Program
from ..device.memory import Buffer, View
from .compiler import Compiler, run_compiler
from .functions import CFunction, Signature
from .server import Order, Pointer

_SERVE = f"import sys, {Order.__module__} as server; server.serve(int(sys.argv[1]))"
_ARITHMETIC = re.compile(r"runtime error: .*(overflow|shift|negation|outside the range)")
_ENVIRONMENT = {
    "ASAN_OPTIONS": "detect_leaks=0:handle_abort=1:redzone=256:quarantine_size_mb=16:color=never",
    "UBSAN_OPTIONS": "print_stacktrace=1:color=never",
    "OPENBLAS_NUM_THREADS": "1",  # the server forks
}


class Server:
    def __init__(self, compiler: Compiler) -> None:
        name = f"libclang_rt.asan-{platform.machine()}.so" if "__clang__" in compiler.macros else "libasan.so"
        if not Path(runtime := run_compiler(compiler.command, f"-print-file-name={name}").strip()).is_absolute():
            raise MachineError(f"--sanitize needs the compiler's {name}. Install it (Debian: apt install gcc).")
        # The runtime can pass on a C++ exception only if that library is there when it starts.
        cpp = run_compiler(compiler.command, "-print-file-name=libstdc++.so").strip()
        preloaded = [runtime, cpp] if Path(cpp).is_absolute() else [runtime]
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115 - the server writes to it until this process ends
        self._connection, theirs = Pipe()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _SERVE, str(theirs.fileno())],
            stdin=subprocess.DEVNULL,
            stderr=self._log,
            pass_fds=[theirs.fileno()],
            env={**os.environ, **_ENVIRONMENT, "LD_PRELOAD": ":".join(preloaded)},
        )
        theirs.close()

    def load(self, path: Path, signature: Signature) -> "SanitizedFunction":
        """Raises BuildError."""
        self.send(Order(str(path), signature))
        if (problem := self.receive()) != "":
            raise BuildError(problem or self.take_log())
        return SanitizedFunction(signature, self, str(path))

    def send(self, request: Order) -> None:
        try:
            self._connection.send(request)
        except OSError:
            raise self._has_ended() from None

    def receive(self) -> Any:
        """None if the function has ended its process."""
        try:
            return self._connection.recv()
        except (EOFError, OSError):
            raise self._has_ended() from None

    def take_log(self) -> str:
        self._log.seek(0)
        text = self._log.read().decode(errors="replace")
        self._log.truncate(0)
        return text

    def _has_ended(self) -> MachineError:
        return MachineError(f"The compiler's sanitizers do not run here. {self.take_log().strip()}")


class Rebuilds(NamedTuple):
    """For a function whose unset locals hold a pattern. Arithmetic on that may overflow in lanes that it then drops."""

    with_zeros: Callable[[], Program]
    with_any_arithmetic: Callable[[], Program]


class SanitizedFunction(CFunction):
    rebuilds: Rebuilds | None = None

    def __init__(self, signature: Signature, server: Server, path: str) -> None:
        super().__init__(signature)
        self._server, self._path = server, path

    def run(self, launch: Launch) -> None:
        failure, is_arithmetic = self.call(launch, keeps_results=True)
        if failure and is_arithmetic and self.rebuilds:
            # It is the function's own if it comes without the pattern too. If not, the pattern shows in the results.
            with suppress(BuildError):  # Clang has no zeros before 16
                zeroed, lenient = self.rebuilds.with_zeros(), self.rebuilds.with_any_arithmetic()
                assert isinstance(zeroed, SanitizedFunction) and isinstance(lenient, SanitizedFunction)
                zeroed.has_grid = lenient.has_grid = self.has_grid
                failure = zeroed.call(launch, keeps_results=False)[0] or lenient.call(launch, keeps_results=True)[0]
        if failure:
            launch.context.fail(failure)
            raise CaseEnded  # its outputs are lost

    def call(self, launch: Launch, keeps_results: bool) -> tuple[Failure | None, bool]:
        """What the sanitizer has found, and whether that is in arithmetic."""
        names: dict[Buffer, str] = {}

        def placed(name: str, argument: Any) -> Any:
            if isinstance(argument, list):
                return [placed(f"{name}[{index}]", entry) for index, entry in enumerate(argument)]
            if not isinstance(argument, View):
                return argument
            names.setdefault(argument.buffer, name)
            return Pointer(list(names).index(argument.buffer), argument.start - argument.buffer.placement.before)

        parameter_names = [parameter.name for parameter in self.signature.parameters]
        calls = [list(map(placed, parameter_names, arguments)) for arguments in self.calls(launch)]
        contents = [buffer.memory.read(buffer.placement.before, buffer.size).tobytes() for buffer in names]
        self._server.send(Order(self._path, self.signature, calls, contents))
        launch.context.trail.was_sanitized = True
        if not isinstance(addresses := self._server.receive(), list):
            raise MachineError(f"The sanitized library can no longer be loaded: {addresses}")
        if not (answer := self._server.receive()):
            regions = list(map(Region, names.values(), addresses, [buffer.size for buffer in names]))
            log = self._server.take_log()
            return failure_from(log, regions), bool(_ARITHMETIC.search(log))
        if not keeps_results:
            self._server.take_log()
            return None, False
        sys.stderr.write(self._server.take_log())
        result, contents = answer
        for buffer, content in zip(names, contents, strict=True):
            buffer.memory.write(buffer.placement.before, np.frombuffer(content, np.uint8))
        self.note_result(launch, result)
        return None, False


# From what the compiler's sanitizers print to a failure.

_UNDEFINED = re.compile(r"^(.+?):(\d+):\d+: runtime error: (.*)$", re.MULTILINE)
_ADDRESS = re.compile(r"AddressSanitizer: ([\w-]+)")
_ACCESS = re.compile(r"^(READ|WRITE) of size (\d+) at 0x(\w+)", re.MULTILINE)
_FRAME = re.compile(r"^ +#\d+ 0x\w+ in .*? (/.+?):(\d+)(?::\d+)?$", re.MULTILINE)
_FIRST_STACK = re.compile(r"^ +#0 .*?(?=\n\n|libffi|\Z)", re.MULTILINE | re.DOTALL)
_KINDS = {"SEGV": "an access to memory that is not there", "ABRT": "an abort", "FPE": "a division by zero"}
_NEAR = 1024  # bytes from a buffer, within which an access is put down to it
_SHOWN_FRAMES = 4


class Region(NamedTuple):
    name: str
    start: int
    size: int


def failure_from(log: str, regions: Sequence[Region]) -> Failure:
    stack = _FIRST_STACK.search(log)
    frames = [(file, int(line)) for file, line in _FRAME.findall(stack[0] if stack else "")]
    frames = [(file, line) for file, line in frames if _is_kernel_source(file)]
    if undefined := _UNDEFINED.search(log):
        lines = [f"The sanitizer found undefined behaviour: {re.sub(r' 0x[0-9a-f]+', '', undefined[3])}."]
        frames = frames or [(undefined[1], int(undefined[2]))]
    elif (address := _ADDRESS.search(log)) and (access := _ACCESS.search(log)):
        is_astray = address[1].endswith(("flow", "unknown-crash"))  # the second is one that starts inside
        kind = f"an out-of-bounds {access[1].lower()}" if is_astray else f"a {address[1]}"
        lines = [f"The sanitizer found {kind}.", _place(int(access[3], 16), int(access[2]), address[1], regions)]
    elif address:
        printed = log.partition("AddressSanitizer")[0].strip("=\n ")
        lines = [f"The sanitizer found {_KINDS.get(address[1], address[1])}.", *filter(None, [printed])]
    else:
        lines = ["The function ended its process.", *filter(None, [log.strip()])]
    lines += [f"{located(*frame)}: {text}" for frame in frames[:_SHOWN_FRAMES] if (text := source_line(*frame))]
    return Failure(FailureKind.SANITIZER, "\n".join(lines), located(*frames[0]) if frames else "")


def _is_kernel_source(file: str) -> bool:
    """Source that a suite has generated is named after the suite and the function, as in suite.py:f."""
    return any(Path(path).is_file() for path in (file, file.rpartition(":")[0])) and not is_installed(file)


def _place(address: int, size: int, kind: str, regions: Sequence[Region]) -> str:
    def distance(region: Region) -> int:
        return max(region.start - address, address - region.start - region.size)

    nearest = min(regions, key=distance, default=None)
    if nearest and distance(nearest) < _NEAR:
        return f"{size} byte(s) at byte {address - nearest.start:,} of `{nearest.name}`, which has {nearest.size:,}."
    return f"{size} byte(s), in a {kind}."
