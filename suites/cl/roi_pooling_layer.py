"""CL/RoiPooling. A maximum picks one of its inputs, so every result is exact."""

import numpy as np

from kerncheck.backends.opencl import CLROIPoolingLayer
from kerncheck.core import DataLayout, DataType, QuantizationInfo, ROIPoolingLayerInfo, TensorInfo, TensorShape
from kerncheck.datasets import data_layouts, small_rois, tensor_paddings
from kerncheck.fixtures import ROIPoolingLayerFixture
from kerncheck.framework import (
    DatasetMode,
    Fixture,
    combine,
    expect_equal,
    expect_raises,
    make,
    table,
    test_case,
    test_suite,
    validate,
)

from ..shared.common import NOT_GIVEN, TOO_LARGE, far_below_zero, hard_values, tensor, validate_known_answer

fixture = ROIPoolingLayerFixture(CLROIPoolingLayer)

image, four_rois, pooled = tensor(250, 128, 3), tensor(5, 4, of=DataType.U16), tensor(7, 7, 3, 4)
bins = ROIPoolingLayerInfo(7, 7, 1 / 8)
rules = table(
    ["InputInfo", "RoisInfo", "OutputInfo", "PoolInfo", "Rule"],
    [
        (image, four_rois, pooled, bins, None),
        (image.replace(data_type=DataType.QASYMM8), four_rois, pooled.replace(data_type=DataType.QASYMM8), bins, None),
        (image, tensor(5, 4, of=DataType.F16), pooled, bins, "rois_type"),
        (image, four_rois, pooled.replace(data_type=DataType.F16), bins, "output_type"),
        (tensor(250, 128, 2), four_rois, pooled, bins, "output_shape"),
        (image, tensor(5, 10, of=DataType.U16), pooled, bins, "output_shape"),
        (image, tensor(4, 4, of=DataType.U16), pooled, bins, "rois_fields"),
        (image, four_rois, tensor(5, 5, 3, 4), bins, "output_shape"),
        (image, four_rois, NOT_GIVEN, bins, None),
        (image, four_rois, pooled.replace(data_layout=DataLayout.NHWC), bins, "output_layout"),
        (image, tensor(5, 4, 2, of=DataType.U16), pooled, bins, "rois_rank"),
        (image.replace(data_type=DataType.S16), four_rois, NOT_GIVEN, bins, "input_type"),
        (NOT_GIVEN, four_rois, NOT_GIVEN, bins, "input_empty"),
        (tensor(*TOO_LARGE), four_rois, NOT_GIVEN, bins, "too_large"),
        (image, four_rois, NOT_GIVEN, bins.replace(pooled_height=0), "pooled_size"),
        (image, four_rois, NOT_GIVEN, bins.replace(spatial_scale=0), "spatial_scale"),
    ],
)

KIND_COLUMNS = ["DataType", "InputQuantizationInfo", "OutputQuantizationInfo"]
quantizations = QuantizationInfo(1 / 255, 127), QuantizationInfo(2 / 255, 120)
floats = table(KIND_COLUMNS, [(kind, QuantizationInfo(), QuantizationInfo()) for kind in (DataType.F32, DataType.F16)])
quantized = table(KIND_COLUMNS, [(DataType.QASYMM8, *quantizations)])

odd_rois = table(
    ["In", "Info", "ROIS"],
    [
        # Edges that depend on how i / bins is rounded.
        (TensorShape(60, 60, 2), ROIPoolingLayerInfo(22, 7, 1), [(0, 1, 2, 23, 59)]),
        (TensorShape(60, 60, 2), ROIPoolingLayerInfo(7, 22, 1), [(0, 2, 1, 59, 23)]),
        # Reversed corners, a point, and a box narrower than its bins.
        (TensorShape(12, 9, 3, 2), ROIPoolingLayerInfo(3, 2, 1), [(1, 8, 6, 2, 1), (0, 4, 5, 4, 5), (1, 2, 1, 4, 8)]),
        # Partly and wholly outside.
        (
            TensorShape(12, 9, 35),
            ROIPoolingLayerInfo(4, 3, 1),
            [(0, 7, 5, 20, 15), (0, 12, 0, 65535, 9), (0, 0, 30, 9, 40)],
        ),
        # Corners and extents that scale to halves.
        (TensorShape(12, 9, 2), ROIPoolingLayerInfo(2, 3, 0.5), [(0, 1, 5, 10, 14), (0, 9, 1, 14, 14)]),
    ],
)
known_answers = table(
    ["In", "Values", "Info", "ROIS", "Expected"],
    [
        # Empty bins are a real 0, which is the output's offset.
        (TensorShape(2), [200, 227], ROIPoolingLayerInfo(3, 1, 1), [(0, 1, 0, 2, 1)], [120, 120, 170]),
        # Reversed corners give an extent of 1.
        (TensorShape(3), [255, 147, 255], ROIPoolingLayerInfo(1, 1, 1), [(0, 1, 0, 0, 0)], [130]),
    ],
)


def matches_reference(fixture: Fixture) -> None:
    validate(fixture.target, fixture.reference)


with test_suite("CL"), test_suite("RoiPooling"):

    @test_case("Validate", DatasetMode.ALL, rules)
    def _(
        input_info: TensorInfo,
        rois_info: TensorInfo,
        output_info: TensorInfo,
        pool_info: ROIPoolingLayerInfo,
        rule: str | None,
    ) -> None:
        expect_equal(CLROIPoolingLayer.validate(input_info, rois_info, output_info, pool_info).rule, rule)

    nchw = make("DataLayout", DataLayout.NCHW)

    with test_suite("Float"):
        rows = combine(small_rois, make("DataType", DataType.F32), nchw)
        test_case("Small", DatasetMode.ALL, rows, fixture=fixture)(matches_reference)

    with test_suite("QASYMM8"):
        rows = combine(small_rois, make("DataType", DataType.QASYMM8), nchw, table(KIND_COLUMNS[1:], [quantizations]))
        test_case("Small", DatasetMode.ALL, rows, fixture=fixture)(matches_reference)

    with test_suite("Edges"):
        rows = combine(odd_rois, floats + quantized, data_layouts, tensor_paddings)
        test_case("Boxes", DatasetMode.ALL, rows, fixture=fixture)(matches_reference)

        rows = combine(odd_rois, floats, make("Values", [far_below_zero, hard_values]))
        test_case("Values", DatasetMode.ALL, rows, fixture=fixture)(matches_reference)

        test_case("KnownAnswers", DatasetMode.ALL, known_answers * quantized, fixture=fixture)(validate_known_answer)

        @test_case("BatchOutOfRange", DatasetMode.ALL)
        def _() -> None:
            infos = tensor(4, 4, 1, 2), tensor(5, of=DataType.U16), NOT_GIVEN
            source, rois, output = map(CLROIPoolingLayer.backend.tensor, infos)
            operator = CLROIPoolingLayer()
            operator.configure(source, rois, output, bins)
            source.allocate(np.zeros((2, 1, 4, 4), np.float32))
            rois.allocate(np.array([2, 0, 0, 3, 3], np.uint16))
            output.allocate()
            with expect_raises(ValueError, match="batch index 2"):
                operator.run()
