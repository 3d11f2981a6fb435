import ctypes
import re
import shutil
import subprocess

import numpy as np

from kerncheck import backends
from kerncheck.backends import KernelBackend, Parameter, Program, View, staged
from kerncheck.framework import BuildError, Device

ELEMENTS = {"int": "int32", "float": "float32"}


class Function(Program):
    has_grid = False

    def __init__(self, function, declarations):
        self._function = function
        self.parameters = [
            Parameter(name, type_name + star, "buffer" if star else "value", ELEMENTS[type_name], read_only=bool(const))
            for const, type_name, star, name in re.findall(r"(const )?(int|float) (\*?)(\w+)", declarations)
        ]

    def run(self, launch):
        self._function(*map(to_c, launch.arguments))


def to_c(argument):
    if isinstance(argument, View):
        return ctypes.c_void_p(argument.address)
    return np.ctypeslib.as_ctypes_type(argument.dtype)(argument.item())


class PlainC(KernelBackend):
    name = "plain_c"
    advice = "Install a C compiler."
    probe_source = "void probe(int *number) { *number += 1; }"

    def list_devices(self):
        return [Device("cc -O0")] if shutil.which("cc") else []

    def open(self, device):
        pass

    def build(self, source, name, options):
        with staged(source) as (text, folder):
            command = ["cc", "-shared", "-fPIC", *options, "-x", "c", "-", "-o", folder / "kernel.so"]
            done = subprocess.run(command, input=text, capture_output=True, text=True)
            if done.returncode:
                raise BuildError(done.stderr)
            if not (head := re.search(rf"void {name}\((.*?)\)", text)):
                raise BuildError("The source has no function of that name.")
            return Function(ctypes.CDLL(folder / "kernel.so")[name], head[1])


backend = PlainC()


class Kernel(backends.Kernel):
    backend = backend
