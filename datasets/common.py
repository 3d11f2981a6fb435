"""Tables for any operator."""

from kerncheck.core import DataLayout, PaddingSize, TensorShape
from kerncheck.framework import make

small_shapes = make(
    "Shape",
    [
        TensorShape(11, 11),
        TensorShape(27, 13, 7),
        TensorShape(31, 27, 17, 2),
        TensorShape(27, 13, 2, 4),
        TensorShape(11, 11, 3, 5),
    ],
)
large_shapes = make("Shape", TensorShape(582, 131, 1, 4))
data_layouts = make("DataLayout", DataLayout)

# No two sides are equal, so a kernel that confuses them is caught.
tensor_paddings = make("Padding", [PaddingSize(), PaddingSize(1, 2, 3, 4)])
