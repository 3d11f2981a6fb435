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
from .driver import Gpu, api, checked
from .sanitizer import check_consent, failures_in, own_log

_SECONDS_TO_ANSWER = 60
_SECONDS_FOR_LAST_WORDS = 1
_NOWHERE = 256  # an address

_MARKER = "kerncheck_marker"
_MARKER_REPORT = re.compile(rf"{_MARKER}.*\n=+ *\n", re.DOTALL)  # up to its end, or the rest would pass for the next
_MARKER_CODE = b""".version 7.0
.target sm_75
.address_size 64
.visible .entry kerncheck_marker(.param .u64 stray)
{
    .shared .b32 raced;
    .reg .b32 thread;
    .reg .b64 address;
    .reg .pred is_first, strays;
    mov.u32 thread, %tid.x;
    st.volatile.shared.u32 [raced], thread;
    ld.param.u64 address, [stray];
    setp.eq.u32 is_first, thread, 0;
    setp.ne.and.u64 strays, address, 0, is_first;
    @strays st.global.u32 [address], thread;
}
\0"""


class Watch:
    """A reader of the log, which knows how far it has got."""

    def __init__(self, gpu: Gpu, log: Path, checks_memory: bool) -> None:
        gpu.enter()
        self._marker = checked(api.cuModuleGetFunction(checked(api.cuModuleLoadData(_MARKER_CODE)), _MARKER.encode()))
        self._stray = np.array([_NOWHERE if checks_memory else 0], np.uintp)
        self._gpu, self._log, self._read = gpu, log, 0
        self._until_marker()

    def report(self, context: LaunchContext) -> None:
        """Fail the case for what has been logged since the last time."""
        context.trail.was_sanitized = True
        for failure in failures_in(self._until_marker(), _MARKER):
            context.fail(failure)

    def _until_marker(self) -> str:
        """Launch the marker, and give what is new in the log once that has been reported."""
        arguments = np.array([self._stray.ctypes.data], np.uintp)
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
    return Watch(Gpu(index), log, checks_memory=log.name == "memcheck") if log else None
