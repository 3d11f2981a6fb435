"""References, operators and helpers against answers that ACL's own code computed."""

import json
import os
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

from kerncheck import reference
from kerncheck.backends import cpu, gles, opencl
from kerncheck.backends.operators.pooling_layer import pooled_size
from kerncheck.backends.operators.scale import valid_region
from kerncheck.core import (
    BorderMode,
    DataLayout,
    DataType,
    DimensionRoundingType,
    InterpolationPolicy,
    PaddingCalculator,
    PadStrideInfo,
    PoolingLayerInfo,
    PoolingType,
    PriorBoxLayerInfo,
    QuantizationInfo,
    ROIPoolingLayerInfo,
    SamplingPolicy,
    ScaleKernelInfo,
    Size2D,
    TensorInfo,
    TensorShape,
    ValidRegion,
)
from kerncheck.reference.pooling_layer import Axis

FOLDER = Path(os.environ.get("KERNCHECK_ACL_VECTORS") or Path(__file__).parent / "vectors").resolve()
POOLING_OPERATORS = [opencl.CLPoolingLayer, gles.GCPoolingLayer]
SCALE_OPERATORS = [opencl.CLScale, cpu.NEScale]


def load(name):
    cases = json.loads((FOLDER / f"{name}.json").read_text())
    assert cases, f"{name}.json is empty"
    if "arrays" in cases[0]:
        with np.load(FOLDER / f"{name}.npz") as arrays:
            for case in cases:
                case |= case["params"] | {role: arrays[key] for role, key in case["arrays"].items()}
    return cases


def answers(name):
    return pytest.mark.parametrize("case", load(name))


def vectors(name, operators, layouts=tuple(DataLayout), offered=lambda case, operator, layout: True):
    """Each case for the reference (operator None), and for each operator in each layout that it offers."""
    rows = []
    for case in load(name):
        rows.append(pytest.param(case, None, None, id=f"{case['id']}-reference"))
        rows += [
            pytest.param(case, operator, layout, id=f"{case['id']}-{operator.__name__}-{layout}")
            for operator in operators
            for layout in layouts
            if DataType[case["data_type"]] in operator.data_types and offered(case, operator, layout)
        ]
    return pytest.mark.parametrize(("case", "operator", "layout"), rows)


def quantizations(case):
    return [QuantizationInfo(**case.get(f"{role}_quantization") or {}) for role in ("src", "dst")]


def infos(case, layout, role="src"):
    shape = TensorShape.from_array_shape(case[role].shape).to_layout(layout)
    return TensorInfo(shape, DataType[case["data_type"]], layout, quantizations(case)[role == "dst"])


def run(operator, inputs, output_info, *parameters):
    tensors = [operator.backend.tensor(info) for info, _ in inputs]
    output = operator.backend.tensor(output_info)
    instance = operator()
    instance.configure(*tensors, output, *parameters)
    for tensor, (_, values) in zip(tensors, inputs, strict=True):
        if values is not None:
            tensor.allocate(values)
    output.allocate()
    instance.run()
    return output


def assert_same(actual, expected, atol=0, rtol=0):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(actual.astype(np.float64), expected.astype(np.float64), rtol=rtol, atol=atol)


def largest(values):
    return float(np.abs(values.astype(np.float64)).max())


def right_region(case, src_width, info, *outer):
    box, kind = case["valid_region"], (info.interpolation_policy.name, info.border_mode.name, info.sampling_policy.name)
    if kind == ("BILINEAR", "UNDEFINED", "CENTER") and src_width == 1 and case["dst_width"] % 2 == 0:
        # No output lies on the one input column, so all read the border. ACL turns that width of 0 into 1.
        assert box["width"] <= 1
        return ValidRegion((), TensorShape())
    return ValidRegion((box["x"], box["y"]), TensorShape(box["width"], box["height"], *outer))


def pad_stride(case):
    pads = (case["pad_left"], case["pad_right"]), (case["pad_top"], case["pad_bottom"])
    return PadStrideInfo(case["stride_x"], case["stride_y"], *pads, DimensionRoundingType[case["rounding"]])


def windows_inside(count, size, stride, pad):
    """ACL counts a last window that starts outside the input. The right size is one less."""
    return count - 1 if (count - 1) * stride >= size + pad else count


def pooled_in_float64(case, shape):
    """The plain definition, for the means that ACL summed in half precision."""
    src, (height, width) = case["src"].astype(np.float64), case["src"].shape[2:]
    pooled = np.empty(shape)
    for y, x in np.ndindex(shape[2:]):
        top, left = y * case["stride_y"] - case["pad_top"], x * case["stride_x"] - case["pad_left"]
        bottom = min(top + (case["pool_height"] or height), height + case["pad_bottom"])
        right = min(left + (case["pool_width"] or width), width + case["pad_right"])
        window = src[:, :, max(top, 0) : bottom, max(left, 0) : right]
        count = window[0, 0].size if case["exclude_padding"] else (bottom - top) * (right - left)
        power = 2 if case["pool_type"] == "L2" else 1
        pooled[:, :, y, x] = ((window**power).sum((2, 3)) / count) ** (1 / power)
    return pooled.astype(case["src"].dtype)


@vectors("pooling_layer", POOLING_OPERATORS)
def test_pooling_layer(case, operator, layout):
    src, expected = case["src"], case["dst"]
    size = None if case["is_global"] else Size2D(case["pool_width"], case["pool_height"])
    info = PoolingLayerInfo(PoolingType[case["pool_type"]], size, pad_stride(case), case["exclude_padding"])
    if operator:
        actual = run(
            operator, [(infos(case, layout), src)], TensorInfo(quantization=quantizations(case)[1]), info
        ).read()
    else:
        actual = reference.pooling_layer(src, info, *quantizations(case))

    if "window_outside_input" in case["quirks"]:
        height = windows_inside(expected.shape[2], src.shape[2], case["stride_y"], case["pad_top"])
        width = windows_inside(expected.shape[3], src.shape[3], case["stride_x"], case["pad_left"])
        assert (height, width) != expected.shape[2:]
        expected = expected[:, :, :height, :width]
    if "f16_accumulation" in case["quirks"]:
        assert_same(actual, expected, atol=0.01 * largest(src))  # ACL's own allowance for its half-precision sums
        expected = pooled_in_float64(case, expected.shape)
    if case["pool_type"] == "MAX" or src.dtype.kind != "f":
        assert_same(actual, expected)
    else:  # float32 sums in another order; a half can then round to its neighbour
        assert_same(actual, expected, atol=4e-7 * largest(src), rtol=2**-10 if src.dtype == np.float16 else 1e-6)


def area_means(case):
    """The plain definition: enlarge until every output covers whole inputs, then take block means."""
    (n, c, height, width), (scaled_height, scaled_width) = case["src"].shape, case["dst"].shape[2:]
    enlarged = case["src"].astype(np.float64).repeat(scaled_height, 2).repeat(scaled_width, 3)
    means = enlarged.reshape(n, c, scaled_height, height, scaled_width, width).mean((3, 5))
    source, scaled = quantizations(case)
    if source and scaled:
        limits = np.iinfo(case["src"].dtype)
        means = ((means - source.offset) * source.scale / scaled.scale + scaled.offset).clip(limits.min, limits.max)
    return means


def offers_policy(case, operator, layout):
    return operator is not cpu.NEScale or case["policy"] != "AREA" or (case["data_type"], layout.name) == ("U8", "NCHW")


@vectors("scale", SCALE_OPERATORS, offered=offers_policy)
def test_scale(case, operator, layout):
    src, expected = case["src"], case["dst"]
    size = Size2D(case["dst_width"], case["dst_height"])
    info = ScaleKernelInfo(
        InterpolationPolicy[case["policy"]],
        BorderMode[case["border_mode"]],
        case["constant_border_value"],
        SamplingPolicy[case["sampling_policy"]],
        case["align_corners"],
    )
    if operator:
        output = run(operator, [(infos(case, layout), src)], infos(case, layout, "dst"), info)
        actual, valid = output.read(), output.info.valid_region
    else:
        actual = reference.scale(src, size, info, *quantizations(case))
        valid = reference.scale_valid_region(TensorShape.from_array_shape(src.shape), size, info)

    assert_same_region(valid, right_region(case, src.shape[3], info, src.shape[1], src.shape[0]), size)
    if "area_downscale" not in case["quirks"]:
        assert_same(actual, expected)
        return
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    rounding = 0.5 if src.dtype.kind != "f" else float(np.finfo(src.dtype).eps) * largest(src) / 2
    assert_same(
        actual.astype(np.float64), area_means(case), atol=rounding + 4e-7 * max(largest(src), 255 * (rounding == 0.5))
    )


def assert_same_region(actual, expected, size):
    """ACL's float32 rounding can put the end of a region one past the tensor. Ours stops at the edge."""
    if not expected.shape.total_size:
        assert not actual.shape.total_size
        return
    for axis, extent in enumerate([size.width, size.height, None, None]):
        span = expected.span(axis)
        assert actual.span(axis) == slice(span.start, min(span.stop, extent or span.stop))


@vectors("roi_pooling_layer", [opencl.CLROIPoolingLayer])
def test_roi_pooling_layer(case, operator, layout):
    src, rois = case["src"], case["rois"]
    info = ROIPoolingLayerInfo(case["pooled_width"], case["pooled_height"], case["spatial_scale"])
    if operator:
        inputs = [(infos(case, layout), src), (TensorInfo(TensorShape(5, len(rois)), DataType.U16), rois)]
        actual = run(operator, inputs, TensorInfo(quantization=quantizations(case)[1]), info).read()
    else:
        actual = reference.roi_pooling_layer(src, rois, info, *quantizations(case))
    assert_same(actual, case["dst"])


@vectors("col2im", [opencl.CLCol2Im], [DataLayout.NCHW])
def test_col2im(case, operator, layout):
    parameters = Size2D(case["convolved_width"], case["convolved_height"]), case["num_groups"]
    if operator:
        actual = run(operator, [(infos(case, layout), case["src"])], TensorInfo(), *parameters).read()
    else:
        actual = reference.col2im(case["src"], *parameters)
    assert_same(actual, case["dst"])


@vectors("prior_box_layer", [opencl.CLPriorBoxLayer])
def test_prior_box_layer(case, operator, layout):
    same_names = ["min_sizes", "variances", "offset", "flip", "clip", "max_sizes", "aspect_ratios"]
    info = PriorBoxLayerInfo(
        *(case[name] for name in same_names), (case["img_size_x"], case["img_size_y"]), (case["step_x"], case["step_y"])
    )
    sizes = [(case[f"{role}_width"], case[f"{role}_height"]) for role in ("layer", "image")]
    if operator:
        inputs = [(TensorInfo(TensorShape(*size).to_layout(layout), DataType.F32, layout), None) for size in sizes]
        actual = run(operator, inputs, TensorInfo(), info).read()[0, 0]
    else:
        actual = reference.prior_box_layer(*(Size2D(*size) for size in sizes), info)
    expected = case["dst_intended" if "auto_step_bug" in case["quirks"] else "dst"]
    assert info.expanded_aspect_ratios == pytest.approx(case["expanded_aspect_ratios"], rel=1e-5)
    # ACL takes its square roots in double precision: two float32 steps at the size of the largest coordinate.
    assert_same(actual, expected, atol=2**-22 * max(largest(expected), 1))


@answers("valid_region_scale")
def test_valid_region(case):
    border = BorderMode.UNDEFINED if case["border_undefined"] else BorderMode.CONSTANT
    info = ScaleKernelInfo(InterpolationPolicy[case["policy"]], border, 0, SamplingPolicy[case["sampling_policy"]])
    source, size = TensorShape(case["src_width"], case["src_height"]), Size2D(case["dst_width"], case["dst_height"])
    expected = right_region(case, case["src_width"], info)
    assert_same_region(reference.scale_valid_region(source, size, info), expected, size)
    assert_same_region(valid_region(TensorInfo(source), TensorShape(size.width, size.height), info), expected, size)


@pytest.mark.parametrize("case", [case for case in load("scaled_dimensions") if case["scaled_dimensions_signed"]])
def test_pooled_size(case):
    info = pad_stride(case)
    axes = [
        Axis(case["width"], case["kernel_width"], info.stride_x, info.left_right, info.rounding),
        Axis(case["height"], case["kernel_height"], info.stride_y, info.top_bottom, info.rounding),
    ]
    counts = zip(case["scaled_dimensions_signed"], axes, strict=True)
    expected = [windows_inside(count, axis.size, axis.stride, axis.pads[0]) for count, axis in counts]
    window = Size2D(case["kernel_width"], case["kernel_height"])
    assert list(pooled_size(TensorShape(case["width"], case["height"]), window, info)) == expected
    assert [len(axis.starts()) for axis in axes] == [max(count, 0) for count in expected]


@answers("padding_calculator")
def test_padding_calculator(case):
    same_names = ["size", "processed_elements", "accessed_elements", "access_offset", "border_size"]
    calculator = PaddingCalculator(*(case[name] for name in same_names), BorderMode[case["border_mode"]])
    include_border = case["option"] and case["option"] == "INCLUDE_BORDER"
    assert asdict(calculator.required_padding(include_border)) == case["padding"]
