"""The Vulkan backend. The `vulkan` package is imported only when a device is needed."""

import os
from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING

from kerncheck.framework.case.backend import Device

from ..device import kernel
from ..device.backend import KernelBackend, starter_files
from ..device.launch import Program
from ..device.source import Source
from ..glsl.program import TO_HALF
from .opcodes import MAGIC

if TYPE_CHECKING:
    from .context import VulkanContext
    from .sanitizer import ValidationLayer

_STARTER = """#version 450
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };
layout(push_constant) uniform Values { float factor; int size; };

void main()
{
    int i = int(gl_GlobalInvocationID.x);
    if (i < size)
        y[i] = factor * x[i] + 1.0;
}
"""


class VulkanBackend(KernelBackend):
    """Compute shaders on any device of Vulkan 1.2. Its buffers lie in the host's memory between launches."""

    name = "vulkan"
    advice = (
        "It needs the extra (pip install '.[vulkan]' in kerncheck's checkout), and your GPU's Vulkan driver, "
        "or lavapipe for the CPU (Debian: apt install mesa-vulkan-drivers)."
    )
    probe_source = """
        layout(binding = 0) buffer Number { int number; };
        void main() { number += 1; }
    """
    entry_point = "main"
    to_half = TO_HALF
    launch_options = ("constants",)
    binary_mark = MAGIC.to_bytes(4, "little")
    checks_indices = True

    context: "VulkanContext"
    _sanitizer: "ValidationLayer | None" = None

    @property
    def subgroup_size(self) -> int:
        """That of the running case's device, for a shader that has to be told."""
        self.require_device()
        return int(self.context.abilities["subgroupSize"])

    def starter(self, name: str) -> dict[str, str]:
        return starter_files(self.name, name, ".comp", _STARTER)

    def sanitize(self) -> bool:
        if not _is_installed():
            return False
        from .sanitizer import ValidationLayer

        self._sanitizer = self._sanitizer or ValidationLayer()
        return True

    def list_devices(self) -> list[Device]:
        if not _is_installed():
            return []
        from .context import list_devices

        return (self._sanitizer.devices if self._sanitizer else list_devices()) or _absent_drivers()

    def open(self, device: Device) -> None:
        from .context import context_of

        if isinstance(device.handle, Exception):
            raise device.handle
        self.context = context_of(device.handle)
        if self._sanitizer:
            self._sanitizer.prove(self.context)

    def build(self, source: Source, name: str, options: Sequence[str]) -> Program:
        from .compiler import built
        from .program import VulkanProgram

        return VulkanProgram(self.context, name, built(source, name, options), source.is_mutated, self._sanitizer)


def _is_installed() -> bool:
    """Whether the extra is, and Vulkan's loader."""
    try:
        import vulkan  # noqa: F401
    except (ImportError, OSError):
        return False
    return find_spec("slangpy") is not None


def _absent_drivers() -> list[Device]:
    """A broken device for the drivers that a variable names. The loader passes over one that does not load."""
    return [
        Device(names, handle=OSError(f"{variable} names it, and it offers no device"))
        for variable in ("VK_DRIVER_FILES", "VK_ICD_FILENAMES")
        if (names := os.environ.get(variable))
    ]


backend = VulkanBackend()


class Kernel(kernel.Kernel):
    """A compute shader for Vulkan, in GLSL or as a SPIR-V file.

    Its arguments are its buffers and images in the order of their bindings, and then the members of its push
    constants. `constants={name or id: value}`, here or in a call, sets specialisation constants.
    """

    backend = backend
