"""NVIDIA's compute-sanitizer, which starts a worker for each of its checks, and writes what it finds to a log."""

import functools
import os
import re
import shutil
import sys
import tempfile
from enum import StrEnum, auto
from pathlib import Path

from kerncheck.framework.host.places import located, source_line
from kerncheck.framework.model.enums import FailureKind
from kerncheck.framework.model.errors import MachineError, UsageError
from kerncheck.framework.model.records import Failure


class Tool(StrEnum):
    """One of the sanitizer's checks. A process can have only one, so a case runs under each in this order."""

    MEMCHECK = auto()
    RACECHECK = auto()
    INITCHECK = auto()
    SYNCCHECK = auto()


_LOG_VARIABLE = "KERNCHECK_SANITIZER_LOG"
_TOOLS = {
    # After a stray access the device stays usable. Libraries make calls that they expect to fail.
    Tool.MEMCHECK: ["--destroy-on-device-error=kernel", "--report-api-errors=no", "--padding=4096"],
    # cuDNN's attention has reports, which are not the user's to mend.
    Tool.RACECHECK: ["--kernel-name-exclude=kns=cudnn"],
    Tool.INITCHECK: ["--check-api-memory-access=no"],  # to copy memory that is partly unset is no fault
    Tool.SYNCCHECK: ["--destroy-on-device-error=kernel"],
}
# initcheck misses what cuBLAS writes in half precision on Hopper, and reports each later read of it, slowly.
_USERS_OF_CUBLAS = {"torch", "cupy", "jax"}
_OPTIONS = ["--print-limit=0", "--show-backtrace=device", "--strip-paths=no", "--force-blocking-launches"]

_PREFIX = re.compile(r"^=========(?: |$)", re.MULTILINE)
_PLACE = re.compile(r" in (\S.*?):(\d+)(?: \[\d+ hazards\])?$", re.MULTILINE)
_ACCESS = re.compile(r"Invalid (?:__\w+__ )?(read|write|atomic)")
_DETAIL = re.compile(r"^\s*((?:by thread|and is \d).*)", re.MULTILINE)
_REFUSAL = re.compile(r"^=+ (?:Error: |Internal Sanitizer Error: )(?!Race)(.*)", re.MULTILINE)
_SHOWN_FAULTS = 5


def commands() -> list[list[str]]:
    """For each tool, the command that starts a worker under it. Raises UsageError if there is no sanitizer."""
    if not (program := shutil.which("compute-sanitizer") or _in_toolkit("compute-sanitizer")):
        raise UsageError("--sanitize needs compute-sanitizer for the GPU. Put the CUDA toolkit's bin/ on the PATH.")
    found = []
    for tool, options in _TOOLS.items():
        if tool is Tool.INITCHECK and _USERS_OF_CUBLAS & sys.modules.keys():
            continue
        log = Path(_folder().name, tool)
        # PyTorch's allocator would hand out parts of larger blocks, inside which any access looks legal.
        variables = [f"{_LOG_VARIABLE}={log}", "PYTORCH_NO_CUDA_MEMORY_CACHING=1"]
        found.append(["env", *variables, program, f"--tool={tool}", f"--log-file={log}", *_OPTIONS, *options])
    return found


def own_log() -> Path | None:
    """The log of the sanitizer that has started this process, if one has. It is named after its `Tool`."""
    return Path(os.environ[_LOG_VARIABLE]) if _LOG_VARIABLE in os.environ else None


def check_for_refusal() -> None:
    """Raise MachineError if the sanitizer has started this process, and then refused the device."""
    if (log := own_log()) and log.is_file():
        check_consent(log.read_text(errors="replace"))


def _in_toolkit(program: str) -> str | None:
    try:
        from cuda.pathfinder import find_nvidia_binary_utility
    except ImportError:  # without our extra, it may be older than that
        return None
    return find_nvidia_binary_utility(program)  # type: ignore[no-any-return]


@functools.cache
def _folder() -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory(prefix="kerncheck-", ignore_cleanup_errors=True)


# From compute-sanitizer's log to failures.


def check_consent(log: str) -> None:
    """Raise MachineError if the tool says in this log that it cannot do its work."""
    if found := _REFUSAL.search(log):
        raise MachineError(f"compute-sanitizer cannot check this GPU, so --sanitize cannot. It says: {found[1]}")


def failures_in(log: str, marker: str) -> list[Failure]:
    """A failure for each kind and place, since each thread has its own report. The kernel `marker` is left out."""
    faults: dict[object, Failure] = {}
    for entry in re.split(r"\n(?=\S)", _PREFIX.sub("", log)):
        if marker not in entry and " at " in entry and not entry.startswith(" "):
            key = entry.partition(" at ")[0], frozenset(_PLACE.findall(entry))
            if key not in faults and len(faults) < _SHOWN_FAULTS:
                faults[key] = _failure(entry)
    return list(faults.values())


def _failure(entry: str) -> Failure:
    places = list(dict.fromkeys((file, int(line)) for file, line in _PLACE.findall(entry)))
    headline = re.sub(r"\+0x\w+", "", _PLACE.sub("", entry.partition("\n")[0]))
    details = [re.sub(r" at 0x\w+", "", detail) for detail in _DETAIL.findall(entry)]
    lines = [f"The sanitizer found {_kind_of(entry)}.", " ".join([headline, *details])]
    lines += [f"{located(file, line)}: {source_line(file, line)}" for file, line in places]
    return Failure(FailureKind.SANITIZER, "\n".join(lines), located(*places[0]) if places else "")


def _kind_of(entry: str) -> str:
    if "Race reported" in entry:
        return "a data race (is a barrier missing?)"
    if entry.startswith("Uninitialized"):
        return "a read of memory that nothing has written"
    if entry.startswith("Barrier error"):
        return "a barrier that is used wrongly (do all the threads that it names reach it, and no others?)"
    if not (access := _ACCESS.match(entry)):
        return "a fault"
    return f"a misaligned {access[1]}" if "is misaligned" in entry else f"an out-of-bounds {access[1]}"
