"""The OpenCL operators beside PyTorch and torchvision, on one NVIDIA GPU. The larger tensor is 1 GiB."""

import statistics

import numpy as np
import torch
import torch.nn.functional as functional
import torchvision
from measure import repeated_launches, row

from kerncheck.backends.opencl import CLCol2Im, CLPoolingLayer, CLROIPoolingLayer, CLScale, backend
from kerncheck.core import (
    BorderMode,
    DataType,
    InterpolationPolicy,
    PadStrideInfo,
    PoolingLayerInfo,
    PoolingType,
    ROIPoolingLayerInfo,
    ScaleKernelInfo,
    Size2D,
    TensorInfo,
    TensorShape,
)

TYPES = {DataType.F32: torch.float32, DataType.F16: torch.float16}
BINS = 8  # with extents that it divides, torchvision's bins and ours are the same


def peer_seconds(function):
    samples = []
    for _ in range(11):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        function()
        end.record()
        end.synchronize()
        samples.append(start.elapsed_time(end) / 1000)
    return statistics.median(samples[2:])


def workloads(data_type):
    """Each is a name, our operator, its inputs and parameters, and the peer."""

    def random(*shape):
        batches = 2**30 // data_type.dtype.itemsize // (64 * 512 * 512)
        return torch.rand(batches, *shape, dtype=TYPES[data_type], device="cuda") * 2 - 1

    large, small, matrices = random(64, 512, 512), random(64, 256, 256), random(256 * 256, 256)
    for kind, size, stride in (PoolingType.MAX, 3, 2), (PoolingType.AVG, 3, 1), (PoolingType.AVG, 9, 1):
        pool = functional.max_pool2d if kind is PoolingType.MAX else functional.avg_pool2d
        info = PoolingLayerInfo(kind, Size2D(size, size), PadStrideInfo(stride, stride))
        name = f"{kind} pooling {size}x{size}, stride {stride}"
        yield name, CLPoolingLayer, [large], info, lambda pool=pool, window=(size, stride): pool(large, *window)
    for policy, mode in (
        (InterpolationPolicy.NEAREST_NEIGHBOR, "nearest-exact"),
        (InterpolationPolicy.BILINEAR, "bilinear"),
    ):
        info, name = ScaleKernelInfo(policy, BorderMode.REPLICATE), f"Scale x2, {mode.partition('-')[0]}"
        yield name, CLScale, [small], info, lambda mode=mode: functional.interpolate(small, (512, 512), mode=mode)
    yield "Col2Im", CLCol2Im, [matrices], Size2D(256, 256), lambda: matrices.mT.contiguous().unflatten(2, (256, 256))

    rng, count = np.random.default_rng(0), 4096
    corners, extents = rng.integers(0, 384, (count, 2)), BINS * rng.integers(2, 16, (count, 2))
    rois = np.column_stack([rng.integers(0, len(large), count), corners, corners + extents]).astype(np.uint16)
    inclusive = torch.tensor(rois - [0, 0, 0, 1, 1], dtype=large.dtype, device="cuda")
    info = ROIPoolingLayerInfo(BINS, BINS, 1)
    yield (
        "ROI pooling",
        CLROIPoolingLayer,
        [large, rois],
        info,
        lambda: torchvision.ops.roi_pool(large, inclusive, BINS),
    )


def our_seconds(operator_type, inputs, parameters, data_type, expected):
    arrays = [values.cpu().numpy() if torch.is_tensor(values) else values for values in inputs]
    types = [*[data_type, DataType.U16][: len(arrays)], data_type]
    shapes = [TensorShape.from_array_shape(values.shape) for values in (*arrays, expected)]
    tensors = [backend.tensor(TensorInfo(shape, kind)) for shape, kind in zip(shapes, types, strict=True)]
    operator = operator_type()
    operator.configure(*tensors, parameters)
    for tensor, values in zip(tensors, [*arrays, None], strict=True):
        tensor.allocate(values)
    seconds = repeated_launches(operator.run, "opencl_timer")
    ours = torch.tensor(tensors[-1].read(), device="cuda")
    torch.testing.assert_close(ours, expected, rtol=0, atol=1e-6 if data_type is DataType.F32 else 1e-3)
    return seconds


def main():
    backend.require_device()
    source, target = torch.empty(2, 2**28, device="cuda")
    copy_rate = 2 * source.nbytes / peer_seconds(lambda: target.copy_(source))
    print(f"{backend.device.name}; PyTorch {torch.__version__}; a copy moves {copy_rate / 1e12:.2f} TB/s")
    ratios = []
    for data_type in TYPES:
        for name, operator_type, inputs, parameters, peer in workloads(data_type):
            expected, theirs = peer(), peer_seconds(peer)
            ours = our_seconds(operator_type, inputs, parameters, data_type, expected)
            ratios.append(theirs / ours)
            share = f"{(inputs[0].nbytes + expected.nbytes) / ours / copy_rate:.0%}" if len(inputs) == 1 else ""
            row(name, data_type, f"{ours * 1e3:.2f}", f"{theirs * 1e3:.2f}", f"{ratios[-1]:.2f}", share)
    print(f"Geometric mean {statistics.geometric_mean(ratios):.2f}; lowest {min(ratios):.2f}")


if __name__ == "__main__":
    main()
