"""ACL's precommit rows with ACL's tolerances, on our kernels and inputs: the peer for our mutation score."""

from kerncheck import datasets
from kerncheck.backends.opencl import CLCol2Im, CLPoolingLayer, CLPriorBoxLayer, CLROIPoolingLayer, CLScale
from kerncheck.core import DataType, InterpolationPolicy, QuantizationInfo, TensorShape
from kerncheck.fixtures import Col2ImFixture, PoolingLayerFixture, PriorBoxFixture, ROIPoolingLayerFixture, ScaleFixture
from kerncheck.framework import AbsoluteTolerance, RelativeTolerance, combine, make, table, test_case, validate

F32, F16, QASYMM8 = DataType.F32, DataType.F16, DataType.QASYMM8


def declare(name, fixture, rows, data_type, tolerance=None, share=0):
    @test_case(f"{name}/{data_type}", dataset=rows * make("DataType", data_type), fixture=fixture)
    def _(fixture):
        region = getattr(fixture, "valid_region", None)
        validate(fixture.target, fixture.reference, tolerance, tolerance_number=share, valid_region=region)


roi, rows = ROIPoolingLayerFixture(CLROIPoolingLayer), datasets.small_rois
declare("Roi", roi, rows, F32, RelativeTolerance(0.01) | AbsoluteTolerance(0.001), 0.02)
quantizations = [(QuantizationInfo(1 / 255, 127), QuantizationInfo(2 / 255, 120))]
rows *= table(["InputQuantizationInfo", "OutputQuantizationInfo"], quantizations)
declare("Roi", roi, rows, QASYMM8, AbsoluteTolerance(1))

rows = datasets.small_prior_boxes * datasets.data_layouts
declare("PriorBox", PriorBoxFixture(CLPriorBoxLayer), rows, F32, AbsoluteTolerance(1e-5))

# ACL's pooling suite compares nothing. These are the tolerances that it declares.
rows = combine(datasets.small_pooling_shapes, datasets.pooling_types, datasets.pooling_windows)
declare("Pooling", PoolingLayerFixture(CLPoolingLayer), rows, F32, AbsoluteTolerance(0.001))
declare("Pooling", PoolingLayerFixture(CLPoolingLayer), rows, F16, AbsoluteTolerance(0.01))

scale = ScaleFixture(CLScale)
policies = make("InterpolationPolicy", [InterpolationPolicy.NEAREST_NEIGHBOR, InterpolationPolicy.BILINEAR])
rows = combine(
    datasets.small_shapes, datasets.data_layouts, policies, datasets.border_modes, datasets.sampling_policies
)
declare("Scale", scale, rows, F32, RelativeTolerance(0.01), 0.01)
declare("Scale", scale, rows, F16, RelativeTolerance(0.1))
declare("Scale", scale, rows, DataType.U8, AbsoluteTolerance(1))
declare("Scale", scale, rows, DataType.S16, AbsoluteTolerance(1), 0.01)
declare("Scale", scale, rows * make("QuantizationInfo", QuantizationInfo(0.5, -10)), QASYMM8, AbsoluteTolerance(1))

for data_type, channels, groups in (F32, [8, 17, 7], [1, 3]), (F16, [17], 3), (QASYMM8, [17], 3):
    shapes = make("InputShape", [TensorShape(count, 16, 3) for count in channels])
    rows = combine(shapes, make("ConvolvedWidth", 4), make("ConvolvedHeight", 4), make("Groups", groups))
    declare("Col2Im", Col2ImFixture(CLCol2Im), rows, data_type)
