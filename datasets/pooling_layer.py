"""Tables for pooling."""

from kerncheck.core import PadStrideInfo, PoolingType, TensorShape
from kerncheck.framework import combine, make

small_pooling_shapes = make(
    "Shape",
    [
        TensorShape(9, 9),
        TensorShape(27, 13, 2),
        TensorShape(128, 64, 1, 3),
        TensorShape(9, 9, 3, 4),
        TensorShape(27, 13, 2, 4),
        TensorShape(9, 9, 3, 5),
    ],
)
large_pooling_shapes = make(
    "Shape",
    [TensorShape(1920, 1080), TensorShape(640, 480, 2, 3), TensorShape(4160, 3120), TensorShape(800, 600, 1, 4)],
)
pooling_types = make("PoolType", PoolingType)
pooling_windows = combine(
    make("PoolingSize", [2, 3, 4, 7, 9]),
    make("PadStride", [PadStrideInfo(1, 1), PadStrideInfo(2, 1), PadStrideInfo(1, 2, 1, 1), PadStrideInfo(2, 2, 1, 0)]),
)
