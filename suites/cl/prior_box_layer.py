"""CL/PriorBoxLayer."""

from kerncheck.backends.opencl import CLPriorBoxLayer
from kerncheck.core import DataLayout, DataType, PriorBoxLayerInfo, TensorInfo, TensorShape
from kerncheck.datasets import data_layouts, large_prior_boxes, small_prior_boxes, tensor_paddings
from kerncheck.fixtures import PriorBoxFixture
from kerncheck.framework import (
    DatasetMode,
    Fixture,
    combine,
    expect_equal,
    make,
    table,
    test_case,
    test_suite,
    validate,
)

from ..shared.common import NOT_GIVEN, tensor, validate_known_answer

fixture = PriorBoxFixture(CLPriorBoxLayer)

layer, halves = tensor(10, 10, 2), tensor(10, 10, 2, of=DataType.F16)
four_priors = PriorBoxLayerInfo([0], [0], 0, clip=True, max_sizes=[0], aspect_ratios=[0], img_size=(8, 8))
plain = PriorBoxLayerInfo([30], [0.1], 0.5)
rules = table(
    ["Input1Info", "Input2Info", "OutputInfo", "PriorBoxInfo", "Rule"],
    [
        (layer, layer, tensor(1600, 2), four_priors, None),
        (layer, layer, tensor(1000, 2), four_priors, "output_shape"),
        (layer, layer, tensor(1200, 2), four_priors, "output_shape"),
        (layer, layer, tensor(1600, 3), four_priors, "output_shape"),
        (layer, layer, tensor(1600, 2, of=DataType.F16), four_priors, "output_type"),
        (layer, layer, NOT_GIVEN, plain, None),
        (halves, halves, NOT_GIVEN, plain, "input_type"),
        (NOT_GIVEN, layer, NOT_GIVEN, plain, "input_empty"),
        (tensor(2**14, 2**14), layer, NOT_GIVEN, plain, "too_large"),
        (layer, halves, NOT_GIVEN, plain, "inputs_differ"),
        (layer, layer.replace(data_layout=DataLayout.NHWC), NOT_GIVEN, plain, "inputs_differ"),
        (layer, NOT_GIVEN, NOT_GIVEN, plain, "image_size"),
        (layer, layer, NOT_GIVEN, plain.replace(variances=[0.1, 0.2]), "variances"),
        (layer, layer, NOT_GIVEN, plain.replace(variances=[]), "variances"),
        (layer, layer, NOT_GIVEN, plain.replace(steps=(8, -1)), "steps"),
        (layer, layer, NOT_GIVEN, plain.replace(min_sizes=[]), "min_sizes"),
        (layer, layer, NOT_GIVEN, plain.replace(max_sizes=[40, 50]), "max_sizes_count"),
        (layer, layer, NOT_GIVEN, plain.replace(max_sizes=[29]), "max_below_min"),
    ],
)

two_sizes = PriorBoxLayerInfo([16, 40], [0.1, 0.2, 0.3, 0.4], 0.25, aspect_ratios=[2, 3])
infos = make(
    "Info",
    [
        plain,
        two_sizes,
        two_sizes.replace(flip=False, steps=(8, 16)),
        two_sizes.replace(clip=True, max_sizes=[32, 148], img_size=(96, 64)),
        two_sizes.replace(aspect_ratios=[2, 1, 0.5], img_size=(96, 0), steps=(0, 16)),  # repeats; half a pair
    ],
)
layers = table(
    ["In", "Image"], [(TensorShape(5, 3, 2), TensorShape(110, 70, 3)), (TensorShape(33, 6), TensorShape(300, 200))]
)

_square = PriorBoxLayerInfo([8], [0.5], 0.5, img_size=(32, 64))
known_answers = table(
    ["In", "Info", "Expected"],
    [
        # Each axis has its own step, given or derived.
        (TensorShape(1, 1), _square.replace(steps=(8, 16)), [[0, 1 / 16, 1 / 4, 3 / 16], [0.5] * 4]),
        (TensorShape(2, 1), _square, [[1 / 8, 7 / 16, 3 / 8, 9 / 16, 5 / 8, 7 / 16, 7 / 8, 9 / 16], [0.5] * 8]),
        (TensorShape(1, 1), _square.replace(min_sizes=[48], clip=True), [[0, 1 / 8, 1, 7 / 8], [0.5] * 4]),
    ],
)


def matches_reference(fixture: Fixture) -> None:
    # Exact: both sides take the same correctly rounded float32 steps.
    validate(fixture.target, fixture.reference)


with test_suite("CL"), test_suite("PriorBoxLayer"):

    @test_case("Validate", DatasetMode.ALL, rules)
    def _(
        input1_info: TensorInfo,
        input2_info: TensorInfo,
        output_info: TensorInfo,
        prior_box_info: PriorBoxLayerInfo,
        rule: str | None,
    ) -> None:
        expect_equal(CLPriorBoxLayer.validate(input1_info, input2_info, output_info, prior_box_info).rule, rule)

    with test_suite("Float"), test_suite("FP32"):
        kinds = make("DataType", DataType.F32) * data_layouts
        test_case("RunSmall", DatasetMode.PRECOMMIT, small_prior_boxes * kinds, fixture=fixture)(matches_reference)
        test_case("RunLarge", DatasetMode.NIGHTLY, large_prior_boxes * kinds, fixture=fixture)(matches_reference)

    with test_suite("Edges"):
        rows = combine(layers, infos, data_layouts, tensor_paddings)
        test_case("Options", DatasetMode.ALL, rows, fixture=fixture)(matches_reference)
        test_case("KnownAnswers", DatasetMode.ALL, known_answers, fixture=fixture)(validate_known_answer)
