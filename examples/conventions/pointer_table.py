import numpy as np

from kerncheck.backends.cpu import Kernel, output
from kerncheck.fixtures import uniform
from kerncheck.framework import expect_equal, make, test_case, tracked, validate

add_rows = Kernel("pointer_table.cpp", "ops::add_rows<float>")


@test_case("AddRows", dataset=make("Count", [1, 9]))
def _(count, rng):
    x, y = uniform(rng, (count, 5), np.float32), output(5, np.float32)
    expect_equal(add_rows(rows=list(x), count=count, width=5, y=y), count)
    validate(y, tracked(x).sum(0))
