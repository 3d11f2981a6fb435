from activation_info import Function

from kerncheck.backends import Operator, first_broken, input_rules, output_rules, padding_rules
from kerncheck.backends.opencl import Kernel, backend
from kerncheck.core import DataLayout, DataType, PaddingSize, QuantizationInfo, Status

kernel = Kernel("activation.cl", "activation")

STEP = 4
DEFINES = {
    DataType.F32: {"T": "float"},
    DataType.F16: {"T": "half", "HALF": True},
    DataType.QASYMM8: {"T": "uchar", "TO_CODES": "convert_uchar4_sat"},
    DataType.QSYMM16: {"T": "short", "TO_CODES": "convert_short4_sat"},
}
# As in ACL, a function with a fixed range has a fixed quantisation.
FIXED_QUANTIZATIONS = {
    (Function.LOGISTIC, DataType.QASYMM8): QuantizationInfo(1 / 256, 0),
    (Function.TANH, DataType.QASYMM8): QuantizationInfo(1 / 128, 128),
    (Function.LOGISTIC, DataType.QSYMM16): QuantizationInfo(1 / 32768),
    (Function.TANH, DataType.QSYMM16): QuantizationInfo(1 / 32768),
}


class CLActivationLayer(Operator):
    """`output` may be `input` itself."""

    backend = backend
    data_types = tuple(DEFINES)

    @classmethod
    @first_broken
    def validate(cls, input, output, info):
        yield input_rules(input, cls.data_types)
        if input.data_layout is not DataLayout.NCHW:
            yield Status("input_layout", "the input is not NCHW")
        if info.function is Function.LU_BOUNDED_RELU and info.b > info.a:
            yield Status("bounds", f"the lower bound, {info.b}, is above the upper, {info.a}")
        yield output_rules(output, output_info(input, info))
        fixed = FIXED_QUANTIZATIONS.get((info.function, input.data_type))
        if fixed and output.quantization and output.quantization != fixed:
            yield Status("output_quantization", f"the output has {output.quantization}, not {fixed}")
        yield padding_rules(input, whole_steps(input))
        yield padding_rules(output, whole_steps(input))

    def configure(self, input, output, info):
        self.require_valid(input, output, info)
        output.auto_initialise(output_info(input.info, info))
        for tensor in input, output:
            self.ask_for_padding(tensor, whole_steps(tensor.info))
        self.input, self.output, self.info = input, output, info

    def run(self):
        source, output, info = self.input, self.output, self.info
        decoding, encoding = source.info.quantization, output.info.quantization
        width, height, channels, batches = source.extents
        kernel(
            *(source, source.strides, source.offset, decoding.scale or 1, decoding.offset),
            *(output, output.strides, output.offset, 1 / (encoding.scale or 1), encoding.offset),
            *(info.a, info.b),
            global_size=((width + STEP - 1) // STEP, height, channels * batches),
            local_size=(1, 1, 1),
            defines={**DEFINES[source.info.data_type], info.function.name: True},
        )


def output_info(input, info):
    return input.replace(quantization=FIXED_QUANTIZATIONS.get((info.function, input.data_type), input.quantization))


def whole_steps(info):
    return PaddingSize(right=-info.shape[0] % STEP)
