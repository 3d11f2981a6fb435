import ctypes

import numpy as np

from kerncheck.backends import guarded, output
from kerncheck.datasets import vector_sizes
from kerncheck.fixtures import uniform
from kerncheck.framework import test_case, validate


@test_case("Memmove", dataset=vector_sizes)
def _(size, rng):
    x, y = uniform(rng, size, np.float32), output(size, np.float32)
    with guarded(x=x, y=y) as (source, destination):
        ctypes.memmove(destination.address, source.address, x.nbytes)
    validate(y, x)
