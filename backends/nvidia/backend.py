"""The part of a backend that opens an NVIDIA GPU, and gets its memory, fences and sanitizer."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, ClassVar

from kerncheck.framework.case.backend import Backend, Device
from kerncheck.framework.case.launch_context import LaunchContext
from kerncheck.framework.model.errors import MachineError

from ..device.launch import DeviceFault
from ..device.memory import Allocator, Memory, renew_stock
from . import sanitizer

if TYPE_CHECKING:
    from .driver import Gpu

_NO_BINDINGS = (
    "On an NVIDIA GPU, kerncheck needs the package cuda-bindings: pip install cuda-bindings. "
    "For PyTorch on the CPU instead, give --device=interpreter."
)


class OnGpu(Backend, Allocator):
    """A backend whose device may be an NVIDIA GPU. `gpu` is None until one is open."""

    gpu: "Gpu | None" = None
    is_sanitizing = False
    _culprit: ClassVar[str | None] = None  # the case that has stopped the GPU, for all backends of the process

    def sanitize(self) -> bool:
        self.is_sanitizing = True
        self.has_guard_bands = False
        return True

    def wrappers(self) -> Sequence[Sequence[str]]:
        return sanitizer.commands() if self.is_sanitizing else ()

    def list_gpus(self, names: Callable[[], Sequence[str]]) -> list[Device]:
        """A device for each name. If the driver does not start, one is listed all the same, and opening it says why."""
        with _explaining_refusal():
            try:
                return [Device(name, is_gpu=True, handle=index) for index, name in enumerate(names())]
            except RuntimeError:
                return [Device("An NVIDIA GPU", is_gpu=True, handle=0)]

    def open_gpu(self, index: int) -> None:
        try:
            from .driver import Gpu
            from .watch import watch_over
        except ImportError as error:  # which is not to pass for a bad GPU, and send the run to the CPU
            raise MachineError(f"{error}. {_NO_BINDINGS}") from None

        with _explaining_refusal():
            renew_stock(self)
            self.gpu, self.has_fences = Gpu(index), not self.is_sanitizing
            self._watch = watch_over(index)

    def require_device(self) -> None:
        super().require_device()
        if self.gpu and OnGpu._culprit:
            try:
                self.gpu.wait()
            except DeviceFault:
                raise MachineError(
                    f"{OnGpu._culprit} has stopped the GPU, and this process cannot use it again. "
                    "Mend that first, or use `kerncheck run` with workers, which replaces the process."
                ) from None

    def allocate(self, size: int) -> Memory:
        if not self.gpu:
            return super().allocate(size)
        from .driver import GpuMemory

        return GpuMemory.allocate(self.gpu, size)

    def allocate_fenced(self, size: int, at_end: bool) -> Memory:
        from .driver import GpuMemory

        assert self.gpu
        return GpuMemory.fenced(self.gpu, size, at_end)

    def finish(self, context: LaunchContext) -> None:
        """After a launch: wait for all streams, and fail the case for what the sanitizer has found.

        Raises DeviceFault.
        """
        if not self.gpu:
            return
        try:
            self.gpu.wait()
        except DeviceFault:
            OnGpu._culprit = f"The case {context.case_name}" if context.case_name else "An earlier kernel"
            raise
        finally:
            self._report_faults(context)

    def _report_faults(self, context: LaunchContext) -> None:
        if self._watch and context.settings.sanitize:
            self._watch.report(context)
        elif context.settings.sanitize:
            raise MachineError(
                "compute-sanitizer has not started this process, so it cannot check the GPU. Use `kerncheck run` "
                f"with workers, and import kerncheck.backends.{self.name} at the top of the suite."
            )


@contextmanager
def _explaining_refusal() -> Iterator[None]:
    """Look for the sanitizer's refusal after the block.

    A device that it does not take fails in odd ways, and only its log says why.
    """
    try:
        yield
    finally:
        sanitizer.check_for_refusal()
