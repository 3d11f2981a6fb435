"""What the bundled OpenCL operators share. Only types and policies are compiled in; every shape is an argument."""

import functools
from typing import Any, NamedTuple

from kerncheck.core import DataLayout, DataType

from ..device.tensor import Tensor
from ..opencl.backend import Kernel, backend
from .operator import view_of

STRIP = 8  # outputs of one work item

ELEMENT_DEFINES: dict[DataType, dict[str, object]] = {
    DataType.F32: {"T": "float"},
    DataType.F16: {"T": "half", "HALF": 1},
    DataType.U8: {"T": "uchar", "INTEGER": 1},
    DataType.S16: {"T": "short", "INTEGER": 1},
    DataType.QASYMM8: {"T": "uchar", "QUANTIZE": "convert_uchar_sat"},
    DataType.QASYMM8_SIGNED: {"T": "char", "QUANTIZE": "convert_char_sat"},
}


class Work(NamedTuple):
    """How many work items a launch needs along each axis, and the size of their groups."""

    items: tuple[int, int, int]
    group: tuple[int, int, int] = (32, 4, 1)  # one for each kernel, since PoCL compiles again for every new size


def launch(name: str, work: Work, *arguments: Any, **defines: object) -> None:
    """Run the bundled kernel `name`, in whole groups. Each tensor among the arguments is followed by its View."""
    backend.require_device()
    passed = []
    for argument in arguments:
        passed += [argument, view_of(argument)[()]] if isinstance(argument, Tensor) else [argument]
    global_size = tuple(blocks(extent, group) * group for extent, group in zip(*work, strict=True))
    kernel = _kernel(name, backend.context.rounds_division_on_request)
    kernel(*passed, global_size=global_size, local_size=work.group, defines=defines)


@functools.cache
def _kernel(name: str, rounds_division: bool) -> Kernel:
    options = ["-cl-fp32-correctly-rounded-divide-sqrt"] if rounds_division else []
    return Kernel(f"{name}/{name}.cl", name, options=options)


def strips(tensor: Tensor, strip: int) -> Work:
    """A work item for each strip. `strip_of` in strip.h is the inverse."""
    width, height, channels, batches = tensor.extents
    if tensor.info.data_layout is DataLayout.NHWC:
        return Work((channels, width, blocks(height, strip) * batches))
    return Work((width, blocks(height, strip), channels * batches))


def blocks(extent: int, block: int) -> int:
    """How many blocks cover the extent."""
    return -(-extent // block)
