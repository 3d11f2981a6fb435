"""NEON/Scale."""

import numpy as np

from kerncheck.backends.cpu import NEScale
from kerncheck.core import (
    BorderMode,
    DataLayout,
    DataType,
    InterpolationPolicy,
    PaddingCalculator,
    PaddingSize,
    SamplingPolicy,
    ScaleKernelInfo,
    Size2D,
    TensorInfo,
    TensorShape,
)
from kerncheck.datasets import border_modes, data_layouts, small_shapes
from kerncheck.fixtures import ScaleFixture
from kerncheck.fixtures.scale import random_size
from kerncheck.framework import DatasetMode, combine, expect, make, note, table, test_case, test_suite, validate
from kerncheck.reference import scale_valid_region

from ..shared.common import tensor
from ..shared.scale import NEAREST_INFO, VALIDATE_COLUMNS, declare_runs, declare_validate, point_policies, rules

NCHW, NHWC = DataLayout
U8 = DataType.U8


def fixed(info: TensorInfo, padding: PaddingSize = PaddingSize()) -> TensorInfo:
    return info.replace(is_resizable=False, padding=padding)


area = ScaleKernelInfo(InterpolationPolicy.AREA, BorderMode.UNDEFINED, 5)
planes, scaled_planes = tensor(27, 13, 2), tensor(132, 25, 2)
pixels, scaled_pixels = tensor(4, 27, 13, layout=NHWC), tensor(4, 132, 25, layout=NHWC)
own_rules = table(
    VALIDATE_COLUMNS,
    [
        # ACL's rows. The first three break more than one rule.
        (fixed(planes.replace(data_type=U8)), fixed(scaled_planes), NEAREST_INFO, "output_type"),
        (fixed(pixels), fixed(scaled_pixels), area, "area_layout"),
        (fixed(planes), fixed(scaled_planes), area, "area_type"),
        (fixed(pixels), fixed(scaled_pixels), NEAREST_INFO, None),
        # One rule at a time.
        (pixels.replace(data_type=U8), scaled_pixels.replace(data_type=U8), area, "area_layout"),
        (tensor(8, 8), tensor(4, 4), area, "area_type"),
        (fixed(planes, PaddingSize(1, 1, 0, 1)), scaled_planes, NEAREST_INFO, "padding"),
        (planes, fixed(scaled_planes, PaddingSize(right=11)), NEAREST_INFO, "padding"),
        (fixed(planes, PaddingSize(1, 1, 1, 1)), fixed(scaled_planes, PaddingSize(right=12)), NEAREST_INFO, None),
    ],
)
configurations = combine(
    small_shapes,
    make("DataType", [U8, DataType.S16, DataType.F32]),
    data_layouts,
    point_policies,
    border_modes,
    make("SamplingPolicy", SamplingPolicy.CENTER),
)

with test_suite("NEON"), test_suite("Scale"):
    declare_validate(NEScale, own_rules + rules)

    @test_case("Configuration", DatasetMode.ALL, configurations)
    def _(
        shape: TensorShape,
        data_type: DataType,
        data_layout: DataLayout,
        interpolation_policy: InterpolationPolicy,
        border_mode: BorderMode,
        sampling_policy: SamplingPolicy,
        rng: np.random.Generator,
    ) -> None:
        size = random_size(rng, shape, largest_factor=2)
        note(f"scaled to {size}")
        info = ScaleKernelInfo(interpolation_policy, border_mode, int(rng.integers(256)), sampling_policy)
        source, output = (
            NEScale.backend.tensor(TensorInfo(logical.to_layout(data_layout), data_type, data_layout))
            for logical in (shape, TensorShape(size.width, size.height, *shape.dimensions[2:]))
        )
        NEScale().configure(source, output, info)

        expect(source.info.is_resizable and output.info.is_resizable)
        validate(output.info.valid_region, scale_valid_region(shape, size, info))

        bilinear = interpolation_policy is InterpolationPolicy.BILINEAR
        step = 16 if data_layout is NCHW else 1 if bilinear else 16 // data_type.dtype.itemsize
        written = PaddingCalculator(output.info.shape[0], step, border_mode=border_mode).required_padding()
        has_border_pixel = bilinear and border_mode is not BorderMode.REPLICATE
        read = PaddingSize(1, 1, 1, 1) if data_layout is NCHW else written.replace(top=int(has_border_pixel))
        validate(source.info.padding, read)
        validate(output.info.padding, written)

    declare_runs(NEScale, area_kinds=make("DataType", U8))

    with test_suite("Edges"):
        # The kernels copy a row to the stack, where no guard band would show that it does not fit.
        wide = table(["Shape", "OutputSize", "DataType"], [(TensorShape(4000, 2), Size2D(3000, 3), DataType.F32)])

        @test_case("WideRows", DatasetMode.ALL, wide * point_policies, fixture=ScaleFixture(NEScale))
        def _(fixture: ScaleFixture) -> None:
            validate(fixture.target, fixture.reference)
