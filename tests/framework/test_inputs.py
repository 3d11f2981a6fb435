"""A failure shows the inputs behind it, and says which of their values are to blame."""

import math
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes

from kerncheck.framework.checks.elements import element_type
from kerncheck.framework.checks.inputs import Inputs, in_full, inputs_at, lined_up, spans_of
from kerncheck.framework.model.spans import common_span
from kerncheck.framework.reports.groups import group_failures

KERNEL = """
    from kerncheck.backends.cpu import Kernel, output
    def launched(body, x, n=None):
        source = "#include <math.h>\\nvoid f(const float *x, float *y, int n) { for (int i = 0; i < n; i++) %s; }"
        Kernel.from_source(source % body, "f")(x, y := output(x.shape, x.dtype), x.size)
        return y
"""
TABLE = """
    @test_case("T", dataset=make("N", [1, 3, 64, 67, 500, 1001]) * make("Scale", [1, 50, 100, 400]))
    def _(n, scale, rng):
        x = (scale * rng.uniform(-1, 1, n)).astype(np.float32)
        x[2::9] = 0
        validate(launched({body!r}, x), np.tanh(tracked(x)))
"""


def summaries(project, body):
    results = project.execute(KERNEL + TABLE.format(body=body), stress=False)
    return [group.summary.partition("failed: ")[2] for group in group_failures(results, ["T"])]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("y[i] = fabsf(x[i]) > 88.72f ? NAN : tanhf(x[i])", r"\|x\| > 8[89]\.\d+"),
        ("y[i] = x[i] == 0 ? 1 : tanhf(x[i])", "x = 0"),
        ("y[i] = fabsf(tanhf(x[i]))", "x < 0"),
        ("y[i] = x[i] > 20 && x[i] < 30 ? 2 : tanhf(x[i])", r"20\.?\d* < x < (30|29\.\d+)"),
    ],
)
def test_a_fault_of_some_values_is_one_group(project, body, words):
    (summary,) = summaries(project, body)
    assert re.fullmatch(f"all where {words}(, and all with .*)?", summary)


@pytest.mark.parametrize("body", ["y[i] = i < n / 4 * 4 ? tanhf(x[i]) : 7", "y[i] = i % 3 ? tanhf(x[i]) : 7"])
def test_a_fault_of_some_places_is_not_blamed_on_values(project, body):
    assert not any("where" in summary for summary in summaries(project, body))


@pytest.mark.parametrize(("wrong", "is_of_values"), [("x[i] > 88.72f", True), ("i >= n / 8 * 8", False)])
def test_sorted_data_tell_values_from_places_by_their_cases(project, wrong, is_of_values):
    body = f"y[i] = {wrong} ? 7 : tanhf(x[i])"
    suite = TABLE.format(body=body).replace("rng.uniform(", "np.linspace(").replace("x[2::9] = 0", "")
    groups = list(group_failures(project.execute(KERNEL + suite, stress=False), ["T"]))
    assert [("all where x > 88.7" in group.summary, "where" in group.summary) for group in groups] == [
        (is_of_values, is_of_values)
    ]


def test_a_square_product_shows_rows_and_columns(project):
    text = (
        project.body("""
        a, b = np.float32([[1, 2], [3, 4]]), np.float32([[5, 6], [7, 8]])
        validate(np.float32([[19, 0], [43, 50]]), tracked(a) @ b)
    """)
        .failures[0]
        .text
    )
    assert "a[0, :] is from 1 to 2" in text and "b[:, 1] is from 6 to 8" in text


@pytest.mark.parametrize("second_fault", ["y[0] = 9", "validate(np.where((x < 0) & other, 9, x), tracked(x) * 1)"])
def test_a_rule_takes_in_no_case_that_has_another_fault(project, second_fault):
    results = project.execute(f"""
        @test_case("T", dataset=make("Other", [0, 1]) * make("N", [90, 100, 110, 120]))
        def _(other, n, rng):
            x = rng.uniform(-1, 1, n).astype(np.float32)
            x[0] = 0.9
            y = np.where((x > 0.5) & (not other or "validate" in {second_fault!r}), 9, x)
            {second_fault}
            validate(y, tracked(x) * 1)
    """)
    first, second = (group.summary for group in group_failures(results, ["T"]))
    assert first.startswith("4 of 8 failed: all where x > 0.5") and second == "4 more of 8 failed"


def test_a_second_fault_keeps_its_own_group(project):
    first, second = summaries(project, "y[i] = x[i] > 90 || (n == 67 && i > 63) ? 7 : tanhf(x[i])")
    assert (first[:15], second) == ("all where x > 9", "all with N=67")


@pytest.mark.parametrize("reference", ["2 * tracked(x)", "2 * x"])
def test_a_wrong_element_shows_the_inputs_by_their_names(project, reference):
    (result,) = project.execute(f"""{KERNEL}
    def check(y, reference): validate(y, reference)
    @test_case("T")
    def _():
        x, unrelated = np.float32([[1, 2, 3], [4, 5, 6]]), np.ones((2, 3), np.float32)
        check(launched("y[i] = i == 4 ? 0 : 2 * x[i]", x), {reference})
    """)
    assert "\n  where x[1, 1] = 5.0\n" in result.failures[0].text


@pytest.mark.parametrize(
    ("own", "index", "shape", "words"),
    [
        ((6,), (1, 1), (2, 3), "a[4] = 4"),
        ((3,), (1, 2), (2, 3), "a[2] = 2"),
        ((2, 1), (1, 2), (2, 3), "a[1, 0] = 1"),
        ((2, 5), (1, 2), (2, 3), "a[1, :] is from 5 to 9"),
        ((5, 3), (1, 2), (2, 3), "a[:, 2] is from 2 to 14"),
        ((2, 5), (1,), (2,), "a[1, :] is from 5 to 9"),
        ((7,), (), (), "a is from 0 to 6"),
        ((3,), (1, 2), (3, 3), "a[2] = 2; a[1] = 1"),
        ((3,), (0, 2, 1, 1), (1, 3, 2, 2), "a[2] = 2"),
        ((3, 3), (1,), (3,), "a[1, :] is from 3 to 5; a[:, 1] is from 1 to 7"),
    ],
)
def test_an_input_that_does_not_line_up_shows_its_row(own, index, shape, words):
    assert inputs_at(index, shape, Inputs({"a": np.arange(math.prod(own)).reshape(own)})) == words


@pytest.mark.parametrize(("index", "side"), [("i + 1", "past the end"), ("i - 2", "before the start")])
def test_a_nan_from_a_guard_band_is_traced(project, index, side):
    (result,) = project.execute(f"""{KERNEL}
    @test_case("T")
    def _():
        x = np.ones(9, np.float32)
        y = launched("y[i] = x[{index}]", x)
        with np.errstate(all="raise"):
            validate(launched("y[i] = 2 * x[i]", y), 2 * x)
    """)
    assert f"This NaN comes from {side} of `x` in f" in result.failures[0].text


def test_a_nan_of_the_kernels_own_is_not(project):
    (result,) = project.execute(f"""{KERNEL}
    test_case("T")(lambda: validate(launched("y[i] = sqrtf(-x[i])", np.ones(9, np.float32)), np.ones(9, np.float32)))
    """)
    assert "is NaN" in result.failures[0].text and "comes from" not in result.failures[0].text


def test_nor_is_the_nan_that_a_gpu_gives_for_any_other(project):
    result = project.body("""
        from kerncheck.backends.cpu import Kernel, output
        x, y = np.ones(4, np.float16), output(1, np.float16)
        Kernel.from_source("void f(const _Float16 *x, _Float16 *y) { *(short *)y = 0x7FFF; }", "f")(x, y)
        validate(y, x[:1])
    """)
    assert (result.status, "comes from" in result.failures[0].text) == ("FAILED", False)


def test_a_variable_that_only_claims_to_be_an_array_is_passed_over(project):
    result = project.body("""
        from numpy.typing import NDArray
        Floats, x = NDArray[np.float32], np.float32([1, 2])
        validate(x + 1, tracked(x))
    """)
    assert (result.status, "where x" in result.failures[0].text) == ("FAILED", True)


def test_shrink_prints_the_input(project):
    project.write(KERNEL + TABLE.format(body="y[i] = x[i] == 0 ? 1 : tanhf(x[i])"))
    assert re.search(r"\n    x = \[\S+, \S+, 0\.0]\n", project.cli("shrink", "suite.py").stdout)


SHAPES = array_shapes(min_dims=0, max_dims=4, max_side=3)


@given(SHAPES, SHAPES, st.sampled_from(["bool", "uint64", "bfloat16", "float8_e4m3fn", "float64"]), st.booleans())
def test_any_input_can_be_shown_beside_any_result(own, shape, dtype, has_products):
    inputs = Inputs({"a": np.ones(own, element_type(dtype))}, has_products)
    assert inputs_at(tuple(extent - 1 for extent in shape), shape, inputs).startswith("a")
    assert in_full("a", inputs.arrays["a"]).startswith("a = ")
    for _, values in lined_up(inputs, shape):
        assert [span.low for span in spans_of("a", values, np.ones(shape, bool), None, 1)] == [1, 1]


def holds(words, x):
    """Reads a span as a person would."""
    expression = words.replace("|x|", "abs(x)").replace("x is NaN", "x != x").replace(" = ", " == ")
    return eval(expression, {"x": x, "inf": math.inf})


# Without bounds, Hypothesis draws wider floats and rejects most of them.
HALVES = st.floats(-65504, 65504, width=16) | st.sampled_from([np.inf, -np.inf, np.nan])
ELEMENTS = st.tuples(HALVES, st.booleans())


@given(st.lists(st.lists(ELEMENTS, min_size=1, max_size=30), min_size=1, max_size=4), HALVES)
def test_what_is_said_of_wrong_elements_is_true_of_each(cases, limit):
    tables = []
    for case in cases:
        x = np.array([value for value, _ in case] * 3)
        wrong = np.array([value > limit or (is_wrong and len(case) % 2 == 0) for value, is_wrong in case] * 3)
        if wrong.any():
            spans = list(spans_of("x", x, wrong, None, 1))
            assert all(holds(str(span), value) for span in spans if span.is_telling for value in x[wrong].tolist())
            tables.append((x[wrong].tolist(), spans))
    if common := common_span([spans for _, spans in tables]):
        assert all(holds(str(common[0]), value) for place in common[1] for value in tables[place][0])
