"""GC/PoolingLayer."""

from kerncheck.backends.gles import GCPoolingLayer
from kerncheck.core import DataType, PoolingLayerInfo, PoolingType
from kerncheck.framework import table, test_suite

from ..shared.common import NOT_GIVEN, tensor
from ..shared.pooling_layer import VALIDATE_COLUMNS, declare_pooling_layer

floats_only = table(
    VALIDATE_COLUMNS, [(tensor(8, 6, of=DataType.QASYMM8), NOT_GIVEN, PoolingLayerInfo(PoolingType.MAX), "input_type")]
)

with test_suite("GC"), test_suite("PoolingLayer"):
    declare_pooling_layer(GCPoolingLayer, floats_only)
