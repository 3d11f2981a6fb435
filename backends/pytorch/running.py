"""Run a callable to its end: with its allocations guarded, its Triton kernels watched, and its time measured."""

import re
import textwrap
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch.profiler import ProfilerActivity, profile

from kerncheck.framework.case.launch_context import LaunchContext
from kerncheck.framework.checks.expectations import skip
from kerncheck.framework.host.places import format_error
from kerncheck.framework.model.conditions import Condition
from kerncheck.framework.model.errors import MachineError
from kerncheck.framework.model.instruments import DEVICE_TIMER

from ..device.launch import DeviceFault
from ..device.transfer import Transfer
from .allocations import Allocations
from .backend import PyTorchBackend

_MAY_BE_REFUSED = Condition.STRIDED, Condition.UNALIGNED, Condition.FENCED  # a fenced input is unaligned too
_TRANSFERS = "Memcpy", "Memset"


@dataclass(frozen=True)
class Runner:
    """For the callable `name`, inside the block of its transfer. `on_cpu` is the advice if it misses CUDA there."""

    backend: PyTorchBackend
    transfer: Transfer
    allocations: Allocations
    name: str
    on_cpu: str

    def run(self, work: Callable[[], Any]) -> Any:
        try:
            return self._run_measured(work)
        except Exception as error:
            self._consider(error)
            raise

    def _run_measured(self, work: Callable[[], Any]) -> Any:
        context, gpu = self.transfer.context, self.backend.gpu
        meter, guarding_before = context.meter, self.allocations.seconds
        times_kernels = bool(gpu) and meter.wants(DEVICE_TIMER)
        with ExitStack() as stack:
            kernel_seconds = stack.enter_context(timing_kernels()) if times_kernels else {}
            with watching_kernels(self.backend, context), self.allocations:
                started = time.perf_counter()
                result = work()
            seconds = time.perf_counter() - started - (self.allocations.seconds - guarding_before)
        moved = self.transfer.bytes_moved if meter.is_on and meter.units else 0
        meter.add_wall_time(seconds, moved)
        for name, each in (kernel_seconds if gpu else {self.name: seconds}).items():
            meter.add(DEVICE_TIMER, name, each, moved if len(kernel_seconds) <= 1 else 0)
        return result

    def _consider(self, error: Exception) -> None:
        """Skip the run if the error is our doing. On other strides or addresses, it is the callable's refusal."""
        context = self.transfer.context
        if isinstance(error, DeviceFault):
            return
        if context.stress.condition in _MAY_BE_REFUSED and not isinstance(error, MachineError):
            words = f"{type(error).__name__}: {error}".rstrip(": ")
            skip(f"{self.name} refuses such an input, with {textwrap.shorten(words, 80)}")
        if context.settings.sanitize and "stream is capturing" in format_error(error):
            skip(f"{self.name} allocates in a CUDA graph, which needs the allocator that --sanitize turns off.")
        if not self.backend.gpu and re.search("(?i)cuda|active drivers", format_error(error)):
            error.add_note(self.on_cpu)


@contextmanager
def watching_kernels(backend: PyTorchBackend, context: LaunchContext) -> Iterator[None]:
    """In the block Triton's kernels run on the backend's device, and at its end all have finished."""
    with ExitStack() as stack:
        if backend.has_triton:
            from .triton import watching_triton

            stack.enter_context(watching_triton(backend.name, context, interprets=not backend.gpu))
        with backend.finishing(context):
            yield


@contextmanager
def timing_kernels() -> Iterator[dict[str, float]]:
    """Once the block has ended, this has the seconds of the kernels on all streams, by their bare names.

    Events around the call would also count its Python, and our guards.
    """
    seconds: defaultdict[str, float] = defaultdict(float)
    with profile(activities=[ProfilerActivity.CUDA], acc_events=True) as profiler:
        yield seconds
    for event in profiler.events():
        if event.device_type == torch.autograd.DeviceType.CUDA and not event.name.startswith(_TRANSFERS):
            name = event.name.replace("(anonymous namespace)::", "").partition("<")[0].partition("(")[0]
            seconds[name.split()[-1]] += event.device_time * 1e-6
