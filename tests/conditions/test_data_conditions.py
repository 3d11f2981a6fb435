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
    return project.body(body, under=(condition,))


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
    result = project.body("expect(rng.standard_normal() < 9)", under=("ties",))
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
