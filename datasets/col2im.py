"""Tables for Col2Im."""

from kerncheck.core import TensorShape
from kerncheck.framework import table

# Planes that are not square, with groups and batches together, and sizes on both sides of a work group's.
col2im_matrices = table(
    ["InputShape", "ConvolvedWidth", "ConvolvedHeight", "Groups"],
    [
        (TensorShape(1, 1), 1, 1, 1),
        (TensorShape(10, 12, 1, 2), 3, 4, 1),
        (TensorShape(5, 12, 3, 2), 3, 4, 3),
        (TensorShape(5, 12, 3, 2), 4, 3, 1),
        (TensorShape(64, 64, 2), 64, 1, 1),
        (TensorShape(67, 165, 2, 2), 33, 5, 2),
        (TensorShape(130, 136, 2), 8, 17, 1),
        (TensorShape(132, 264, 2), 12, 22, 2),
    ],
)
