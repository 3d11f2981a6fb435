"""The part of a backend that opens an NVIDIA GPU, and gets its memory, fences and sanitizer."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from kerncheck.framework.backend import Backend
from kerncheck.framework.errors import MachineError
from kerncheck.framework.launch_context import LaunchContext

from ..device.memory import Allocator, Memory, MemoryPool, Placement
from . import compute_sanitizer

if TYPE_CHECKING:
    from .driver import Gpu


class OnGpu(Backend, Allocator):
    gpu: "Gpu | None" = None
    is_sanitizing = False

    def sanitize(self) -> bool:
        self.is_sanitizing = True
        self.placement = Placement(before=0, after=0)  # a read of a guard band would look legal
        return True

    def wrappers(self) -> Sequence[Sequence[str]]:
        return compute_sanitizer.commands() if self.is_sanitizing else ()

    def open_gpu(self, index: int) -> None:
        from .driver import Gpu

        with self.explaining_refusal():
            self.gpu, self.pool, self.has_fences = Gpu(index), MemoryPool(), not self.is_sanitizing
            self._watch = compute_sanitizer.watch_over(index)

    def allocate(self, size: int) -> Memory:
        from .gpu_memory import GpuMemory

        return GpuMemory.allocate(self.gpu, size) if self.gpu else super().allocate(size)

    def allocate_fenced(self, size: int, at_end: bool) -> Memory:
        from .gpu_memory import GpuMemory

        assert self.gpu
        return GpuMemory.fenced(self.gpu, size, at_end)

    def report_faults(self, context: LaunchContext) -> None:
        """After a launch: fail the case for what the sanitizer has found."""
        if self._watch and context.settings.sanitize:
            self._watch.report(context)
        elif context.settings.sanitize:
            raise MachineError(
                "compute-sanitizer has not started this process, so it cannot check the GPU. Use `kerncheck run` "
                f"with workers, and import kerncheck.backends.{self.name} at the top of the suite."
            )

    @contextmanager
    def explaining_refusal(self) -> Iterator[None]:
        """A device that the sanitizer does not take fails in odd ways, and only its log says why."""
        try:
            yield
        finally:
            compute_sanitizer.check_for_refusal()
