import numpy as np
from activation_info import Function

from kerncheck.core import PaddingSize, QuantizationInfo, TensorInfo
from kerncheck.fixtures import OperatorFixture, uniform
from kerncheck.reference import dequantize, quantize

REFERENCES = {
    Function.RELU: lambda x, a, b: np.maximum(x, 0),
    Function.LU_BOUNDED_RELU: lambda x, a, b: np.clip(x, b, a),
    Function.LEAKY_RELU: lambda x, a, b: np.where(x > 0, x, a * x),
    Function.LOGISTIC: lambda x, a, b: 1 / (1 + np.exp(-x)),
    Function.TANH: lambda x, a, b: a * np.tanh(b * x),
}


class ActivationFixture(OperatorFixture):
    def setup(
        self,
        shape,
        info,
        data_type,
        rng,
        in_place=False,
        padding=PaddingSize(),
        quantization=QuantizationInfo(),
        output_quantization=QuantizationInfo(),
    ):
        bounds = () if data_type.is_quantized else (-6, 6)
        self.input = uniform(rng, shape, data_type, *bounds)
        input_info = TensorInfo(shape, data_type, quantization=quantization, padding=padding)
        source = self.add_input(input_info, self.input, in_place=in_place)
        output = source if in_place else self.add_output(TensorInfo(quantization=output_quantization))
        self.arguments = source, output, info
        self.info, self.decoding, self.encoding = info, quantization, output_quantization or quantization

    def compute_reference(self):
        x = dequantize(self.input, self.decoding) if self.decoding else self.input
        y = REFERENCES[self.info.function](x.astype(np.float64), self.info.a, self.info.b)
        return quantize(y, self.encoding, self.input.dtype) if self.encoding else y.astype(self.input.dtype)
