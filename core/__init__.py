"""The vocabulary that suites, references and operators share. Every record is frozen."""

from .data_types import DataLayout, DataType
from .padding import PaddingCalculator, PaddingSize
from .parameters import (
    BorderMode,
    DimensionRoundingType,
    InterpolationPolicy,
    PadStrideInfo,
    PoolingLayerInfo,
    PoolingType,
    PriorBoxLayerInfo,
    ROIPoolingLayerInfo,
    SamplingPolicy,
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
