import numpy as np

from kerncheck.framework import DatasetMode, expect_equal, expect_raises, make, table, test_case, test_suite

sizes = make("Size", [4, 6]) * make("Parts", [2, 3])

with test_suite("Split"):

    @test_case("Even", DatasetMode.ALL, sizes.filter(lambda size, parts: size % parts == 0))
    def _(size, parts, rng):
        pieces = np.split(rng.random(size), parts)
        expect_equal(len(pieces), parts)
        expect_equal(pieces[0].size, size // parts)

    @test_case("Uneven", DatasetMode.NIGHTLY, table(["Size", "Parts"], [(4, 3), (7, 2)]))
    def _(size, parts):
        with expect_raises(ValueError, match="equal division"):
            np.split(np.zeros(size), parts)
