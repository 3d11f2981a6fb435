"""The OpenCL backend. pyopencl is imported only when a device is needed."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from kerncheck.framework.backend import Device
from kerncheck.framework.checks.elements import Array

from .. import kernel
from ..backend import Buffer, KernelBackend, Program
from ..source import Source
from .environment import prepare_environment

if TYPE_CHECKING:
    from .driver import Context


class OpenCLBackend(KernelBackend):
    name = "opencl"
    advice = "Install your GPU's OpenCL driver, or PoCL for the CPU (Debian: apt install pocl-opencl-icd)."
    probe_source = "kernel void probe(global int *number) { *number += 1; }"

    context: "Context"

    def list_devices(self) -> list[Device]:
        prepare_environment()
        from .driver import list_devices

        return list_devices()

    def open(self, device: Device) -> None:
        from .driver import Context

        self.context = Context(device.handle)

    def upload(self, image: Array) -> Buffer:
        return self.context.upload(image, self.guard_bytes)

    def build(self, source: Source, name: str, options: Sequence[str]) -> Program:
        from .program import build

        return build(self.context, source, name, options)


backend = OpenCLBackend()


class Kernel(kernel.Kernel):
    """An OpenCL C kernel."""

    backend = backend
