import contextlib

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kerncheck.fixtures import uniform
from kerncheck.framework.case import attempt
from kerncheck.framework.model.conditions import OF_DATA, Condition, InTrial, Survey
from kerncheck.framework.model.settings import Settings

FLOATS = [np.float16, np.float32, np.float64, ml_dtypes.bfloat16]


@contextlib.contextmanager
def in_case(stress):
    attempt.current = attempt.Attempt("Case", Settings(), stress)
    try:
        yield np.random.default_rng(0)
    finally:
        attempt.current = None


def draws(condition, *arguments):
    """What `uniform` gives in each trial, with the generator's next number."""
    with in_case(plain := Survey([condition])) as rng:
        uniform(rng, *arguments)
        follower = rng.random()
    for trial in plain.trials(condition):
        with in_case(InTrial(trial, plain)) as rng:
            values = uniform(rng, *arguments)
            assert rng.random() == follower
        yield values


@given(
    st.sampled_from(sorted(OF_DATA)),
    st.sampled_from([*FLOATS, ml_dtypes.float8_e4m3fn, np.int8, np.int32]),
    st.sampled_from([(-1, 1), (0, 1), (2, 120), (-96, -3), (0, 0), (2**-5, 1)]),
    st.sampled_from([(), 0, 1, 50, (3, 4)]),
)
def test_bounds_shape_and_type_always_hold(condition, dtype, bounds, shape):
    for values in draws(condition, shape, dtype, *bounds):
        assert (values.dtype, values.shape) == (dtype, np.empty(shape).shape)
        assert ((bounds[0] <= values) & (values <= bounds[1])).all()


@pytest.mark.parametrize("bounds", [(1e-30, 2e-30), (-1e38, 3e38), (1000.1, 1000.2), (0, None)])
def test_ties_finds_a_grid_in_any_range(bounds):
    (values,) = draws(Condition.TIES, 200, np.float32, *bounds)
    assert 1 < len(np.unique(values)) <= 25


@pytest.mark.parametrize("scale", [1, 2, 16, 127, 128])
def test_ties_tell_round_from_rint_after_scaling(scale):
    (values,) = draws(Condition.TIES, 300, np.float32)
    assert (np.abs(values * scale) % 1 == 0.5).any()
    assert scale == 127 or (np.abs(values * scale) % 2 == 0.5).any()


@pytest.mark.parametrize("dtype", FLOATS)
def test_each_condition_draws_what_it_says(dtype):
    def first(condition):
        return next(draws(condition, 500, dtype)).astype(np.float64)

    assert {0, 0.5, -0.5} <= set(first(Condition.TIES))
    assert first(Condition.OFFSET).min() > 250
    assert 0 < np.abs(first(Condition.TINY)).max() <= float(ml_dtypes.finfo(dtype).smallest_normal)
    assert np.ptp(np.log2(np.abs(first(Condition.WIDE)) + 1e-300)) > 14
    assert np.count_nonzero(~np.isfinite(first(Condition.SPECIAL))) == 3


@pytest.mark.parametrize("condition", [Condition.OFFSET, Condition.TINY])
@pytest.mark.parametrize("arguments", [(np.float32, -1, 1), (np.int32,)])
def test_a_condition_that_would_change_nothing_is_not_tried(condition, arguments):
    assert not list(draws(condition, 5, *arguments))


def under(project, condition, check):
    body = f"from kerncheck.fixtures import uniform\nx = uniform(rng, 64, np.float32)\n{check}"
    return project.body(body, stress=False, under=(condition,))


@pytest.mark.parametrize(
    ("check", "status"),
    [
        ("validate(x + (x > 2) * np.float32(9), x, AbsoluteTolerance(1e-6))", "SUCCESS"),
        ("validate(x + (x > 2) * np.float32(11), x, AbsoluteTolerance(1e-6))", "FAILED"),
        ("validate(x + (x > 2) * np.float32(0.01), x)", "FAILED"),
        ("validate(x + (x > 2) * np.float32(0.01), tracked(x), AbsoluteTolerance(1e-6))", "FAILED"),
        ("validate(x, np.where(x > 1000, np.float32(np.inf), x), UlpTolerance(1))", "SUCCESS"),
        ("validate(x, np.where(x > 1000, np.float32(np.inf), x))", "FAILED"),
    ],
)
def test_only_a_written_tolerance_widens(project, check, status):
    assert under(project, "offset", check).status == status


def test_a_failure_says_what_was_lost(project):
    result = under(
        project, "offset", "validate(np.exp(x) / np.exp(x).sum(), np.exp(v := tracked(x) - x.max()) / np.exp(v).sum())"
    )
    assert (
        "passes plainly, and fails under `offset` (data near 1000): NaN where the reference is finite"
        in result.failures[0].text
    )


def test_a_reference_that_overflows_gets_a_lesser_offset(project):
    check = """e = np.exp(x.astype(np.float64))
validate(np.exp(x) / np.exp(x).sum(), (e / e.sum()).astype(np.float32), RelativeTolerance(1e-5))"""
    assert "(data near 100): NaN where" in under(project, "offset", check).failures[0].text


def test_a_tracked_reference_also_meets_a_negative_offset(project):
    result = under(project, "offset", "e = np.exp(-2 * x)\nvalidate((1 - e) / (1 + e) + 2, np.tanh(tracked(x)) + 2)")
    assert "(data near -200): NaN where" in result.failures[0].text


def test_a_bound_that_goes_blind_under_offset_is_told(project):
    check = "v = tracked(np.tile(x, 1000))\nvalidate(np.float32((v - v.mean()).values), v - v.mean())"
    assert "zeros would pass" in under(project, "offset", check).obstacles["offset"]


def test_data_that_are_not_from_uniform_are_told(project):
    result = project.body("expect(rng.standard_normal() < 9)", stress=False, under=("ties",))
    assert result.obstacles == {"ties": "the case draws nothing from uniform"}


def test_a_reference_that_raises_on_the_data_is_an_obstacle(project):
    result = under(project, "offset", "import math\nexpect(math.exp(100 * x[0]) >= 0)")
    assert (result.status, result.conditions) == ("SUCCESS", [])
    assert result.obstacles == {"offset": "on such data the case raises OverflowError: math range error"}


def test_tiny_finds_a_reciprocal_that_overflows(project):
    check = "top = np.abs(x).max()\nvalidate(x * (1 / top), x / top, UlpTolerance(2))"
    assert "(subnormal data): Infinity where" in under(project, "tiny", check).failures[0].text


def test_tiny_spares_a_build_that_flushes(project):
    check = """from kerncheck.backends.opencl import Kernel, output
source = "kernel void f(global float *x, global float *y) { y[get_global_id(0)] = 2 * x[get_global_id(0)]; }"
Kernel.from_source(source, "f", options=["-cl-denorms-are-zero"])(x, y := output(64, np.float32), global_size=64)
validate(y, 2 * x)"""
    result = under(project, "tiny", check)
    assert (result.status, list(result.obstacles)) == ("SUCCESS", ["tiny"])


PRODUCTS = """
from kerncheck.backends.cpu import Kernel, output
from kerncheck.fixtures import uniform
def computed(code, *inputs, size=64, dtype=np.float32):
    y = output(size, dtype)
    source = f"#include <math.h>\\nvoid f(float *a, float *b, void *y_) {{ {TYPES[dtype]} *y = y_; {code} }}"
    Kernel.from_source(source, "f")(*inputs, y)
    return y
TYPES = {np.float32: "float", np.float16: "_Float16"}
EACH = "for (int i = 0; i < 64; i++) "
DOT = EACH + "{ float s = 0; for (int k = 0; k < 64; k++) s += a[64 * i + k] * b[k]; y[i] = s; } "
NAIVE = "float t = 0; " + EACH + "t += y[i] = expf(y[i]); " + EACH + "y[i] /= t;"
SOFTMAX = "float m = -INFINITY; " + EACH + "m = fmaxf(m, y[i]); " + EACH + "y[i] -= m; " + NAIVE
def softmax(s): return (e := np.exp(s - s.max())) / e.sum()

@test_case("Case", DatasetMode.ALL, make("Round", range(8)))
def _(round, rng):
    a, b = uniform(rng, (64, 64), np.float32), uniform(rng, 64, np.float32)
    a64, b64 = a.astype(float), b.astype(float)
    CHECK
"""


def verdicts(project, check):
    """Of eight draws, under the default conditions."""
    results = project.execute(PRODUCTS.replace("CHECK", check))
    return [(result.status, *result.failing_conditions) for result in results]


@pytest.mark.parametrize(
    "check",
    [
        "np.testing.assert_allclose(computed(DOT, a, b), a64 @ b, atol=1e-4, rtol=0)",
        "assert np.abs(computed(DOT, a, b) - a64 @ b).max() < 1e-4",
        "np.testing.assert_allclose(a64 @ b, computed(DOT, a, b, dtype=np.float16), atol=1e-2)",
        "np.testing.assert_allclose(np.float32(computed(DOT, a, b, dtype=np.float16)), a64 @ b, atol=1e-2)",
        "r = np.exp(b64 / 2); assert np.allclose(computed(EACH + 'y[i] = expf(b[i] / 2);', a, b), r)",
        "r = np.exp(b64 / 2); expect(np.allclose(computed(EACH + 'y[i] = expf(b[i] / 2);', a, b), r))",
        "expect(np.allclose(computed(DOT, a, b, dtype=np.float16), a64 @ b, atol=1e-2))",
        "assert np.abs(computed(EACH + 'y[i] = expf(b[i]);', a, b) - np.exp(b)).max() < 1e-5",
        "validate(computed(EACH + 'y[i] = sinf(a[i] * b[i]);', a, b), np.float32(np.sin(a64[0] * b)), "
        "AbsoluteTolerance(1e-6))",
        "assert validate(computed(DOT + SOFTMAX, a, b), np.float32(softmax(a64 @ b)), AbsoluteTolerance(1e-5))",
        "a[:] = a[0] + (a - a[0]) / 1024; "
        "validate(computed(DOT + SOFTMAX, a, b), np.float32(softmax(a.astype(float) @ b)), AbsoluteTolerance(1e-5))",
        "validate(computed(EACH + 'y[i] = floorf(b[i] * 10.1f);', a, b), np.float32(np.floor(b64 * np.float32(10.1))))",
        "np.linalg.cholesky(np.diag(np.abs(b64))); expect(True)",
    ],
)
def test_a_correct_kernel_with_a_written_check_passes_on_harsh_data(project, check):
    assert verdicts(project, check) == 8 * [("SUCCESS",)]


VARIANCE = "float s = 0, q = 0; for (int i = 0; i < 64; i++) s += b[i], q += b[i] * b[i]; "
VARIANCE += "for (int i = 0; i < 64; i++) y[i] = (b[i] - s / 64) / sqrtf(fabsf(q / 64 - s * s / 4096) + 1e-5f);"


@pytest.mark.parametrize(
    ("check", "condition"),
    [
        ("np.testing.assert_allclose(computed(EACH + 'y[i] = b[i];' + NAIVE, a, b), softmax(b64), 1e-5)", "offset"),
        ("assert np.abs(computed(EACH + 'y[i] = b[i];' + NAIVE, a, b) - softmax(b64)).max() < 1e-5", "offset"),
        ("assert np.allclose(computed(EACH + 'y[i] = log1pf(expf(b[i]));', a, b), np.logaddexp(0, b))", "offset"),
        ("validate(computed(DOT + NAIVE, a, b), np.float32(softmax(a64 @ b)), AbsoluteTolerance(1e-5))", "offset"),
        (
            f"validate(computed({VARIANCE!r}, a, b), np.float32((b64 - b64.mean()) / np.sqrt(b64.var() + 1e-5)), "
            "AbsoluteTolerance(1e-4))",
            "offset",
        ),
        ("validate(computed(EACH + 'y[i] = b[i] >= 0;', a, b), np.float32(b > 0), AbsoluteTolerance(1e-6))", "ties"),
        ("np.testing.assert_allclose(computed(EACH + 'y[i] = b[i] >= 0;', a, b), b > 0)", "ties"),
    ],
)
def test_a_faulty_kernel_with_a_written_check_still_fails(project, check, condition):
    assert verdicts(project, check).count(("FAILED", condition)) >= 7  # a variance can come out right by luck


def test_a_failing_assert_of_numpys_is_placed_in_the_suite(project):
    assert project.body("np.testing.assert_allclose([1], [2])").failures[0].where == "suite.py:4"


def test_what_was_put_down_to_the_data_is_told(project):
    check = "np.testing.assert_allclose(x + np.float32(x[0] > 2), x)"
    assert "only NaN and infinity were looked for" in under(project, "offset", check).obstacles["offset"]
