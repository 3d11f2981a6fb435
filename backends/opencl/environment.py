"""Variables that runtimes read once, at the first OpenCL call."""

import fcntl
import functools
import itertools
import os
from importlib import metadata
from pathlib import Path

from ..cache import cache_folder

_INTEL_LIBRARY = "libintelocl.so"


@functools.cache
def prepare_environment() -> None:
    _register_intel_runtime()
    if "POCL_CACHE_DIR" not in os.environ:
        os.environ["POCL_CACHE_DIR"] = str(_claim_pocl_cache())


def _register_intel_runtime() -> None:
    """The .icd file in Intel's wheel holds a wrong path, so name the library itself. That adds to the system's."""
    try:
        files = metadata.files("intel-opencl-rt") or []
    except metadata.PackageNotFoundError:
        return
    libraries = [str(Path(file.locate()).resolve()) for file in files if file.name == _INTEL_LIBRARY]
    named = os.environ.get("OCL_ICD_FILENAMES", "").split(os.pathsep)
    os.environ["OCL_ICD_FILENAMES"] = os.pathsep.join(filter(None, dict.fromkeys([*named, *libraries])))


def _claim_pocl_cache() -> Path:
    """Processes that share a PoCL cache get false build failures, so each takes the first that is not in use."""
    for number in itertools.count():
        folder = cache_folder(f"pocl/{number}")
        lock = os.open(folder / "lock", os.O_CREAT | os.O_RDWR)  # held until the process ends
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            break
        except BlockingIOError:
            os.close(lock)
    return folder
