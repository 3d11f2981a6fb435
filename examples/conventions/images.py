import numpy as np

from kerncheck.backends.opencl import Kernel, image, output, sampler
from kerncheck.fixtures import uniform
from kerncheck.framework import make, test_case, tracked, validate

shift_left = Kernel("images.cl", "shift_left")


@test_case("ShiftLeft", dataset=make("Width", [1, 7]) * make("Type", [np.float32, np.float16]))
def _(width, type, rng):
    x, y = uniform(rng, (3, width, 4), type), output((3, width, 4), type)
    shift_left(image(x), sampler("clamp_to_edge"), image(y), global_size=(width, 3))
    validate(y, np.pad(tracked(x), [(0, 0), (0, 1), (0, 0)], "edge")[:, 1:])
