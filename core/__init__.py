"""The vocabulary that suites, references and operators share. Every record is frozen."""

from .enums import (
    BorderMode,
    DataLayout,
    DataType,
    DimensionRoundingType,
    InterpolationPolicy,
    PoolingType,
    SamplingPolicy,
)
from .padding import PaddingCalculator, PaddingSize
from .parameters import (
    PadStrideInfo,
    PoolingLayerInfo,
    PriorBoxLayerInfo,
    ROIPoolingLayerInfo,
    ScaleKernelInfo,
    Size2D,
)
from .quantization import QuantizationInfo
from .shape import TensorShape, ValidRegion
from .status import Status
from .tensor_info import TensorInfo

__all__ = [
    "BorderMode",
    "DataLayout",
    "DataType",
    "DimensionRoundingType",
    "InterpolationPolicy",
    "PadStrideInfo",
    "PaddingCalculator",
    "PaddingSize",
    "PoolingLayerInfo",
    "PoolingType",
    "PriorBoxLayerInfo",
    "QuantizationInfo",
    "ROIPoolingLayerInfo",
    "SamplingPolicy",
    "ScaleKernelInfo",
    "Size2D",
    "Status",
    "TensorInfo",
    "TensorShape",
    "ValidRegion",
]
