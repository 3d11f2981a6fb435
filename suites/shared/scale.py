"""The scale cases. Nearest and bilinear results are exact: their float32 steps are defined one by one."""

from kerncheck.backends.operators.scale import Scale
from kerncheck.core import (
    BorderMode,
    DataLayout,
    DataType,
    InterpolationPolicy,
    PaddingSize,
    QuantizationInfo,
    SamplingPolicy,
    ScaleKernelInfo,
    Size2D,
    TensorInfo,
    TensorShape,
)
from kerncheck.datasets import (
    border_modes,
    data_layouts,
    large_shapes,
    sampling_policies,
    small_shapes,
    tensor_paddings,
)
from kerncheck.fixtures import ScaleFixture
from kerncheck.framework import (
    AbsoluteTolerance,
    Dataset,
    DatasetMode,
    Tolerance,
    UlpTolerance,
    combine,
    expect_equal,
    make,
    table,
    test_case,
    test_suite,
    validate,
)

from .common import NOT_GIVEN, TOO_LARGE, hard_values, tensor, validate_known_answer

NEAREST, BILINEAR, AREA = InterpolationPolicy
TOP_LEFT, CENTER = SamplingPolicy

# The area reference sums in float64, and kernels in float32.
_AREA_TOLERANCES: dict[DataType, Tolerance] = {
    # A few roundings of 6e-8, on inputs in [-1, 1].
    DataType.F32: AbsoluteTolerance(4e-7),
    # The two sums can fall on either side of a half's rounding point; near 0, a half's step is below their error.
    DataType.F16: UlpTolerance(1) | AbsoluteTolerance(4e-7),
    # Plain 8-bit sums are exact in float32. These are not, so a mean next to a tie can round the other way.
    DataType.S16: AbsoluteTolerance(1),
    DataType.QASYMM8: AbsoluteTolerance(1),
    DataType.QASYMM8_SIGNED: AbsoluteTolerance(1),
}

point_policies = make("InterpolationPolicy", [NEAREST, BILINEAR])
_unquantized = QuantizationInfo(), QuantizationInfo()
all_types = table(
    ["DataType", "QuantizationInfo", "OutputQuantizationInfo"],
    [
        *((data_type, *_unquantized) for data_type in (DataType.F32, DataType.F16, DataType.U8, DataType.S16)),
        (DataType.QASYMM8, QuantizationInfo(0.3, 100), QuantizationInfo(0.17, 120)),
        (DataType.QASYMM8_SIGNED, QuantizationInfo(0.1, 5), QuantizationInfo(0.07, -20)),
    ],
)
_samplings = table(["SamplingPolicy", "AlignCorners"], [(CENTER, False), (TOP_LEFT, False), (TOP_LEFT, True)])
_sizes = table(
    ["Shape", "OutputSize"],
    [
        (TensorShape(1, 1), Size2D(3, 5)),
        (TensorShape(7, 5, 2), Size2D(1, 1)),
        (TensorShape(9, 6, 3, 2), Size2D(37, 4)),
        (TensorShape(11, 3, 35), Size2D(6, 9)),
    ],
)
# Some output of each lies exactly between two inputs, or would drift if the step were added up.
_ties = table(
    ["Shape", "OutputSize"],
    [
        (TensorShape(20, 20), Size2D(6, 6)),
        (TensorShape(128, 128), Size2D(160, 160)),
        (TensorShape(10, 3), Size2D(1920, 5)),
        (TensorShape(3, 10), Size2D(5, 1920)),
    ],
)
_area_sizes = table(
    ["Shape", "OutputSize"],
    [
        (TensorShape(12, 8, 2), Size2D(6, 2)),
        (TensorShape(47, 13, 3, 2), Size2D(35, 5)),
        (TensorShape(9, 5, 2), Size2D(4, 11)),
        (TensorShape(5, 7), Size2D(1, 1)),
        (TensorShape(21, 3), Size2D(16, 2)),
        (TensorShape(5, 4), Size2D(8, 9)),
    ],
)
_ANSWER_COLUMNS = ["Shape", "Values", "OutputSize", "InterpolationPolicy", "SamplingPolicy", "AlignCorners", "Expected"]
_known_answers = table(
    _ANSWER_COLUMNS,
    [
        # The half-pixel offset.
        (TensorShape(4), [0, 1, 2, 3], Size2D(6, 1), NEAREST, CENTER, False, [0, 1, 1, 2, 3, 3]),
        # An axis of size 1 leaves the other's rule alone: both ends are kept.
        (TensorShape(3), [0, 8, 20], Size2D(5, 1), BILINEAR, TOP_LEFT, True, [0, 4, 8, 14, 20]),
        # Padding at the end of a row is stepped over.
        (TensorShape(2, 2), [1, 2, 3, 4], Size2D(4, 2), NEAREST, TOP_LEFT, False, [[1, 1, 2, 2], [3, 3, 4, 4]]),
        # Integers are truncated.
        (TensorShape(2), [0, 7], Size2D(4, 1), BILINEAR, CENTER, False, [0, 1.75, 5.25, 7]),
    ],
)
_area_answers = table(
    _ANSWER_COLUMNS,
    [
        # The middle pixel is shared, and the border plays no part.
        (TensorShape(3), [3, 9, 30], Size2D(2, 1), AREA, CENTER, False, [5, 23]),
        (TensorShape(7, 3), [100], Size2D(3, 2), AREA, CENTER, False, [[100] * 3] * 2),
    ],
)

NEAREST_INFO = ScaleKernelInfo(NEAREST, BorderMode.REPLICATE)
VALIDATE_COLUMNS = ["InputInfo", "OutputInfo", "Info", "Rule"]
_in, _out = tensor(27, 13, 2), tensor(132, 25, 2)
_bytes = tensor(8, 8, of=DataType.U8)
rules = table(
    VALIDATE_COLUMNS,
    [
        (_in, _out, NEAREST_INFO, None),
        (_in, _out, ScaleKernelInfo(BILINEAR, BorderMode.CONSTANT, 5, TOP_LEFT, align_corners=True), None),
        (tensor(8, 8, of=DataType.S32), tensor(4, 4, of=DataType.S32), NEAREST_INFO, "input_type"),
        (NOT_GIVEN, tensor(4, 4), NEAREST_INFO, "input_empty"),
        (tensor(8, 8, 2), tensor(*TOO_LARGE), NEAREST_INFO, "too_large"),
        (_in, NOT_GIVEN, NEAREST_INFO, "output_empty"),
        (_in, tensor(132, 25, 2, of=DataType.F16), NEAREST_INFO, "output_type"),
        (_in, tensor(132, 25, 2, layout=DataLayout.NHWC), NEAREST_INFO, "output_layout"),
        (_in, tensor(132, 25, 3), NEAREST_INFO, "output_shape"),
        (_in, tensor(2**15 + 1, 25, 2), NEAREST_INFO, "extent"),
        (_in, _out, NEAREST_INFO.replace(align_corners=True), "align_corners"),
        (_bytes, _bytes, NEAREST_INFO.replace(constant_border_value=256), "border_value"),
    ],
)


def _matches_reference(fixture: ScaleFixture, interpolation_policy: InterpolationPolicy, data_type: DataType) -> None:
    tolerance = _AREA_TOLERANCES.get(data_type) if interpolation_policy is AREA else None
    validate(fixture.target.info.valid_region, fixture.valid_region)
    validate(fixture.target, fixture.reference, tolerance, valid_region=fixture.valid_region)


def declare_validate(operator: type[Scale], rows: Dataset) -> None:
    @test_case("Validate", DatasetMode.ALL, rows)
    def _(input_info: TensorInfo, output_info: TensorInfo, info: ScaleKernelInfo, rule: str | None) -> None:
        expect_equal(operator.validate(input_info, output_info, info).rule, rule)


def declare_runs(operator: type[Scale], area_kinds: Dataset) -> None:
    """`area_kinds` has the types and layouts for which the operator offers AREA."""
    fixture = ScaleFixture(operator)
    options = combine(data_layouts, point_policies, border_modes, sampling_policies)

    def declare(name: str, rows: Dataset, mode: DatasetMode = DatasetMode.ALL) -> None:
        test_case(name, mode, rows, fixture=fixture)(_matches_reference)

    for group, name, data_type in [
        ("Float", "FP32", DataType.F32),
        ("Float", "FP16", DataType.F16),
        ("Integer", "U8", DataType.U8),
        ("Integer", "S16", DataType.S16),
    ]:
        with test_suite(group), test_suite(name):
            declare("RunSmall", combine(small_shapes, make("DataType", data_type), options))
            declare("RunLarge", combine(large_shapes, make("DataType", data_type), options), DatasetMode.NIGHTLY)

    with test_suite("Quantized"), test_suite("QASYMM8"):
        quantized = make("DataType", DataType.QASYMM8) * make("QuantizationInfo", QuantizationInfo(0.5, -10))
        declare("RunSmall", combine(small_shapes, quantized, options))

    with test_suite("Edges"):
        f32 = make("DataType", DataType.F32)
        padded = make("Padding", PaddingSize(1, 2, 3, 4))
        constant = make("BorderMode", BorderMode.CONSTANT)
        declare("Sizes", combine(_sizes, f32, data_layouts, point_policies, border_modes, _samplings))
        declare("Types", combine(_sizes, all_types, data_layouts, point_policies, constant, padded))
        # Rows and pixels of whole vectors have no padding in which a step too many could hide.
        whole_vectors = table(["Shape", "OutputSize"], [(TensorShape(31, 3, 16), Size2D(16, 5))])
        declare("WholeVectors", combine(whole_vectors, all_types, data_layouts, point_policies))
        declare("Ties", combine(_ties, f32, data_layouts, point_policies, _samplings))
        declare("Area", combine(_area_sizes, area_kinds, make("InterpolationPolicy", AREA), tensor_paddings))
        plain_types = make("DataType", [DataType.F32, DataType.F16, DataType.U8, DataType.S16])
        large_enough = table(["Shape", "OutputSize"], [(TensorShape(19, 11, 3), Size2D(38, 17))])
        declare(
            "HardValues", combine(large_enough, plain_types, data_layouts, point_policies, make("Values", hard_values))
        )

        rows = combine(_known_answers, plain_types, data_layouts, make("Padding", PaddingSize(right=1)))
        test_case("KnownAnswers", DatasetMode.ALL, rows, fixture=fixture)(validate_known_answer)
        rows = _area_answers * make("DataType", DataType.U8)
        test_case("AreaAnswers", DatasetMode.ALL, rows, fixture=fixture)(validate_known_answer)
