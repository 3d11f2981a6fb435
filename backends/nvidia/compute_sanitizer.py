"""NVIDIA's compute-sanitizer, which starts a worker for each of its checks, and writes what it finds to a log."""

import functools
import os
import shutil
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from kerncheck.framework.errors import UsageError

from .sanitizer_log import check_consent

if TYPE_CHECKING:
    from .sanitizer_watch import Watch

_LOG_VARIABLE = "KERNCHECK_SANITIZER_LOG"
_TOOLS = {
    # After a stray access the device stays usable. Libraries make calls that they expect to fail.
    "memcheck": ["--destroy-on-device-error=kernel", "--report-api-errors=no", "--padding=4096"],
    "racecheck": ["--kernel-name-exclude=kns=cudnn"],  # its attention has reports, which are not the user's to mend
}
_OPTIONS = ["--print-limit=0", "--show-backtrace=device", "--strip-paths=no", "--force-blocking-launches"]


@functools.cache
def commands() -> list[list[str]]:
    """One for each tool. Raises UsageError if there is none."""
    if not (program := shutil.which("compute-sanitizer") or _in_toolkit("compute-sanitizer")):
        raise UsageError("--sanitize needs compute-sanitizer for the GPU. Put the CUDA toolkit's bin/ on the PATH.")
    found = []
    for tool, options in _TOOLS.items():
        log = Path(_folder().name, tool)
        # PyTorch's allocator would hand out parts of larger blocks, inside which any access looks legal.
        variables = [f"{_LOG_VARIABLE}={log}", "PYTORCH_NO_CUDA_MEMORY_CACHING=1"]
        found.append(["env", *variables, program, f"--tool={tool}", f"--log-file={log}", *_OPTIONS, *options])
    return found


@functools.cache
def watch_over(index: int) -> "Watch | None":
    """None unless the sanitizer has started this process. Its backends share one, as they do the log."""
    if _LOG_VARIABLE not in os.environ:
        return None
    from .driver import Gpu
    from .sanitizer_watch import Watch

    log = Path(os.environ[_LOG_VARIABLE])
    return Watch(Gpu(index), log, checks_memory=log.name == "memcheck")


def check_for_refusal() -> None:
    """Raises MachineError if the sanitizer has started this process, and then refused the device."""
    if (log := Path(os.environ.get(_LOG_VARIABLE, ""))).is_file():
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
