"""NumPy shapes, outermost axis first, for operators on single elements and on rows."""

import itertools

from kerncheck.framework import make

# On and beside the widths of vectors and work groups, and beyond the largest group.
_LENGTHS = [1, 2, *(2**power + step for power in range(2, 11) for step in (-1, 0, 1)), 2049, 4100]
_BATCHES = [(67, 5), (1027, 3), (2, 3, 33), (2, 3, 5, 7)]

element_shapes = make("Shape", [*((length,) for length in _LENGTHS), *_BATCHES])
row_shapes = make("Shape", [(1,), (1, 70), *zip(itertools.cycle([3, 5, 6]), _LENGTHS, strict=False), *_BATCHES])

# Past 65,535, where 16-bit indices and the second dimension of a CUDA grid end. The last of each is empty.
large_element_shapes = make("Shape", [(2**20 + 3,), (66_000, 3), (3, 5, 7, 1031), (0,), (3, 0)])
large_row_shapes = make("Shape", [(3, 70_001), (66_000, 3), (129, 8192), (0, 5)])
