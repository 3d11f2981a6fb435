"""How the bundled OpenCL and C kernels learn where a tensor's elements lie: their struct `View`."""

import numpy as np

from kerncheck.core import DataLayout
from kerncheck.framework.checks.elements import Array

from ..device.tensor import Tensor

_VIEW = np.dtype(
    [("shape", "i4", 4), ("stride", "i4", 4), ("first", "i4"), ("channels_last", "i4"), ("scale", "f4"), ("zero", "i4")]
)


def view_of(tensor: Tensor) -> Array:
    """Codes with no quantisation stand for themselves."""
    info = tensor.info
    layout = tensor.extents, tensor.strides, tensor.offset, info.data_layout is DataLayout.NHWC
    return np.array((*layout, info.quantization.scale or 1, info.quantization.offset), _VIEW)
