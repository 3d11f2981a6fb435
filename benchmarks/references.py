"""The NumPy references beside PyTorch on one thread, on the nightly shapes. Prior box has no peer."""

import functools
import itertools
import statistics

import numpy as np
import torch
import torch.nn.functional as functional
from measure import median_seconds, row

from kerncheck import datasets, reference
from kerncheck.core import (
    BorderMode,
    InterpolationPolicy,
    PadStrideInfo,
    PoolingLayerInfo,
    PoolingType,
    ScaleKernelInfo,
    Size2D,
)
from kerncheck.fixtures import uniform
from kerncheck.framework import AbsoluteTolerance, validate

POOLS = {
    PoolingType.MAX: functional.max_pool2d,
    PoolingType.AVG: functional.avg_pool2d,
    PoolingType.L2: lambda values, *window: functional.avg_pool2d(values * values, *window).sqrt_(),
}
MODES = {InterpolationPolicy.NEAREST_NEIGHBOR: "nearest-exact", InterpolationPolicy.BILINEAR: "bilinear"}


def workloads():
    """Each is a name, the input's shape, our function of an array, and the peer's of a tensor."""
    for kind, (shape,), (size, stride) in itertools.product(
        POOLS, datasets.large_pooling_shapes, [(2, 2), (3, 1), (9, 2)]
    ):
        ours = functools.partial(
            reference.pooling_layer, info=PoolingLayerInfo(kind, Size2D(size, size), PadStrideInfo(stride, stride))
        )
        yield (
            f"{kind} pooling",
            shape,
            ours,
            lambda values, kind=kind, window=(size, stride): POOLS[kind](values, *window),
        )
    for policy, (shape,), factor in itertools.product(MODES, datasets.large_shapes, [0.5, 2]):
        size = Size2D(int(shape[0] * factor), int(shape[1] * factor))
        ours = functools.partial(reference.scale, size=size, info=ScaleKernelInfo(policy, BorderMode.REPLICATE))
        peer = functools.partial(functional.interpolate, size=(size.height, size.width), mode=MODES[policy])
        yield f"Scale, {policy}", shape, ours, peer


def main():
    torch.set_num_threads(1)
    print(f"NumPy {np.__version__}; PyTorch {torch.__version__}; our time over the peer's")
    ratios = {}
    for name, shape, ours, peer in workloads():
        values = uniform(np.random.default_rng(0), shape, np.float32)
        calls = functools.partial(ours, values), functools.partial(peer, torch.from_numpy(values))
        validate(calls[0](), calls[1](), AbsoluteTolerance(3e-5 if "Scale" in name else 1e-6))
        ratios.setdefault(name, []).append(median_seconds(calls[0], 3) / median_seconds(calls[1], 3))
    for name, found in ratios.items():
        row(name, len(found), f"{statistics.geometric_mean(found):.2f}", f"{max(found):.2f}")
    print(f"Geometric mean {statistics.geometric_mean(itertools.chain(*ratios.values())):.2f}")


if __name__ == "__main__":
    main()
