import numpy as np
from plain_c_backend import Kernel

from kerncheck.backends import output
from kerncheck.fixtures import uniform
from kerncheck.framework import test_case, validate

twice = Kernel("twice.c", "twice")


@test_case("Twice")
def _(rng):
    x, y = uniform(rng, 5, np.float32), output(5, np.float32)
    twice(x, y, 5)
    validate(y, 2 * x)
