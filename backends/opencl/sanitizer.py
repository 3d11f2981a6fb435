"""Oclgrind: a simulated device that reports stray accesses, races and uninitialised values."""

import ctypes
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from kerncheck.framework import skip
from kerncheck.framework.enums import FailureKind
from kerncheck.framework.errors import BuildError, UsageError
from kerncheck.framework.launch_context import LaunchContext
from kerncheck.framework.places import located, source_line
from kerncheck.framework.records import Failure

from ..device.source import Source
from .oclgrind_faults import mended_built_ins, without_shuffles

_LIBRARY = "liboclgrind-rt-icd.so"
_READ_BYTES = 1 << 18  # of each launch's log, which repeats a fault for every work item
_SHOWN_FAULTS = 5
_UNINITIALISED = "an uninitialised read"
_KINDS = {
    "Invalid read": "an out-of-bounds read",
    "Invalid write": "an out-of-bounds write",
    "Index (": "an out-of-bounds array index",
    "data race": "a data race (is a barrier missing?)",
    "divergence": "barrier divergence",
    "ninitialized": _UNINITIALISED,
}
_PLACE = re.compile(r"At line (\d+) \(column \d+\) of (.*):$", re.MULTILINE)
_LATER_FUNCTIONS = re.compile(r"sub_group|^(work_group|atomic|intel|amd|arm|qcom|llvm)[_.]|^get_(enqueued|\w+_linear)_")
_WORK_ITEM = re.compile(r"Global(\([\d,]+\))")


class Sanitizer:
    """Make it before the first OpenCL call. Oclgrind is then the only platform."""

    # The optimiser would remove faulty reads, and it emits instructions that Oclgrind cannot track.
    build_options = ("-cl-opt-disable",)

    def __init__(self) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - Oclgrind writes to it until the process ends
        self._read = 0
        library = str(_library())
        # Bound now, before Mesa's copy of LLVM is there to be mistaken for its own.
        self._oclgrind = ctypes.CDLL(library, os.RTLD_NOW)
        os.environ.pop("OCL_ICD_FILENAMES", None)
        os.environ.setdefault("OCLGRIND_UNINITIALIZED", "1")
        os.environ.update(
            OCL_ICD_VENDORS=library,
            OCLGRIND_LOG=f"/dev/fd/{self._log.fileno()}",
            OCLGRIND_DATA_RACES="1",
            OCLGRIND_MAX_ERRORS=str(2**32 - 1),  # by default it falls silent after 1,000, and later cases would pass
            OCLGRIND_GLOBAL_MEM_SIZE=str(2**30),
        )

    def built_ins_for(self, source: Source) -> str:
        """Text to compile after the source."""
        return mended_built_ins(source)

    def mended(self, binary: bytes) -> bytes:
        return without_shuffles(binary, self._oclgrind)

    def report(self, context: LaunchContext, has_images: bool) -> None:
        """Fail the case for what its last launch has logged. Oclgrind takes parts of a texel for uninitialised."""
        context.trail.was_sanitized = True
        faults: dict[tuple[str, frozenset[object]], Failure] = {}
        entries = self._new_entries()
        fatal = [entry for entry in entries if "FATAL ERROR" in entry.partition("\n")[0]]
        for entry in entries[: entries.index(fatal[0])] if fatal else entries:
            headline = entry.partition("\n")[0]
            kind = next((kind for phrase, kind in _KINDS.items() if phrase in headline), "a fault")
            if has_images and kind == _UNINITIALISED:
                continue
            if (key := (kind, frozenset(_PLACE.findall(entry)))) not in faults:
                faults[key] = _failure(kind, entry)
        # An uninitialised value is often only the result of one of the others.
        for key in sorted(faults, key=lambda key: key[0] == _UNINITIALISED)[:_SHOWN_FAULTS]:
            context.fail(faults[key])
        if fatal:
            _give_up(fatal[0])

    @contextmanager
    def explaining_lacks(self) -> Iterator[None]:
        """Around a build. Oclgrind refuses a kernel that it cannot run, and says why only on the standard error."""
        with tempfile.TemporaryFile("w+", errors="replace") as printed:
            standard_error = os.dup(2)
            os.dup2(printed.fileno(), 2)
            try:
                yield
            except Exception as error:
                printed.seek(0)
                if "FATAL ERROR" in (text := printed.read()):
                    _give_up(text)
                if isinstance(error, BuildError) and "and __opencl_c_" in str(error):
                    skip("Oclgrind lacks OpenCL C 3.0. Without -cl-std=CL3.0, the kernel may still be sanitized.")
                raise
            finally:
                os.dup2(standard_error, 2)
                os.close(standard_error)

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


def _give_up(report: str) -> NoReturn:
    reason = report.partition("FATAL ERROR")[2].split("\n")[1].strip()
    function = reason.partition("Undefined external function: ")[2]
    if function in ("read_imageh", "write_imageh"):
        skip("Oclgrind lacks images of half.")
    if function and not _LATER_FUNCTIONS.search(function):
        raise BuildError(f"It calls `{function}`, which is not defined.")
    if re.search("constant type: 0|float size: 2", reason):
        skip("Oclgrind lacks arithmetic on half.")
    skip(f"Oclgrind lacks `{function}`." if function else f"Oclgrind cannot run this kernel: {reason}.")


def _failure(kind: str, entry: str) -> Failure:
    places, work_items = [(int(line), file) for line, file in _PLACE.findall(entry)], _WORK_ITEM.findall(entry)
    lines = [f"The sanitizer found {kind}.", re.sub(r" (at )?address 0x\w+", "", entry.partition("\n\t")[0])]
    for (line, file), work_item in zip(places, [*work_items, "", ""], strict=False):
        who = f", work item {work_item}" if work_item else ""
        lines.append(f"{located(file, line)}{who}: {source_line(file, line)}")
    return Failure(FailureKind.SANITIZER, "\n".join(lines), located(places[0][1], places[0][0]) if places else "")


def _library() -> Path:
    if command := shutil.which("oclgrind"):
        prefix = Path(command).resolve().parent.parent
        for library in (*prefix.glob(f"lib*/{_LIBRARY}"), *prefix.glob(f"lib*/oclgrind/{_LIBRARY}")):
            return library
    raise UsageError(
        "--sanitize needs Oclgrind, with `oclgrind` on the PATH. Install it (Debian: apt install oclgrind). "
        "Its PyPI wheel will not do: it loads itself into every OpenCL program."
    )
