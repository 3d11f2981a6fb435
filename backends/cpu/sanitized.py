"""Run C functions under the compiler's address and undefined-behaviour sanitizers.

Their runtime has to be loaded first, and ends its process at the first fault. So the functions run in an agent that is
built with it, on copies of the buffers.
"""

import functools
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from kerncheck.framework.host.places import is_installed, located, source_line
from kerncheck.framework.model.enums import FailureKind
from kerncheck.framework.model.errors import BuildError, CaseEnded
from kerncheck.framework.model.records import Failure
from kerncheck.framework.model.targets import Target

from ..device.c_compiler import run_compiler
from ..device.launch import Launch
from ..device.memory import Buffer, View
from ..target.agent import Agent, Block, Pointer, blocks_of, pass_on
from ..target.link import Crash
from .compiler import Compiler
from .functions import CFunction
from .remote import RemoteFunction

_ARITHMETIC = re.compile(r"runtime error: .*(overflow|shift|negation|outside the range)")
_BLOCKS = re.compile(r"^kerncheck blocks:(.*)\n?", re.MULTILINE)
_CHECKS = ("-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all")
_POISON_LOCALS = "-ftrivial-auto-var-init=pattern"  # the sanitizers miss a read of one that is not set
_ZERO_LOCALS = "-ftrivial-auto-var-init=zero"
_ANY_ARITHMETIC = ("-fno-sanitize=signed-integer-overflow,shift,float-cast-overflow", "-fwrapv")
_VARIABLES = {
    "ASAN_OPTIONS": "detect_leaks=0:handle_abort=1:redzone=256:quarantine_size_mb=16:color=never",
    "UBSAN_OPTIONS": "print_stacktrace=1:color=never",
}


def sanitized_agent(target: Target, compiler: Compiler, vector_bytes: int = 0) -> Agent:
    options = ["-DSANITIZED", "-fsanitize=address,undefined", "-rdynamic"]
    if "__ANDROID__" not in compiler.macros:  # Linux may otherwise put it where the runtime keeps its heap
        options.append("-no-pie")
    # The runtime can pass on a C++ exception only if that library is there when it starts.
    if Path(run_compiler(compiler.command, "-print-file-name=libstdc++.so").strip()).is_absolute():
        options += ["-Wl,--no-as-needed", "-lstdc++"]
        options += ["-fsanitize-link-c++-runtime"] if "__clang__" in compiler.macros else []
    return Agent(target, options, _VARIABLES, vector_bytes)


def built_with_checks(compiler: Compiler, build: Callable[..., CFunction]) -> CFunction:
    """`build` takes more options."""

    def built(*options: str) -> CFunction:
        try:
            return build("-O0", *_CHECKS, *options)  # the optimiser would remove a read whose value is dropped
        except BuildError:  # some intrinsics and inline functions need it
            return build("-O1", *_CHECKS, *options)

    if not compiler.can_fill_locals:
        return built()
    function = built(_POISON_LOCALS)
    assert isinstance(function, SanitizedFunction)
    function.rebuilds = Rebuilds(
        functools.cache(lambda: built(_ZERO_LOCALS)), functools.cache(lambda: built(_POISON_LOCALS, *_ANY_ARITHMETIC))
    )
    return function


class Rebuilds(NamedTuple):
    """For a function whose unset locals hold a pattern. Arithmetic on that may overflow in lanes that it then drops."""

    with_zeros: Callable[[], CFunction]
    with_any_arithmetic: Callable[[], CFunction]


class SanitizedFunction(RemoteFunction):
    rebuilds: Rebuilds | None = None
    spare_pointers = 0

    def run_in(self, agent: Agent, launch: Launch, calls: Sequence[Sequence[Any]]) -> Any:
        launch.context.trail.was_sanitized = True
        found = self.attempt(agent, launch, calls, keeps_results=True)
        if found.is_arithmetic and self.rebuilds:
            # It is the function's own if it comes without the pattern too. If not, the pattern shows in the results.
            with suppress(BuildError):  # Clang has no zeros before 16
                zeroed, lenient = self.rebuilds.with_zeros(), self.rebuilds.with_any_arithmetic()
                assert isinstance(zeroed, SanitizedFunction) and isinstance(lenient, SanitizedFunction)
                found = zeroed.attempt(agent, launch, calls, keeps_results=False)
                found = found if found.failure else lenient.attempt(agent, launch, calls, keeps_results=True)
        if found.failure:
            launch.context.fail(found.failure)
            raise CaseEnded  # its outputs are lost
        return found.result

    def attempt(self, agent: Agent, launch: Launch, calls: Sequence[Sequence[Any]], keeps_results: bool) -> "_Found":
        """Each buffer goes without any margin, so that the sanitizer knows where it ends."""
        names: dict[Block, str] = {}
        blocks: dict[Buffer, Block] = {}

        def pointer(name: str, view: View) -> Pointer:
            buffer = view.buffer
            if buffer not in blocks:
                data = buffer.memory.read(buffer.placement.before, buffer.size)
                blocks[buffer] = Block(data if keeps_results else data.copy())
                names[blocks[buffer]] = name
            return Pointer(blocks[buffer], view.start - buffer.placement.before)

        frames = self.frames(agent, calls, pointer)
        try:
            log, result = self.call(agent, launch, frames)
        except Crash as crash:
            addresses = listed[1].split() if (listed := _BLOCKS.search(crash.log)) else []
            places = zip(blocks_of(frames), addresses, strict=False)
            regions = [
                NamedRange(names[block], int(start, 16), block.data.size) for block, start in places if block in names
            ]
            return _Found(None, failure_from(_BLOCKS.sub("", crash.log), regions), bool(_ARITHMETIC.search(crash.log)))
        if keeps_results:
            pass_on(log)
        return _Found(result)


class _Found(NamedTuple):
    result: Any
    failure: Failure | None = None
    is_arithmetic: bool = False


# From what the compiler's sanitizers print to a failure.

_UNDEFINED = re.compile(r"^(.+?):(\d+):\d+: runtime error: (.*)$", re.MULTILINE)
_ADDRESS = re.compile(r"AddressSanitizer: ([\w-]+)")
_ACCESS = re.compile(r"^(READ|WRITE) of size (\d+) at 0x(\w+)", re.MULTILINE)
_FRAME = re.compile(r"^ +#\d+ 0x\w+ in .*? (/.+?):(\d+)(?::\d+)?$", re.MULTILINE)
_FIRST_STACK = re.compile(r"^ +#0 .*?(?=\n\n|\Z)", re.MULTILINE | re.DOTALL)
_KINDS = {"SEGV": "an access to memory that is not there", "ABRT": "an abort", "FPE": "a division by zero"}
_NEAR = 1024  # bytes from a buffer, within which an access is put down to it
_SHOWN_FRAMES = 4


class NamedRange(NamedTuple):
    name: str
    start: int
    size: int


def failure_from(log: str, regions: Sequence[NamedRange]) -> Failure:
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


def _place(address: int, size: int, kind: str, regions: Sequence[NamedRange]) -> str:
    def distance(region: NamedRange) -> int:
        return max(region.start - address, address - region.start - region.size)

    nearest = min(regions, key=distance, default=None)
    if nearest and distance(nearest) < _NEAR:
        return f"{size} byte(s) at byte {address - nearest.start:,} of `{nearest.name}`, which has {nearest.size:,}."
    return f"{size} byte(s), in a {kind}."
