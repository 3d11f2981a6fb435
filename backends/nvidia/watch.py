"""Follow compute-sanitizer's log, from a process that it has started.

Another process writes the log, and may lag. So a faulty kernel of our own, the marker, follows each launch: once its
report is in the log, so are the launch's. That also proves that the tool is still looking.
"""

import functools
import re
import time
from pathlib import Path

import numpy as np

from kerncheck.framework.case.launch_context import LaunchContext
from kerncheck.framework.model.errors import MachineError

from ..device.launch import DeviceFault
from .driver import Gpu, GpuMemory, api, checked
from .sanitizer import Tool, check_consent, failures_in, own_log

_SECONDS_TO_ANSWER = 60
_SECONDS_FOR_LAST_WORDS = 1
_NOWHERE = 256  # an address
_SECOND_LANE = 0b10  # a mask that leaves out the thread which uses it

_MARKER = "kerncheck_marker"
_MARKER_REPORT = re.compile(rf"{_MARKER}.*\n=+ *\n", re.DOTALL)  # up to its end, or the rest would pass for the next
# It always has a race. Each argument that is not 0 makes its first thread commit one more fault.
_MARKER_CODE = b""".version 7.0
.target sm_75
.address_size 64
.visible .entry kerncheck_marker(.param .u64 stray, .param .u64 unset, .param .u64 lanes)
{
    .shared .b32 raced;
    .reg .b32 thread, word;
    .reg .b64 address;
    .reg .pred is_first, errs;
    mov.u32 thread, %tid.x;
    st.volatile.shared.u32 [raced], thread;
    setp.eq.u32 is_first, thread, 0;

    ld.param.u64 address, [stray];
    setp.ne.and.u64 errs, address, 0, is_first;
    @errs st.global.u32 [address], thread;

    ld.param.u64 address, [unset];
    setp.ne.and.u64 errs, address, 0, is_first;
    @errs ld.volatile.global.u32 word, [address];

    ld.param.u32 word, [lanes];
    setp.ne.and.u32 errs, word, 0, is_first;
    @errs bar.warp.sync word;
}
\0"""


class Watch:
    """A reader of the log, which knows how far it has got."""

    def __init__(self, gpu: Gpu, log: Path) -> None:
        gpu.enter()
        self._marker = checked(api.cuModuleGetFunction(checked(api.cuModuleLoadData(_MARKER_CODE)), _MARKER.encode()))
        self._unset = GpuMemory.allocate(gpu, 4)
        faults = {Tool.MEMCHECK: _NOWHERE, Tool.INITCHECK: self._unset.pointer, Tool.SYNCCHECK: _SECOND_LANE}
        self._values = [np.array([value if tool == log.name else 0], np.uint64) for tool, value in faults.items()]
        self._gpu, self._log, self._read = gpu, log, 0
        self._until_marker()

    def report(self, context: LaunchContext) -> None:
        """Fail the case for what has been logged since the last time."""
        context.trail.was_sanitized = True
        for failure in failures_in(self._until_marker(), _MARKER):
            context.fail(failure)

    def _until_marker(self) -> str:
        """Launch the marker, and give what is new in the log once that has been reported."""
        arguments = np.array([value.ctypes.data for value in self._values], np.uintp)
        try:
            self._gpu.enter()
            checked(api.cuLaunchKernel(self._marker, 1, 1, 1, 64, 1, 1, 0, 0, arguments.ctypes.data, 0))
            self._gpu.wait()
        except DeviceFault:  # the device was lost, which fails the case in any event
            time.sleep(_SECONDS_FOR_LAST_WORDS)
            return self._news()
        text, deadline = "", time.monotonic() + _SECONDS_TO_ANSWER
        while not _MARKER_REPORT.search(text := text + self._news()):
            check_consent(text)
            if time.monotonic() > deadline:
                raise MachineError("compute-sanitizer has missed a fault that was planted for it. Check its version.")
            time.sleep(0.001)
        check_consent(text)
        return text

    def _news(self) -> str:
        with self._log.open("rb") as file:
            file.seek(self._read)
            content = file.read()
        self._read += len(content)
        return content.decode(errors="replace")


@functools.cache
def watch_over(index: int) -> Watch | None:
    """The watch over this GPU, if the sanitizer has started this process. Its backends share it, as they do the log."""
    log = own_log()
    return Watch(Gpu(index), log) if log else None
