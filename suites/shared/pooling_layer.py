"""The pooling cases. Floating-point inputs lie in [-1, 1]."""

import math

from kerncheck.backends.operators.pooling_layer import PoolingLayer
from kerncheck.core import (
    DataLayout,
    DataType,
    DimensionRoundingType,
    PadStrideInfo,
    PoolingLayerInfo,
    PoolingType,
    Size2D,
    TensorInfo,
    TensorShape,
)
from kerncheck.datasets import (
    data_layouts,
    large_pooling_shapes,
    pooling_types,
    pooling_windows,
    small_pooling_shapes,
    tensor_paddings,
)
from kerncheck.fixtures import PoolingLayerFixture
from kerncheck.framework import (
    AbsoluteTolerance,
    Dataset,
    DatasetMode,
    Fixture,
    RelativeTolerance,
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

from .common import NOT_GIVEN, TOO_LARGE, far_below_zero, tensor, validate_known_answer

MAX, AVG, L2 = PoolingType
FLOOR, CEIL = DimensionRoundingType

# A maximum, and every quantised result, is exact.
_TOLERANCES: dict[tuple[DataType, PoolingType], Tolerance] = {
    # The reference sums in another order. Terms cancel, so the error follows the inputs, not the result.
    (DataType.F32, AVG): AbsoluteTolerance(4e-7),
    # Another order too, but squares never cancel: a few roundings of 6e-8 each.
    (DataType.F32, L2): RelativeTolerance(1e-6),
    # The float32 sums can fall on either side of a half's rounding point; near 0, a half's step is below their error.
    (DataType.F16, AVG): UlpTolerance(1) | AbsoluteTolerance(4e-7),
    (DataType.F16, L2): UlpTolerance(1),
}

float_types = make("DataType", [DataType.F32, DataType.F16])
odd_windows = table(
    ["Shape", "PoolingSize", "PadStride", "Rounding"],
    [
        (TensorShape(1, 1), Size2D(1, 1), PadStrideInfo(), FLOOR),
        (TensorShape(13, 7, 3, 2), None, PadStrideInfo(), FLOOR),
        (TensorShape(35, 9, 3, 2), Size2D(3, 2), PadStrideInfo(1, 2, (2, 0), (0, 1)), FLOOR),
        (TensorShape(12, 11, 35), Size2D(2, 5), PadStrideInfo(3, 2, (0, 1), (3, 1)), CEIL),
        (TensorShape(10, 9, 2, 3), Size2D(4, 3), PadStrideInfo(3, 4, (1, 3), (1, 2)), CEIL),
        (TensorShape(2, 3, 2), Size2D(5, 4), PadStrideInfo(1, 1, 2, 2), FLOOR),
    ],
)

_halving = PoolingLayerInfo(MAX, Size2D(2, 2), PadStrideInfo(2, 2))
_in, _out = tensor(8, 6, 3), tensor(4, 3, 3)
VALIDATE_COLUMNS = ["InputInfo", "OutputInfo", "PoolInfo", "Rule"]
_rules = table(
    VALIDATE_COLUMNS,
    [
        (_in, _out, _halving, None),
        (_in, NOT_GIVEN, _halving, None),
        (tensor(3, 8, 6, layout=DataLayout.NHWC), tensor(3, 4, 3, layout=DataLayout.NHWC), _halving, None),
        (tensor(8, 6, 3, of=DataType.S16), NOT_GIVEN, _halving, "input_type"),
        (NOT_GIVEN, NOT_GIVEN, _halving.replace(pad_stride=PadStrideInfo(1, 1, 1, 1)), "input_empty"),
        (tensor(*TOO_LARGE), NOT_GIVEN, _halving, "too_large"),
        (_in, NOT_GIVEN, _halving.replace(pad_stride=PadStrideInfo(2, 0)), "stride"),
        (_in, NOT_GIVEN, _halving.replace(pad_stride=PadStrideInfo(2, 2, (0, 2), 0)), "window_padding"),
        (_in, NOT_GIVEN, _halving.replace(pad_stride=PadStrideInfo(2, 2, 0, (2, 0))), "window_padding"),
        (tensor(1, 16), NOT_GIVEN, PoolingLayerInfo(MAX, Size2D(2, 2)), "window_size"),
        (_in, tensor(4, 3, 3, of=DataType.F16), _halving, "output_type"),
        (_in, tensor(4, 3, 3, layout=DataLayout.NHWC), _halving, "output_layout"),
        (_in, tensor(3, 4, 3), _halving, "output_shape"),
    ],
)

_inf, _nan = math.inf, math.nan
_known_answers = table(
    ["Shape", "Values", "PoolType", "PoolingSize", "PadStride", "Rounding", "Expected"],
    [
        # What hangs over the input is not in the divisor.
        (TensorShape(5), [1, 2, 3, 4, 5], AVG, Size2D(2, 1), PadStrideInfo(2, 1), CEIL, [1.5, 3.5, 5]),
        # A last window that lies wholly outside the input is dropped.
        (TensorShape(4), [7, 2, 3, 4], MAX, Size2D(2, 1), PadStrideInfo(5, 1, 1, 0), CEIL, [7]),
        # A sum in half precision would stop at 2048.
        (TensorShape(64, 64), [1], AVG, None, PadStrideInfo(), FLOOR, [1]),
        (TensorShape(2, 2), [1, -7, 5, -5], L2, None, PadStrideInfo(), FLOOR, [5]),
        # NaN never wins a maximum, wherever it stands, and infinities are kept.
        (
            TensorShape(5),
            [_nan, -3, _nan, -_inf, _inf],
            MAX,
            Size2D(2, 1),
            PadStrideInfo(),
            FLOOR,
            [-3, -3, -_inf, _inf],
        ),
        (TensorShape(4), [_inf, 1, _nan, 1], AVG, Size2D(2, 1), PadStrideInfo(2, 1), FLOOR, [_inf, _nan]),
        # In F16 this mean lies three quarters of the way from 2048 to 2050.
        (TensorShape(4), [2048, 2050, 2050, 2050], AVG, None, PadStrideInfo(), FLOOR, [2049.5]),
    ],
)


def matches_reference(fixture: Fixture, data_type: DataType, pool_type: PoolingType) -> None:
    validate(fixture.target, fixture.reference, _TOLERANCES.get((data_type, pool_type)))


def declare_pooling_layer(operator: type[PoolingLayer], own_rules: Dataset) -> None:
    """`own_rules` are the rows of the Validate table that hold for this operator alone."""
    fixture = PoolingLayerFixture(operator)

    @test_case("Validate", DatasetMode.ALL, _rules + own_rules)
    def _(input_info: TensorInfo, output_info: TensorInfo, pool_info: PoolingLayerInfo, rule: str | None) -> None:
        expect_equal(operator.validate(input_info, output_info, pool_info).rule, rule)

    for name, data_type in ("FP32", DataType.F32), ("FP16", DataType.F16):
        with test_suite("Float"), test_suite(name):
            rows = combine(pooling_types, pooling_windows, make("ExcludePadding", False), make("DataType", data_type))
            test_case("RunSmall", DatasetMode.ALL, small_pooling_shapes * rows, fixture=fixture)(matches_reference)
            test_case("RunLarge", DatasetMode.NIGHTLY, large_pooling_shapes * rows, fixture=fixture)(matches_reference)

    with test_suite("Edges"):
        rows = combine(odd_windows, pooling_types, make("ExcludePadding", [False, True]), float_types, data_layouts)
        test_case("Windows", DatasetMode.ALL, rows * tensor_paddings, fixture=fixture)(matches_reference)

        rows = combine(odd_windows, make("PoolType", MAX), make("Values", far_below_zero), float_types)
        test_case("Negative", DatasetMode.ALL, rows, fixture=fixture)(matches_reference)

        test_case("KnownAnswers", DatasetMode.ALL, _known_answers * float_types, fixture=fixture)(validate_known_answer)
