from unittest import mock

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kerncheck.core import BorderMode, InterpolationPolicy, ScaleKernelInfo, Size2D
from kerncheck.reference import scale

EXTENTS = st.integers(1, 20)


@given(st.tuples(EXTENTS, EXTENTS), st.builds(Size2D, EXTENTS, EXTENTS), st.sampled_from(BorderMode), EXTENTS)
def test_bilinear_scaling_does_not_depend_on_its_strips(shape, size, border_mode, strip_elements):
    image = np.random.default_rng(0).random((2, *shape), np.float32)
    info = ScaleKernelInfo(InterpolationPolicy.BILINEAR, border_mode, 7)
    with mock.patch.dict(scale.__globals__, _STRIP_ELEMENTS=strip_elements):
        in_strips = scale(image, size, info)
    assert np.array_equal(in_strips, scale(image, size, info))
