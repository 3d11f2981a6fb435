import numpy as np

from kerncheck.backends.opencl import CLPoolingLayer, backend
from kerncheck.core import DataType, PadStrideInfo, PoolingLayerInfo, PoolingType, Size2D, TensorInfo, TensorShape
from kerncheck.framework import require, test_case, validate


@test_case("MaxPool")
def _():
    source_info = TensorInfo(TensorShape(4, 2), DataType.F32)  # 4 wide and 2 high
    pooling = PoolingLayerInfo(PoolingType.MAX, Size2D(2, 2), PadStrideInfo(stride_x=2, stride_y=2))
    require(CLPoolingLayer.validate(source_info, TensorInfo(), pooling))  # step 1

    source, result, operator = backend.tensor(source_info), backend.tensor(TensorInfo()), CLPoolingLayer()
    operator.configure(source, result, pooling)  # step 2

    source.allocate(np.float32([[1, 2, 3, 4], [8, 7, 6, 5]]))  # step 3
    result.allocate()

    operator.run()  # step 4
    validate(result.read(), np.float32([[[[8, 6]]]]))
