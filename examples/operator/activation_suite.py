from activation_fixture import ActivationFixture
from activation_info import ActivationInfo, Function
from activation_layer import CLActivationLayer

from kerncheck.core import DataLayout, DataType, QuantizationInfo, TensorInfo, TensorShape
from kerncheck.datasets import tensor_paddings
from kerncheck.framework import DatasetMode, UlpTolerance, expect_equal, make, table, test_case, test_suite, validate

F32, F16, QASYMM8, QSYMM16 = DataType.F32, DataType.F16, DataType.QASYMM8, DataType.QSYMM16
fixture = ActivationFixture(CLActivationLayer)

relu, logistic, tanh = ActivationInfo(Function.RELU), ActivationInfo(Function.LOGISTIC), ActivationInfo(Function.TANH)
bounded, leaky = ActivationInfo(Function.LU_BOUNDED_RELU, 3, -2), ActivationInfo(Function.LEAKY_RELU, 0.25)
straight = make("Info", [relu, bounded, leaky])
curved = make("Info", [logistic, ActivationInfo(Function.TANH, 1.5, 0.5)])

tensors = make("Shape", [TensorShape(1), TensorShape(8, 3), TensorShape(27, 13, 2, 3)]) * tensor_paddings
floats = make("DataType", [F32, F16]) * make("InPlace", [False, True])
# Scales are powers of two, so that the straight functions have one right answer.
bytes_in, shorts_in = QuantizationInfo(1 / 16, 100), QuantizationInfo(1 / 4096)
codes = table(
    ["DataType", "InPlace", "Quantization", "OutputQuantization"],
    [
        (QASYMM8, True, bytes_in, bytes_in),
        (QASYMM8, False, bytes_in, QuantizationInfo(1 / 32, 20)),  # it saturates
        (QSYMM16, True, shorts_in, shorts_in),
        (QSYMM16, False, shorts_in, QuantizationInfo(1 / 1024)),
    ],
)
curved_codes = table(
    ["Info", "DataType", "Quantization", "OutputQuantization"],
    [
        (logistic, QASYMM8, bytes_in, QuantizationInfo(1 / 256, 0)),
        (tanh, QASYMM8, bytes_in, QuantizationInfo(1 / 128, 128)),
        (logistic, QSYMM16, shorts_in, QuantizationInfo(1 / 32768)),
        (tanh, QSYMM16, shorts_in, QuantizationInfo(1 / 32768)),
    ],
)

plain, not_given = TensorInfo(TensorShape(27, 13)), TensorInfo()
quantized = plain.replace(data_type=QASYMM8, quantization=bytes_in)
rules = table(
    ["Input", "Output", "Info", "Rule"],
    [
        (plain, plain, relu, None),
        (quantized, not_given, tanh, None),
        (plain.replace(data_type=DataType.S32), not_given, relu, "input_type"),
        (plain.replace(data_layout=DataLayout.NHWC), not_given, relu, "input_layout"),
        (quantized.replace(data_type=QSYMM16), not_given, relu, "symmetric_offset"),
        (plain, not_given, ActivationInfo(Function.LU_BOUNDED_RELU, 1, 2), "bounds"),
        (plain, plain.replace(data_type=F16), relu, "output_type"),
        (plain, TensorInfo(TensorShape(13, 27)), relu, "output_shape"),
        (quantized, quantized, tanh, "output_quantization"),
        (plain.replace(is_resizable=False), not_given, relu, "padding"),
    ],
)

with test_suite("CL"), test_suite("ActivationLayer"):

    @test_case("Validate", DatasetMode.ALL, rules)
    def _(input, output, info, rule):
        expect_equal(CLActivationLayer.validate(input, output, info).rule, rule)

    @test_case("Float/Straight", DatasetMode.ALL, tensors * straight * floats, fixture=fixture)
    @test_case("Quantized/Straight", DatasetMode.ALL, tensors * straight * codes, fixture=fixture)
    def _(fixture):
        validate(fixture.target, fixture.reference)

    @test_case("Float/Curved", DatasetMode.ALL, tensors * curved * floats, fixture=fixture)
    @test_case("Quantized/Curved", DatasetMode.ALL, tensors * curved_codes, fixture=fixture)
    def _(fixture, data_type):
        # OpenCL allows exp 3 ulp, tanh 5 and a division 2.5. A narrower type can then round the other way.
        validate(fixture.target, fixture.reference, UlpTolerance(12 if data_type is F32 else 1))
