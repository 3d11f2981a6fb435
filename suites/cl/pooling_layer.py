"""CL/PoolingLayer."""

from kerncheck.backends.opencl import CLPoolingLayer
from kerncheck.core import DataType, PadStrideInfo, PoolingLayerInfo, PoolingType, QuantizationInfo, TensorShape
from kerncheck.datasets import data_layouts
from kerncheck.fixtures import PoolingLayerFixture
from kerncheck.framework import DatasetMode, combine, make, table, test_case, test_suite

from ..shared.common import NOT_GIVEN, tensor, validate_known_answer
from ..shared.pooling_layer import VALIDATE_COLUMNS, declare_pooling_layer, matches_reference, odd_windows

MAX, AVG, L2 = PoolingType
fixture = PoolingLayerFixture(CLPoolingLayer)

quantized_rules = table(
    VALIDATE_COLUMNS,
    [
        (tensor(8, 6, of=DataType.QASYMM8_SIGNED), NOT_GIVEN, PoolingLayerInfo(AVG), None),
        (tensor(8, 6, of=DataType.QASYMM8), NOT_GIVEN, PoolingLayerInfo(L2), "quantized_l2"),
    ],
)
quantizations = table(
    ["DataType", "InputQuantizationInfo", "OutputQuantizationInfo"],
    [
        (DataType.QASYMM8, QuantizationInfo(1 / 255, 127), QuantizationInfo(1 / 255, 127)),
        (DataType.QASYMM8, QuantizationInfo(0.3, 100), QuantizationInfo(0.17, 120)),  # saturates
        (DataType.QASYMM8_SIGNED, QuantizationInfo(0.5, -10), QuantizationInfo(0.5, -10)),
        (DataType.QASYMM8_SIGNED, QuantizationInfo(0.1, 5), QuantizationInfo(0.07, -20)),
    ],
)
quantized_answers = table(
    ["Values", "PoolType", "DataType", "OutputQuantizationInfo", "Expected"],
    [
        # 1.75 is rounded, not truncated.
        ([1, 2, 2, 2], AVG, DataType.QASYMM8, QuantizationInfo(1, 0), [2]),
        # A half goes away from zero, not to the even neighbour.
        ([-2, -3, -2, -3], AVG, DataType.QASYMM8_SIGNED, QuantizationInfo(1, 0), [-3]),
        # The output has its own quantisation.
        ([10, 40, 20, 30], MAX, DataType.QASYMM8, QuantizationInfo(2, 0), [20]),
    ],
)

with test_suite("CL"), test_suite("PoolingLayer"):
    declare_pooling_layer(CLPoolingLayer, quantized_rules)

    with test_suite("Edges"):
        kinds = combine(make("PoolType", [MAX, AVG]), make("ExcludePadding", [False, True]))
        rows = combine(odd_windows, kinds, quantizations, data_layouts)
        test_case("Quantized", DatasetMode.ALL, rows, fixture=fixture)(matches_reference)

        whole_plane = table(
            ["Shape", "PoolingSize", "PadStride", "InputQuantizationInfo"],
            [(TensorShape(2, 2), None, PadStrideInfo(), QuantizationInfo(1, 0))],
        )
        rows = whole_plane * quantized_answers
        test_case("QuantizedAnswers", DatasetMode.ALL, rows, fixture=fixture)(validate_known_answer)
