"""From what the compiler's sanitizers print to a failure."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from kerncheck.framework.enums import FailureKind
from kerncheck.framework.places import is_installed, located, source_line
from kerncheck.framework.records import Failure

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
