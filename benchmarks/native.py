"""The native scale operator beside OpenCV's resize, on 1080p planes."""

import functools
import itertools
import statistics

import cv2
import numpy as np
from measure import median_seconds, repeated_launches, row

from kerncheck.backends.cpu import NEScale, backend
from kerncheck.core import BorderMode, DataType, InterpolationPolicy, ScaleKernelInfo, TensorInfo, TensorShape
from kerncheck.fixtures import uniform
from kerncheck.framework import AbsoluteTolerance, validate

POLICIES = {
    InterpolationPolicy.NEAREST_NEIGHBOR: cv2.INTER_NEAREST_EXACT,
    InterpolationPolicy.BILINEAR: cv2.INTER_LINEAR,
}
SIZES = [(3840, 2160), (1280, 720)]


def main():
    cv2.setNumThreads(1)
    backend.require_device()
    print(f"{backend.device.name}; OpenCV {cv2.__version__}; one thread each")
    ratios = []
    for policy, data_type, size in itertools.product(POLICIES, [DataType.U8, DataType.F32], SIZES):
        image = uniform(np.random.default_rng(0), (1080, 1920), data_type)
        source, output = (
            backend.tensor(TensorInfo(TensorShape(*extents), data_type)) for extents in [(1920, 1080), size]
        )
        operator = NEScale()
        operator.configure(source, output, ScaleKernelInfo(policy, BorderMode.REPLICATE))
        source.allocate(image)
        output.allocate()
        ours = repeated_launches(operator.run, "wall_clock_timer", 31)
        resized = np.empty(size[::-1], image.dtype)
        theirs = median_seconds(functools.partial(cv2.resize, image, size, resized, interpolation=POLICIES[policy]), 29)
        # OpenCV rounds integers where the operator truncates.
        is_blend = policy is InterpolationPolicy.BILINEAR
        validate(output, resized, AbsoluteTolerance(1 if data_type is DataType.U8 else 1e-6) if is_blend else None)
        ratios.append(theirs / ours)
        row(policy, data_type, f"{size[0]}x{size[1]}", f"{ours * 1e3:.2f}", f"{theirs * 1e3:.2f}", f"{ratios[-1]:.2f}")
    print(f"Geometric mean {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
