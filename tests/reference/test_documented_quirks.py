"""What docs/operators.md says of the references."""

import numpy as np
import pytest

from kerncheck import reference
from kerncheck.core import BorderMode, InterpolationPolicy, ROIPoolingLayerInfo, ScaleKernelInfo, Size2D


@pytest.mark.parametrize(("shape", "groups"), [((10, 6), 1), ((20,), 1), ((2, 20, 6), 3), ((20, 6), 0)])
def test_col2im_refuses_a_shape_that_only_happens_to_fit(shape, groups):
    with pytest.raises(ValueError, match="col2im needs"):
        reference.col2im(np.zeros(shape), Size2D(5, 4), groups)


def test_bilinear_scaling_truncates_integers():
    info = ScaleKernelInfo(InterpolationPolicy.BILINEAR, BorderMode.REPLICATE)
    assert set(reference.scale(np.full((1, 1, 2, 2), 255, np.uint8), Size2D(7, 7), info).flat) == {254, 255}


def test_a_roi_leaves_out_its_far_corner():
    image = np.arange(9, dtype=np.float32).reshape(1, 1, 3, 3)
    assert reference.roi_pooling_layer(image, np.uint16([[0, 0, 0, 2, 2]]), ROIPoolingLayerInfo(1, 1, 1)).item() == 4
