"""A kernel that evaluates a tracked formula in its precision does not fail, whatever liberties it may take."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from .random_formulas import IDIOMS, INNER, KINDS, LEAVES, PRECISIONS, STEPS, check


def steps(inner):
    def step(name, *operands):
        return st.tuples(st.just(name), *(inner if item is INNER else st.sampled_from(item) for item in operands))

    return st.one_of(step(*each) for each in STEPS)


formulas = st.recursive(st.sampled_from(LEAVES), steps, max_leaves=8)
formulas |= st.tuples(st.sampled_from(IDIOMS), formulas)


@pytest.mark.parametrize("dtype", PRECISIONS)
@settings(max_examples=300)
@given(formulas, st.tuples(*[st.sampled_from(KINDS)] * 3), st.sampled_from([1, 2, 5, 16]), st.integers(0, 2**32))
def test_no_formula_leaves_its_bound(dtype, formula, kinds, size, seed):
    assert check(formula, kinds, size, np.random.default_rng(seed), dtype)
