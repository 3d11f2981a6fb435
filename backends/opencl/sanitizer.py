"""Oclgrind: a simulated device that reports stray accesses, races and uninitialised values."""

import ctypes
import os
import re
import shutil
import tempfile
from pathlib import Path

from kerncheck.framework.enums import FailureKind
from kerncheck.framework.errors import UsageError
from kerncheck.framework.launch_context import LaunchContext
from kerncheck.framework.places import located
from kerncheck.framework.records import Failure

_LIBRARY = "liboclgrind-rt-icd.so"
_READ_BYTES = 1 << 18  # of each launch's log, which repeats a fault for every work item
_SHOWN_FAULTS = 5
_UNINITIALISED = "an uninitialised read"
_KINDS = {
    "FATAL ERROR": "code that it cannot run",
    "Invalid read": "an out-of-bounds read",
    "Invalid write": "an out-of-bounds write",
    "Index (": "an out-of-bounds array index",
    "data race": "a data race (is a barrier missing?)",
    "divergence": "barrier divergence",
    "ninitialized": _UNINITIALISED,
}
_PLACE = re.compile(r"At line (\d+) \(column \d+\) of (.*):$", re.MULTILINE)
_WORK_ITEM = re.compile(r"Global(\([\d,]+\))")


class Sanitizer:
    """Make it before the first OpenCL call. Oclgrind is then the only platform."""

    # The optimiser would remove faulty reads, and it emits instructions that Oclgrind cannot track.
    build_options = ("-cl-opt-disable",)

    def __init__(self) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - Oclgrind writes to it until the process ends
        self._read = 0
        library = str(_library())
        ctypes.CDLL(library, os.RTLD_NOW)  # bound before Mesa's copy of LLVM is there to be mistaken for its own
        os.environ.pop("OCL_ICD_FILENAMES", None)
        os.environ.setdefault("OCLGRIND_UNINITIALIZED", "1")  # it crashes on some kernels; docs/kernels.md says which
        os.environ.update(
            OCL_ICD_VENDORS=library,
            OCLGRIND_LOG=f"/dev/fd/{self._log.fileno()}",
            OCLGRIND_DATA_RACES="1",
            OCLGRIND_MAX_ERRORS=str(2**32 - 1),  # by default it falls silent after 1,000, and later cases would pass
            OCLGRIND_GLOBAL_MEM_SIZE=str(2**30),
        )

    def report(self, context: LaunchContext) -> None:
        """Fail the case for what its last launch has logged."""
        context.trail.was_sanitized = True
        faults: dict[tuple[str, frozenset[object]], Failure] = {}
        for entry in self._new_entries():
            headline = entry.partition("\n")[0]
            kind = next((kind for phrase, kind in _KINDS.items() if phrase in headline), "a fault")
            if (key := (kind, frozenset(_PLACE.findall(entry)))) not in faults:
                faults[key] = _failure(kind, entry)
        # An uninitialised value is often only the result of one of the others.
        for key in sorted(faults, key=lambda key: key[0] == _UNINITIALISED)[:_SHOWN_FAULTS]:
            context.fail(faults[key])

    def _new_entries(self) -> list[str]:
        descriptor = self._log.fileno()
        log = os.pread(descriptor, _READ_BYTES, self._read).decode(errors="replace")
        self._read = max(self._read, os.fstat(descriptor).st_size)
        os.ftruncate(descriptor, 0)  # Oclgrind goes on at its own offset, after a hole that takes no space
        if not log:
            return []
        entries = re.split(r"\n\n(?=\S)", log.strip())
        is_cut_off = len(log) >= _READ_BYTES
        return entries[:-1] if is_cut_off else entries


def _failure(kind: str, entry: str) -> Failure:
    places, work_items = [(int(line), file) for line, file in _PLACE.findall(entry)], _WORK_ITEM.findall(entry)
    lines = [f"The sanitizer found {kind}.", re.sub(r" (at )?address 0x\w+", "", entry.partition("\n\t")[0])]
    for (line, file), work_item in zip(places, [*work_items, "", ""], strict=False):
        who = f", work item {work_item}" if work_item else ""
        lines.append(f"{located(file, line)}{who}: {_source_line(file, line)}")
    return Failure(FailureKind.SANITIZER, "\n".join(lines), located(places[0][1], places[0][0]) if places else "")


def _source_line(file: str, line: int) -> str:
    lines = Path(file).read_text(encoding="utf-8", errors="replace").split("\n") if Path(file).is_file() else []
    return "".join(lines[line - 1 : line]).strip()


def _library() -> Path:
    if command := shutil.which("oclgrind"):
        prefix = Path(command).resolve().parent.parent
        for library in (*prefix.glob(f"lib*/{_LIBRARY}"), *prefix.glob(f"lib*/oclgrind/{_LIBRARY}")):
            return library
    raise UsageError(
        "--sanitize needs Oclgrind, with `oclgrind` on the PATH. Install it (Debian: apt install oclgrind). "
        "Its PyPI wheel will not do: it loads itself into every OpenCL program."
    )
