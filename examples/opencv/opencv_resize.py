import cv2
import numpy as np

from kerncheck import reference
from kerncheck.core import BorderMode, InterpolationPolicy, ScaleKernelInfo, Size2D
from kerncheck.fixtures import uniform
from kerncheck.framework import AbsoluteTolerance, make, table, test_case, validate

bilinear = ScaleKernelInfo(InterpolationPolicy.BILINEAR, BorderMode.REPLICATE)
kinds = table(
    ["Dtype", "Tolerance"],
    [
        (np.float32, AbsoluteTolerance(2e-5)),  # OpenCV finds positions in float64, and the reference in float32
        (np.uint8, AbsoluteTolerance(1)),  # OpenCV has 11-bit weights, and rounds to a whole number
    ],
)


@test_case("Resize", dataset=kinds * make("Size", [Size2D(20, 15), Size2D(17, 41), Size2D(93, 64)]))
def _(dtype, tolerance, size, rng):
    image = uniform(rng, (30, 40), dtype)
    resized = cv2.resize(image, (size.width, size.height), interpolation=cv2.INTER_LINEAR)
    validate(resized.astype(np.float32), reference.scale(image.astype(np.float32), size, bilinear), tolerance)
