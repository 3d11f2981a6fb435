"""The memory that a launch takes, beside the size of its arrays. Each row is a process of its own."""

import importlib
import resource
import subprocess
import sys

import numpy as np
from measure import row

from kerncheck.backends import output, padded
from kerncheck.core import DataType, TensorInfo, TensorShape
from kerncheck.framework import validate

COPIES = {
    "cpu": "void k(const float *x, float *y, int begin, int end) { for (int i = begin; i < end; i++) y[i] = x[i]; }",
    "opencl": "kernel void k(global const float *x, global float *y) { int i = get_global_id(0); y[i] = x[i]; }",
    "gles": """#version 310 es
        layout(local_size_x = 1000) in;
        layout(std430, binding = 0) readonly buffer X { float x[]; };
        layout(std430, binding = 1) buffer Y { float y[]; };
        void main() { y[gl_GlobalInvocationID.x] = x[gl_GlobalInvocationID.x]; }
    """,
}
MEGABYTES = {"cpu": 200, "opencl": 200, "gles": 100}  # Mesa's storage blocks end at 128 MiB
KINDS = ("arrays", "padded", "tensors")


def peak_after_copying(size, name, kind):
    package = importlib.import_module(f"kerncheck.backends.{name}")
    x = np.ones(size, np.float32)
    if kind == "tensors":
        source, target = map(package.backend.tensor, [TensorInfo(TensorShape(size), DataType.F32)] * 2)
        source.allocate(x)
        target.allocate()
    else:
        source, target = x, output(size, x.dtype)
    if kind == "padded":
        source, target = padded(source, 1), padded(target, 1)
    package.Kernel.from_source(COPIES[name], "k")(source, target, global_size=size)
    validate(target, x)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


if len(sys.argv) > 1:
    name, kind = sys.argv[1:]
    at_rest = peak_after_copying(1000, name, kind)
    own_bytes = 2 * MEGABYTES[name] * 10**6
    print(f"{(peak_after_copying(own_bytes // 8, name, kind) - at_rest) / own_bytes:.2f}")
else:
    for name, megabytes in MEGABYTES.items():
        ratios = [subprocess.check_output([sys.executable, __file__, name, kind], text=True).strip() for kind in KINDS]
        row(f"`{name}`", f"{megabytes} MB", *ratios)
