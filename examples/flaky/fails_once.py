import itertools

from kerncheck.framework import expect, test_case

tries = itertools.count(1)


@test_case("FailsOnce")
def _():
    """Fails on its first try only. It stands in for a kernel with a rare race."""
    expect(next(tries) > 1)
