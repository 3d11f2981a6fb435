"""Shapes, axes and masks that the operators on rows share. An `Axis` of -1 is the last."""

from kerncheck.fixtures.data_kinds import Mask
from kerncheck.framework import make, table

# Short rows keep the bound of a sum tight, and long ones take a kernel through its loops. Aligned ones have paths of
# their own, and are all that some kernels take.
hard_data_shapes = make("Shape", [(7, 6), (10, 67), (8, 256), (6, 1030)])

last_axis = make("Axis", -1)
inner_axes = table(
    ["Shape", "Axis"],
    [((5, 3), 0), ((67, 33), 0), ((1030, 2), 0), ((3, 1, 5), 1), ((2, 131, 7), 1), ((9, 3, 65), 0), ((2, 3, 5, 7), 2)],
)

unmasked = make("Mask", Mask.KEEP_ALL)
masks = make("Mask", Mask).filter(lambda mask: mask is not Mask.KEEP_ALL)
