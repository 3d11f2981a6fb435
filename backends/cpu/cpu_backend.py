"""The native backend."""

from collections.abc import Sequence

from kerncheck.framework.backend import Device

from ..device import kernel
from ..device.kernel_backend import KernelBackend
from ..device.launch import Program
from ..device.source import Source
from ..device.starter import starter_files
from .compiler import Compiler
from .functions import Function
from .library import VARIABLES, load_function

_FLUSHING_OPTIONS = {"-Ofast", "-ffast-math", "-funsafe-math-optimizations"}
_STARTER = """void $function(const float *x, float *y, float factor, int size)
{
    for (int i = 0; i < size; i++)
        y[i] = factor * x[i] + 1;
}
"""


class CPUBackend(KernelBackend):
    """C functions, built by the system's compiler and run in this process."""

    name = "cpu"
    advice = "Install a C compiler (Debian: apt install gcc), or name one in the variable CC."
    probe_source = "void probe(int *number) { *number += 1; }"
    build_variables = VARIABLES

    def starter(self, name: str) -> dict[str, str]:
        return starter_files(self.name, name, ".c", _STARTER, has_grid=False)

    def list_devices(self) -> list[Device]:
        compiler = Compiler.find()
        return [Device(compiler.description, handle=compiler)] if compiler else []

    def open(self, device: Device) -> None:
        self._compiler: Compiler = device.handle

    def build(self, source: Source, name: str, options: Sequence[str]) -> Program:
        function, code = load_function(self._compiler, source, name, options)
        program = Function(function, name, code)
        program.flushes_subnormals = bool(_FLUSHING_OPTIONS.intersection(" ".join(options).split()))
        return program


backend = CPUBackend()


class Kernel(kernel.Kernel):
    """A C function."""

    backend = backend
