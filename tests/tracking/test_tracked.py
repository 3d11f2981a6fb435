import ml_dtypes
import numpy as np
import pytest
import scipy.special
from numpy.lib.stride_tricks import sliding_window_view

from kerncheck.framework import AbsoluteTolerance, UlpTolerance, UsageError, tracked, validate

X = np.random.default_rng(0).uniform(0.1, 0.9, (4, 6)).astype(np.float32)


def accumulated(x):
    total = np.zeros_like(x[0])
    for row in x:
        total += row * 0.3
    return total


def written_through_a_view(x):
    result = x.copy()
    result[1:3][:, ::2] *= 3
    result[result > 0.5] = 0.25
    return result


FORMULAS = [
    lambda x: (1 - x) / (2 + x) * -(x**3) + 2**x + x**x,
    lambda x: np.logaddexp(x, 1 - x) + scipy.special.expit(x) + np.reciprocal(x) + np.square(x),
    lambda x: np.clip(x, 0.3, 0.6) + x.clip(max=0.5) + np.where((x > 0.2) & ~(x > 0.7), x, 0),
    lambda x: (
        x.sum() + x.mean(0) + x.var(1, ddof=1, keepdims=True) + np.std(x, (0, 1)) + x.min() + np.max(x, -1)[:, None]
    ),
    lambda x: np.cumsum(x) + x.cumsum(0).ravel(),
    lambda x: x @ x.T + np.dot(x, X.T) + np.einsum("ik,jk", x, x) + np.tensordot(x, x, ([1], [1])) + np.inner(x, x),
    lambda x: np.einsum("...k,k->...", x, x[0]) + np.outer(x[:, 0], x[0]).sum(1),
    lambda x: np.round(7 * x) + np.floor(9 * x) + (5 * x).astype(np.int32) + np.round(x, 1) + x % 0.25,
    lambda x: x[::-1, [0, 2]].T.reshape(2, 2, 2).swapaxes(0, 2)[None].squeeze().flatten(),
    lambda x: np.pad(x, 1) + np.pad(x, 1, "edge") + np.pad(x, 1, constant_values=0.5),
    lambda x: np.concatenate([x, X], 1) + np.hstack([x, x]) + np.tile(x, 2) + np.stack(np.split(x, 2)).sum(),
    lambda x: sliding_window_view(np.pad(x, 1, constant_values=-np.inf), (3, 3)).max((2, 3)),
    lambda x: np.take_along_axis(x, x.argmax(1, keepdims=True), 1) + np.tril(x) + np.roll(x, 1, 0),
    lambda x: np.where(np.arange(6) < 2, -np.inf, x).max(1),
    lambda x: x / np.linalg.norm(x, axis=1, keepdims=True),
    accumulated,
    written_through_a_view,
]


@pytest.mark.parametrize("formula", FORMULAS)
def test_its_values_are_numpys(formula):
    np.testing.assert_allclose(formula(tracked(X)).values, formula(X.astype(np.float64)), rtol=1e-7)


@pytest.mark.parametrize("formula", FORMULAS)
def test_it_accepts_float32_and_refuses_a_small_error(formula):
    reference, target = formula(tracked(X)), formula(X).astype(np.float32)
    assert validate(target, reference)
    with pytest.raises(AssertionError, match="times the bound"):
        validate(target * np.float32(1.0002), reference)


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (scipy.special.softmax, r"write x.apply\(softmax, ...\)"),
        (np.asarray, "would drop its formula"),
        (lambda x: float(x[0, 0]), "would drop its formula"),
        (lambda x: np.add(X, x, out=X.copy()), "would drop its formula"),
        (lambda x: np.add.at(X.copy(), 0, x[0]), "would drop its formula"),
        (lambda x: X[x * 0.1 * 10 > x], "could get another answer"),
        (lambda x: validate(x, X), "The target is tracked"),
        (lambda x: validate(X, np.fft.fft(x)), "The reference is complex"),
        (lambda x: tracked(X, np.int8), "precision is the type that the kernel computes in"),
        (lambda x: tracked(X, math="quick"), "strict, fast, glsl"),
        (lambda x: tracked(np.zeros(2, "f4, f4")), "Only numbers"),
    ],
)
def test_the_formula_is_never_dropped_in_silence(step, words):
    with pytest.raises(UsageError, match=words):
        step(tracked(X))


def is_accepted(target, reference, *arguments, **options):
    try:
        return validate(target, reference, *arguments, **options)
    except AssertionError:
        return False


def test_moving_and_picking_allow_no_error():
    assert not is_accepted(np.nextafter(X, 1).T, np.maximum(tracked(X), 0).T)


def test_whole_numbers_add_up_exactly():
    x = np.arange(2000, dtype=np.float32)
    assert not is_accepted(x.sum() + 1, tracked(x).sum())


def test_a_close_rounding_may_go_either_way_but_no_further():
    reference = np.rint(tracked(np.float32([0.25])) * 10.0000001)
    assert [is_accepted(np.int8([answer]), reference) for answer in range(1, 5)] == [False, True, True, False]


@pytest.mark.parametrize("scaled", [lambda x: x * 4, lambda x: x / 0.25, lambda x: x * 12 - 5])
def test_a_step_with_an_exact_result_keeps_an_exact_half(scaled):
    reference = np.rint(scaled(tracked(np.float32([0.625]))))
    assert [is_accepted(np.int8([answer]), reference) for answer in (2, 3)] == [True, False]


@pytest.mark.parametrize(
    "formula",
    [lambda x: x, lambda x: x @ x // 7, lambda x: (x * 3).astype(np.int16) + x.max(), lambda x: np.cumsum(x) % 1001],
)
def test_a_formula_of_integers_is_exact_and_wraps(formula):
    x = np.array([2**24 + 1, 2**25 - 3, -5])
    target = np.asarray(formula(x)).astype(np.int32)
    assert [is_accepted(found, formula(tracked(x))) for found in (target, target + 1)] == [True, False]


def test_integers_may_be_added_as_floats_if_the_formula_says_so():
    x = np.int32([2**24 + 1, 2])
    references = tracked(x, np.float32).sum(), (tracked(x) * 1.0).sum().astype(np.int32), tracked(x).sum()
    assert [is_accepted(np.int32(2**24 + 2), reference) for reference in references] == [True, True, False]


@pytest.mark.parametrize(
    ("steps", "status"),
    [
        ("launch(); validate(y, tracked(y))", "FAILED"),
        ("launch(); validate(y, np.maximum(tracked(y), 0))", "FAILED"),
        ("launch(); validate(y, np.where(tracked(y) > 0, tracked(y), 0))", "FAILED"),
        ("launch(); validate(y, abs(tracked(y.astype(np.float64))))", "FAILED"),
        ("launch(); old = y.copy(); launch(); validate(y, abs(tracked(old)))", "SUCCESS"),
        ("launch(); validate(y, 0 * tracked(x) + y)", "FAILED"),
        ("launch(); validate(y[1], abs(tracked(y))[1])", "FAILED"),
        ("v = tracked(y); launch(); validate(y, np.maximum(v, 0))", "SUCCESS"),
        ("launch(); validate(y, tracked(y).T)", "SUCCESS"),
        ("launch(); validate(y[1], 1 * tracked(y)[0])", "SUCCESS"),
    ],
)
def test_a_reference_that_comes_from_the_target_checks_nothing(project, steps, status):
    result = project.body(f"""
        from kerncheck.backends.cpu import Kernel, inout
        x = np.ones((3, 3), np.float32)
        y, launch = inout(x), lambda: Kernel.from_source("void f(float *y) {{}}", "f")(y)
        {steps}
    """)
    assert result.status == status
    assert {failure.kind for failure in result.failures} <= {"self_comparison"}


def test_a_computed_zero_may_have_either_sign_and_a_given_one_only_its_own():
    x = tracked(np.float32([[0, 0]]))
    given, computed = x[:, 0], np.maximum(x.sum(1), -1)
    assert [is_accepted(np.float32([-np.pi / 2]), np.arctan(1 / zero)) for zero in (given, computed)] == [False, True]
    assert [is_accepted(np.float32([-np.pi]), np.arctan2(zero, -1)) for zero in (given, computed)] == [False, True]


def test_halves_that_make_a_whole_may_still_be_rounded_in_another_order():
    a, c = np.float16([999.5]), np.float16([41])
    assert is_accepted(a + c + a + c + a + a, (x := tracked(a, np.float16)) + x + c + c + x + x)
    assert is_accepted(np.sin(np.float32(a + c + (a - c))).astype(np.float16), np.sin(x + x + c - c))


def test_an_exact_half_is_rounded_to_even():
    reference = np.rint(tracked(np.float32([2.5])))
    assert [is_accepted(np.int8([answer]), reference) for answer in (2, 3)] == [True, False]


@pytest.mark.parametrize(("scale", "accepted"), [(None, [0]), (0.3, [0, 2])])
def test_argmax_takes_the_first_of_equals_and_any_close_rival(scale, accepted):
    x = tracked(np.float32([[0.7, 0.1, 0.7]]))
    reference = (x * scale if scale else x).argmax(1)
    assert [index for index in range(-1, 4) if is_accepted(np.int32([index]), reference)] == accepted


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2])
def test_narrow_storage_adds_one_rounding(dtype):
    x = X.astype(dtype)
    target = np.exp(x.astype(np.float32)).astype(dtype)
    next_up = (target.view(f"u{target.itemsize}") + 1).view(dtype)
    assert [is_accepted(found, np.exp(tracked(x))) for found in (target, next_up)] == [True, False]


def test_an_accumulator_of_f16_fails_unless_that_is_the_precision():
    x = np.full(600, 0.1, np.float16)
    target = np.cumsum(x, dtype=np.float16)[-1]
    assert [is_accepted(target, tracked(x, precision).sum()) for precision in (None, np.float16)] == [False, True]


def test_astype_allows_a_rounding_on_the_way():
    target = (X * 0.3).astype(np.float16).astype(np.float32) * 3
    references = (tracked(X) * 0.3).astype(np.float16) * 3, tracked(X) * 0.3 * 3
    assert [is_accepted(target, reference) for reference in references] == [True, False]


def test_a_step_after_a_cast_is_not_forgotten():
    assert is_accepted(-X.astype(np.float16), -tracked(X).astype(np.float16))


def test_an_overflow_passes_only_where_the_formula_has_one():
    x, nan = tracked(np.float32([100, 0])), np.float32([np.nan, 0.5])
    assert [is_accepted(nan, e / (1 + e)) for e in (np.exp(x), np.exp(np.minimum(x, 20)))] == [True, False]


def test_a_tolerance_and_a_mask_add_to_the_bound():
    target = np.where(X > 0.5, 9, X + 0.01)
    assert is_accepted(target, tracked(X), AbsoluteTolerance(0.02), mask=tracked(X) <= 0.5)
    assert not is_accepted(target, tracked(X), mask=X <= 0.5)


def test_an_unwritten_element_fails_even_where_nan_is_allowed(project):
    result = project.body("""
        from kerncheck.backends.cpu import output
        validate(output(1, np.float32), np.log(tracked(np.float32([-1]))))
    """)
    assert [failure.kind for failure in result.failures] == ["nan_reference", "never_written"]


def test_a_bound_that_takes_any_number_fails(project):
    result = project.body("""
        x = tracked(np.float32([0.1, 0.2]))
        validate(np.float32([5, -7]), 1 / (x * 0.3 - x * 0.3))
    """)
    assert [failure.kind for failure in result.failures] == ["boundless"]


def test_an_array_of_tolerances_follows_the_elements():
    reference, bounds = np.zeros((2, 3)), AbsoluteTolerance(np.array([0, 1, 2]))
    assert is_accepted(reference + np.array([0, 1, 2]), reference, bounds | UlpTolerance(1))
    with pytest.raises(AssertionError, match=r"Worst at \[0, 1\].* 1.5 times its bound"):
        validate(reference + np.array([0, 1.5, 2]), reference, bounds)


@pytest.mark.parametrize(
    ("bounds", "words"), [([1, 2], "does not broadcast"), ([1, -1, 1], "holds -1"), ([1, np.nan, 1], "holds nan")]
)
def test_a_bad_array_of_tolerances_is_refused(bounds, words):
    with pytest.raises(UsageError, match=words):
        validate(np.zeros(3), np.zeros(3), AbsoluteTolerance(bounds))


def audit(project, source):
    project.write(source)
    project.cli("run", "suite.py")
    return project.cli("report", "--tolerances").stdout


def test_the_audit_shows_the_share_of_a_bound_and_flags_one_that_zeros_would_pass(project):
    text = audit(
        project,
        """
        x = np.float32([0.1, 0.7])
        @test_case("Sound")
        def _(): validate(x * np.float32(0.3), tracked(x) * 0.3)
        @test_case("Blind", allow={"boundless": "the audit is to show it"})
        def _(): validate(np.float32([1, 1]), (tracked(x) + 1e9) - 1e9)
    """,
    )
    sound, blind = text.split("Blind: ")
    assert "times the bound" in sound
    assert "LOOSE" not in text
    assert ("BLIND" in sound, "BLIND" in blind) == (False, True)


def test_the_audit_gives_the_real_error_in_each_unit(project):
    text = audit(
        project,
        """
        @test_case("Either")
        def _(): validate(np.float32([1.25]), np.float32([1]), UlpTolerance(1) | AbsoluteTolerance(0.5))
    """,
    )
    assert "worst error 2.1e+06 ulp, 0.25 absolute (50% of it)" in text


def test_the_audit_has_a_line_for_each_validate(project):
    text = audit(
        project,
        """
        @test_case("Rows", DatasetMode.ALL, make("Size", range(1, 30)))
        def _(size):
            validate(1.5, 1.0, AbsoluteTolerance(size))
            validate(1.5, 1.0, AbsoluteTolerance(size))
    """,
    )
    assert [line.rpartition(" ")[2] for line in text.splitlines() if line.startswith("Rows")] == [
        "suite.py:4",
        "suite.py:5",
    ]
