"""What runtimes take from their environment."""

import atexit
import ctypes
import fcntl
import functools
import itertools
import json
import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from kerncheck.framework.case.backend import Device
from kerncheck.framework.host.files import trial_write

from ..device.cache import CacheEntry, cache_folder

# Each adds options to every build.
OPTION_VARIABLES = (
    "PYOPENCL_BUILD_OPTIONS",
    "POCL_EXTRA_BUILD_FLAGS",
    "OCLGRIND_BUILD_OPTIONS",
    "AMD_OCL_BUILD_OPTIONS",
    "AMD_OCL_BUILD_OPTIONS_APPEND",
)
_INCLUDE_OPTION = re.compile(r'(?<!\S)-I\s*(?:"([^"]+)"|(\S+))')
_INTEL_LIBRARY = "libintelocl.so"
_DRIVER_VARIABLES = "OCL_ICD_FILENAMES", "OCL_ICD_VENDORS"
_VENDORS = Path("/etc/OpenCL/vendors")


@functools.cache
def prepare_environment() -> None:
    """They read these variables once, at the first OpenCL call."""
    _register_intel_runtime()
    _claim_pocl_cache()


def _register_intel_runtime() -> None:
    """The .icd file in Intel's wheel holds a wrong path, so name the library itself. That adds to the system's."""
    try:
        files = metadata.files("intel-opencl-rt") or []
    except metadata.PackageNotFoundError:
        return
    libraries = [str(Path(file.locate()).resolve()) for file in files if file.name == _INTEL_LIBRARY]
    named = os.environ.get("OCL_ICD_FILENAMES", "").split(os.pathsep)
    os.environ["OCL_ICD_FILENAMES"] = os.pathsep.join(filter(None, dict.fromkeys([*named, *libraries])))


def absent_drivers() -> list[Device]:
    """A broken device for each driver that a variable names, and that is not there. The loader passes over those."""
    return [
        Device(name, handle=OSError(f"{variable} names it, and it is not there or cannot be loaded"))
        for variable in _DRIVER_VARIABLES
        for name in os.environ.get(variable, "").split(os.pathsep)
        if name and not _is_there(name)
    ]


def _is_there(name: str) -> bool:
    """It is a folder, an .icd file or a library."""
    if name.endswith(".icd"):
        return Path(name).exists() or (_VENDORS / name).exists()
    try:
        return Path(name).is_dir() or bool(ctypes.CDLL(name))
    except OSError:
        return False


def header_folders(options: Sequence[str]) -> list[Path]:
    """Where runtimes look for a header by themselves: the folders of -I options, and the working folder."""
    flags = " ".join([*options, *(os.environ.get(name, "") for name in OPTION_VARIABLES)])
    named = [quoted or plain for quoted, plain in _INCLUDE_OPTION.findall(flags)]
    return [Path(folder).absolute() for folder in [*named, "."]]


# PoCL's own cache. It trusts whatever it finds there, and fails where it cannot write.


@functools.cache
def _claim_pocl_cache() -> Path | None:
    """Give PoCL a folder for this process alone, unless it has been given one. None unless that is in our cache."""
    if "POCL_CACHE_DIR" in os.environ:
        return None
    try:
        folder = _first_free_folder()
    except OSError:
        folder = None
    if folder is None or trial_write(folder):
        os.environ["POCL_CACHE_DIR"] = temporary = tempfile.mkdtemp(prefix="kerncheck-")
        atexit.register(shutil.rmtree, temporary, ignore_errors=True)
        return None
    os.environ["POCL_CACHE_DIR"] = str(folder)
    return folder


@functools.cache
def keep_pocl_cache_whole() -> None:
    """Leave only whole builds in it. That looks at every file, so it waits until one of PoCL's devices is opened."""
    if not (folder := _claim_pocl_cache()):
        return
    record = CacheEntry("pocl", folder.name)
    known = json.loads(record.read() or "{}")
    for build, files in _builds(folder).items():
        if known.get(build) != files:  # it is damaged, or its process was killed
            shutil.rmtree(folder / build, ignore_errors=True)
    atexit.register(lambda: record.write(json.dumps(_builds(folder)).encode()))


def _first_free_folder() -> Path:
    """Processes that share a folder get false build failures."""
    for number in itertools.count():
        folder = cache_folder(f"pocl/{number}")
        folder.mkdir(parents=True, exist_ok=True)
        lock = os.open(folder / "lock", os.O_CREAT | os.O_RDWR)  # held until the process ends
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            break
        except BlockingIOError:
            os.close(lock)
    return folder


def _builds(folder: Path) -> dict[str, list[list[object]]]:
    """The size and time of each file, by the folder of its build."""
    builds: dict[str, list[list[object]]] = {}
    for parent, _, names in os.walk(folder):
        place = os.path.relpath(parent, folder)
        if os.sep not in place:  # builds lie two folders down
            continue
        for name in sorted(names):
            status = os.stat(f"{parent}/{name}")  # noqa: PTH116 - there can be thousands
            build = os.sep.join(place.split(os.sep)[:2])  # noqa: PTH118, PTH206
            builds.setdefault(build, []).append([f"{place}/{name}", status.st_size, status.st_mtime_ns])
    return {build: sorted(files) for build, files in builds.items()}
