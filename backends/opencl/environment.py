"""What runtimes take from their environment."""

import functools
import os
import re
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from .pocl_cache import claim_pocl_cache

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


@functools.cache
def prepare_environment() -> None:
    """They read these variables once, at the first OpenCL call."""
    _register_intel_runtime()
    if "POCL_CACHE_DIR" not in os.environ:
        os.environ["POCL_CACHE_DIR"] = str(claim_pocl_cache())


def _register_intel_runtime() -> None:
    """The .icd file in Intel's wheel holds a wrong path, so name the library itself. That adds to the system's."""
    try:
        files = metadata.files("intel-opencl-rt") or []
    except metadata.PackageNotFoundError:
        return
    libraries = [str(Path(file.locate()).resolve()) for file in files if file.name == _INTEL_LIBRARY]
    named = os.environ.get("OCL_ICD_FILENAMES", "").split(os.pathsep)
    os.environ["OCL_ICD_FILENAMES"] = os.pathsep.join(filter(None, dict.fromkeys([*named, *libraries])))


def header_folders(options: Sequence[str]) -> list[Path]:
    """Where runtimes look for a header by themselves: the folders of -I options, and the working folder."""
    flags = " ".join([*options, *(os.environ.get(name, "") for name in OPTION_VARIABLES)])
    named = [quoted or plain for quoted, plain in _INCLUDE_OPTION.findall(flags)]
    return [Path(folder).absolute() for folder in [*named, "."]]
