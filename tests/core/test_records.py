import dataclasses

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kerncheck.core import (
    DataLayout,
    DataType,
    PaddingSize,
    PadStrideInfo,
    PriorBoxLayerInfo,
    QuantizationInfo,
    Status,
    TensorInfo,
    TensorShape,
    ValidRegion,
)

shapes = st.lists(st.integers(1, 5), min_size=1, max_size=6).map(lambda extents: TensorShape(*extents))


def test_trailing_ones_are_dropped_and_inner_ones_stay():
    assert (str(TensorShape(5, 1)), str(TensorShape(1, 1)), str(TensorShape(128, 64, 1, 3))) == ("5", "1", "128,64,1,3")
    assert TensorShape(5)[3] == 1


def test_a_zero_empties_the_shape():
    assert TensorShape(3, 0, 2) == TensorShape()
    assert TensorShape().total_size == TensorShape()[0] == 0


@pytest.mark.parametrize("extents", [(1.5,), (-1,), (1,) * 7, ((2, 3),)])
def test_impossible_shapes_are_refused(extents):
    with pytest.raises((TypeError, ValueError), match="TensorShape takes"):
        TensorShape(*extents)


def test_orders():
    assert TensorShape(2, 3, 4).to_array_shape() == (1, 4, 3, 2)
    assert TensorShape(2, 3, 4, 5).to_layout(DataLayout.NHWC) == TensorShape(4, 2, 3, 5)
    assert ValidRegion((1, 2), TensorShape(3, 4)).to_array_slices(2) == (slice(2, 6), slice(1, 4))


@given(shapes, st.sampled_from(DataLayout))
def test_conversions_are_inverses(shape, layout):
    assert TensorShape.from_array_shape(shape.to_array_shape()) == shape
    assert shape.to_layout(layout).from_layout(layout) == shape


def test_records_are_frozen_and_replace_copies():
    info = TensorInfo(TensorShape(2))
    with pytest.raises(dataclasses.FrozenInstanceError):
        info.is_resizable = False
    assert (info.replace(is_resizable=False).is_resizable, info.is_resizable) == (False, True)
    assert hash(PriorBoxLayerInfo([1], [1], 0)) == hash(PriorBoxLayerInfo((1,), (1,), 0))


def test_acl_s_argument_order_is_explained():
    with pytest.raises(TypeError, match=r"write TensorInfo\(TensorShape"):
        TensorInfo(TensorShape(2), 1, DataType.F32)


def test_status():
    assert Status()
    assert not Status("rule", "why")


@pytest.mark.parametrize(
    ("record", "text"),
    [
        (PadStrideInfo(2, 2, 1, 0), "2,2;1,1,0,0"),
        (PaddingSize(1, 2, 3, 4), "1,2,3,4"),
        (QuantizationInfo(1 / 255, 127), "Scale:0.00392157~Offset:127"),
        (TensorInfo(TensorShape(250, 128, 3)), "Shape=250,128,3,DataLayout=NCHW,DataType=F32"),
        (
            TensorInfo(TensorShape(2), DataType.QASYMM8),
            "Shape=2,DataLayout=NCHW,DataType=QASYMM8, "
            "QuantizationInfo={scales.size=0, scale(s)=[], offsets.size=0, offset(s)=[]}",
        ),
        (
            PriorBoxLayerInfo([0], [0], 0, True, True, [0], [0], (8, 8)),
            "{Clip:1Flip:1StepX:0StepY:0MinSizes:1MaxSizes:1ImgSizeX:8ImgSizeY:8Offset:0Variances:1}",
        ),
    ],
)
def test_records_print_as_in_acl(record, text):
    assert str(record) == text
