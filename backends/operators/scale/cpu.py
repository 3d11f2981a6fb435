"""The bundled operator in portable SIMD. Like ACL's NEON operator, it asks for padding and relies on it."""

from collections.abc import Iterator

from kerncheck.core import (
    BorderMode,
    DataLayout,
    DataType,
    InterpolationPolicy,
    PaddingSize,
    ScaleKernelInfo,
    Status,
    TensorInfo,
)

from ...cpu.backend import Kernel, backend
from ...device.tensor import Tensor
from ..operator import first_broken, padding_rules, view_of
from . import Scale

_STEP = 16  # what the kernels write at a time: elements of a row, or bytes of a pixel

_ELEMENT_DEFINES: dict[DataType, dict[str, object]] = {
    DataType.F32: {"T": "float", "FLOAT": 1},
    DataType.F16: {"T": "uint16_t", "HALF": 1},
    DataType.U8: {"T": "uint8_t"},
    DataType.S16: {"T": "int16_t"},
    DataType.QASYMM8: {"T": "uint8_t", "LOWEST_CODE": 0},
    DataType.QASYMM8_SIGNED: {"T": "int8_t", "LOWEST_CODE": -128},
}
_FUNCTIONS = ["fill_border", "nearest_nchw", "nearest_nhwc", "bilinear_nchw", "bilinear_nhwc", "area_nchw"]
_KERNELS = {name: Kernel("scale.c", name) for name in _FUNCTIONS}


class NEScale(Scale):
    """Scale, in portable SIMD."""

    backend = backend

    @classmethod
    @first_broken
    def validate(cls, input: TensorInfo, output: TensorInfo, info: ScaleKernelInfo) -> Iterator[Status]:
        """The first rule that these arguments break, if any."""
        yield super().validate(input, output, info)
        if info.interpolation_policy is InterpolationPolicy.AREA:
            if input.data_layout is not DataLayout.NCHW:
                yield Status("area_layout", "AREA is for NCHW only")
            if input.data_type is not DataType.U8:
                yield Status("area_type", "AREA is for U8 only")
        for tensor, padding in zip((input, output), _paddings(input, output, info), strict=True):
            yield padding_rules(tensor, padding)

    def configure(self, input: Tensor, output: Tensor, info: ScaleKernelInfo) -> None:
        """As for any Scale. It also asks for padding."""
        super().configure(input, output, info)
        for tensor, padding in zip((input, output), _paddings(input.info, output.info, info), strict=True):
            self.ask_for_padding(tensor, padding)

    def run(self) -> None:
        source, output, info = self._input, self._output, self._info
        defines = _ELEMENT_DEFINES[source.info.data_type]
        layout, replicate = source.info.data_layout, info.border_mode is BorderMode.REPLICATE
        if self._policy is InterpolationPolicy.BILINEAR and (layout is DataLayout.NCHW or not replicate):
            _KERNELS["fill_border"](source, view_of(source), replicate, self._border, defines=defines)
        _, height, channels, batches = output.extents
        method = self._policy.name.partition("_")[0]  # NEAREST, BILINEAR or AREA
        _KERNELS[f"{method}_{layout}".lower()](
            source,
            view_of(source),
            output,
            view_of(output),
            *self._ratios,
            self._centre,
            info.align_corners,
            replicate,
            global_size=height * batches * (channels if layout is DataLayout.NCHW else 1),
            defines=defines,
        )


def _paddings(input: TensorInfo, output: TensorInfo, info: ScaleKernelInfo) -> tuple[PaddingSize, PaddingSize]:
    if input.data_layout is DataLayout.NCHW:
        return PaddingSize(1, 1, 1, 1), PaddingSize(right=-output.shape[0] % _STEP)
    if info.interpolation_policy is InterpolationPolicy.BILINEAR:
        return PaddingSize(top=0 if info.border_mode is BorderMode.REPLICATE else 1), PaddingSize()
    whole_steps = PaddingSize(right=-input.shape[0] % (_STEP // input.data_type.dtype.itemsize))
    return whole_steps, whole_steps
