"""CL/Col2Im. It only moves elements, so every result is exact."""

from kerncheck.backends.opencl import CLCol2Im
from kerncheck.core import DataLayout, DataType, QuantizationInfo, Size2D, TensorInfo, TensorShape
from kerncheck.datasets import col2im_matrices, tensor_paddings
from kerncheck.fixtures import Col2ImFixture
from kerncheck.framework import (
    DatasetMode,
    Fixture,
    combine,
    expect_equal,
    make,
    table,
    test_case,
    test_suite,
    validate,
)

from ..shared.common import NOT_GIVEN, TOO_LARGE, hard_values, tensor, validate_known_answer

fixture = Col2ImFixture(CLCol2Im)
size = Size2D(3, 4)
matrix, planes = tensor(10, 12, 1, 2), tensor(3, 4, 10, 1, 2)
codes = tensor(10, 12, of=DataType.QASYMM8).replace(quantization=QuantizationInfo(0.5, 3))
code_planes = codes.replace(shape=TensorShape(3, 4, 10))

rules = table(
    ["InputInfo", "OutputInfo", "ConvolvedSize", "Groups", "Rule"],
    [
        (matrix, planes, size, 1, None),
        (matrix, NOT_GIVEN, size, 1, None),
        (tensor(10, 12, 3, 2), tensor(3, 4, 30, 2), size, 3, None),
        (codes, code_planes, size, 1, None),
        (tensor(10, 12, of=DataType.SIZET), NOT_GIVEN, size, 1, "input_type"),
        (NOT_GIVEN, NOT_GIVEN, Size2D(1, 0), 1, "input_empty"),
        (tensor(10, 12, layout=DataLayout.NHWC), NOT_GIVEN, size, 1, "input_layout"),
        (tensor(10, 12, 1, 1, 1, 2), NOT_GIVEN, size, 1, "input_rank"),
        (tensor(*TOO_LARGE), NOT_GIVEN, Size2D(2**15, 1), 1, "too_large"),
        (matrix, NOT_GIVEN, Size2D(4, 4), 1, "convolved_size"),
        (matrix, NOT_GIVEN, size, 0, "groups"),
        (tensor(10, 12, 3), NOT_GIVEN, size, 2, "groups"),
        (matrix, planes.replace(data_type=DataType.F16), size, 1, "output_type"),
        (matrix, planes.replace(data_layout=DataLayout.NHWC), size, 1, "output_layout"),
        (matrix, tensor(4, 3, 10, 1, 2), size, 1, "output_shape"),
        (codes, code_planes.replace(quantization=QuantizationInfo(0.5, 4)), size, 1, "output_quantization"),
    ],
)


def matches_reference(fixture: Fixture) -> None:
    validate(fixture.target, fixture.reference)


with test_suite("CL"), test_suite("Col2Im"):

    @test_case("Negative", DatasetMode.ALL)
    def _() -> None:
        expect_equal(CLCol2Im.validate(matrix.replace(data_type=DataType.SIZET), planes, size).rule, "input_type")
        expect_equal(CLCol2Im.validate(matrix, planes.replace(data_layout=DataLayout.NHWC), size).rule, "output_layout")
        expect_equal(CLCol2Im.validate(matrix, tensor(3, 4, 10, 2, 2), size).rule, "output_shape")

    @test_case("Validate", DatasetMode.ALL, rules)
    def _(
        input_info: TensorInfo, output_info: TensorInfo, convolved_size: Size2D, groups: int, rule: str | None
    ) -> None:
        expect_equal(CLCol2Im.validate(input_info, output_info, convolved_size, groups).rule, rule)

    for name, data_type, channels, group_counts in [
        ("FP32", DataType.F32, [8, 17, 7], [1, 3]),
        ("F16", DataType.F16, [17], [3]),
        ("QASYMM8", DataType.QASYMM8, [17], [3]),
    ]:
        rows = combine(
            make("InputShape", [TensorShape(count, 16, 3) for count in channels]),
            make("ConvolvedWidth", 4),
            make("ConvolvedHeight", 4),
            make("Groups", group_counts),
            make("DataType", data_type),
        )
        test_case(name, DatasetMode.ALL, rows, fixture=fixture)(matches_reference)

    with test_suite("Edges"):
        data_types = make("DataType", [DataType.F32, DataType.F16, DataType.QASYMM8, DataType.QASYMM8_SIGNED])
        rows = combine(col2im_matrices, data_types, tensor_paddings, make("Values", hard_values))
        test_case("Matrices", DatasetMode.ALL, rows, fixture=fixture)(matches_reference)

        rows = table(
            ["InputShape", "Values", "ConvolvedWidth", "ConvolvedHeight", "Groups", "Expected"],
            [
                (TensorShape(1, 6), list(range(6)), 3, 2, 1, [[0, 1, 2], [3, 4, 5]]),
                (TensorShape(2, 2, 2), list(range(8)), 2, 1, 2, [[[0, 2]], [[1, 3]], [[4, 6]], [[5, 7]]]),
            ],
        )
        test_case("KnownAnswers", DatasetMode.ALL, rows * data_types, fixture=fixture)(validate_known_answer)
