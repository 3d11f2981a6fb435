"""At real sizes: what the worst case misses is caught, what is right passes, and a failure says what it means."""

import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from kerncheck import reference
from kerncheck.fixtures.data_kinds import Data
from kerncheck.framework import AbsoluteTolerance, tracked, validate
from kerncheck.framework.checks.judge import MOST_RUNS, Flaw, Judge, Storage
from kerncheck.framework.checks.tracking.bound import DerivedBound, rounded_to
from kerncheck.framework.checks.tracking.formula import TrackedFormula
from kerncheck.framework.checks.tracking.intervals.enclosures import anything
from kerncheck.framework.checks.tracking.precision import storage_of

BF16 = ml_dtypes.bfloat16


def normal(*shapes, dtype=np.float32):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape).astype(dtype) for shape in shapes]


def cut(values, bits):
    """Towards zero, to so many bits after the point."""
    return (np.ascontiguousarray(values, np.float32).view(np.uint32) >> 23 - bits << 23 - bits).view(np.float32)


def complaint(target, expected, *arguments, **options):
    with pytest.raises(AssertionError) as failure:
        validate(target, expected, *arguments, **options)
    return str(failure.value)


@pytest.fixture
def runs(monkeypatch):
    """The numbers of the noise runs so far."""
    made, errors = [], TrackedFormula.errors
    monkeypatch.setattr(TrackedFormula, "errors", lambda self, run: made.append(run) or errors(self, run))
    return made


def attention(q, k, v, is_seen):
    scores = np.where(is_seen, q.astype(np.float32) @ k.astype(np.float32).T / np.float32(q.shape[1] ** 0.5), -np.inf)
    weights = np.exp(scores - scores.max(1, keepdims=True))
    return weights.astype(BF16).astype(np.float32) @ v.astype(np.float32) / weights.sum(1, keepdims=True)


@pytest.mark.parametrize("fault", [None, "sees_the_next_key", "loses_keys", "last_rows_zero"])
def test_attention_in_bfloat16(fault):
    q, k, v = normal(*[(192, 64)] * 3, dtype=BF16)
    query, key = np.indices((192, 192))
    is_seen = key <= query + (fault == "sees_the_next_key") * (query >= 160)
    y = attention(q, k, v, is_seen & ((fault != "loses_keys") | (query < 160) | (key // 2 != 8))).astype(BF16)
    if fault == "last_rows_zero":
        y[-16:] = 0
    expected = reference.attention(tracked(q), tracked(k), tracked(v), True, stored_as=BF16)
    assert "Some elements are far out" in complaint(y, expected) if fault else validate(y, expected)


@pytest.mark.parametrize("precision", [np.float32, np.float64])
@pytest.mark.parametrize("fault", [None, "ignores_the_mask", "nan"])
def test_a_mask_of_the_lowest_float_hides_nothing(fault, precision):
    def weights(scores):
        e = np.exp(scores - scores.max(1, keepdims=True))
        return e / e.sum(1, keepdims=True)

    q, k = normal((16, 8), (8, 16), dtype=precision)
    mask = np.triu(np.full((16, 16), np.finfo(precision).min), 1)
    y, expected = (
        weights(q @ k + (fault != "ignores_the_mask") * mask),
        weights(tracked(q) @ tracked(k) + tracked(mask)),
    )
    if fault == "nan":
        y[3] = np.nan
    assert complaint(y, expected) if fault else validate(y, expected)


def test_a_network_of_five_layers():
    def network(x, *layers):
        for weights in layers:
            x = np.maximum(x @ weights / 8, 0)
        return x

    x, *layers = normal((16, 128), *[(128, 128)] * 5)
    expected, y = network(*map(tracked, [x, *layers])), network(x, *layers)
    assert expected.bound.mean() > 0.1 * y.mean()
    assert validate(y, expected)
    assert "lean away from zero" in complaint(y * np.float32(1.001), expected)


def in_order(terms):
    return np.cumsum(terms, -1, np.float32)[..., -1]


TERMS = {
    "both signs": lambda unit: unit,
    "positive": abs,
    "squares": np.square,
    "constant": lambda unit: np.broadcast_to(unit[:, :1], unit.shape),
    "nearly constant": lambda unit: 1000 + unit,
    "two constants": lambda unit: np.where(np.arange(unit.shape[1]) < unit.shape[1] / 2, 0.7, -0.7001) * unit[:, :1],
    "sorted": np.sort,
    "counting": lambda unit: np.arange(unit.shape[1]) + np.arange(len(unit))[:, None],
    "a ramp": lambda unit: 1 + np.arange(unit.shape[1]) / 8192 + 0 * unit,
    "a spike, and terms that it swallows": lambda unit: np.where(np.arange(unit.shape[1]), 5e-8 + 0 * unit, 1),
}


@pytest.mark.parametrize("length", [10, 300, 8192, 20_000])
@pytest.mark.parametrize("kind", TERMS)
def test_a_sum_in_order_passes_on_data_that_round_badly(kind, length):
    x = TERMS[kind](np.random.default_rng(0).uniform(-1, 1, (24, length))).astype(np.float32)
    assert validate(in_order(x), tracked(x).sum(1))
    assert validate(in_order(x / np.float32(length)), tracked(x).mean(1))
    assert validate(np.cumsum(x, 1), tracked(x).cumsum(1))
    assert validate(in_order(x), tracked(x) @ tracked(np.ones(length, np.float32)))


@pytest.mark.parametrize("kind", ["both signs", "positive"])
def test_a_long_sum_that_loses_a_thousandth_of_its_terms_fails(kind):
    x = TERMS[kind](np.random.default_rng(0).uniform(-1, 1, (4, 100_000))).astype(np.float32)
    assert complaint(in_order(x[:, 100:]), tracked(x).sum(1))


@pytest.mark.parametrize(
    "variance",
    [
        lambda x: x.var(1),
        lambda x: ((x - x.mean(1, keepdims=True)) ** 2).mean(1),
        lambda x: ((centred := x - x.mean(1, keepdims=True)) * centred).sum(1) / x.shape[1],
    ],
)
def test_welfords_variance_passes_on_rows_that_are_mostly_zero(variance):
    x = Data.SPARSE.draw(np.random.default_rng(0), (400, 2049), np.dtype(np.float32))
    assert validate(welfords_variance(x), variance(tracked(x)))


def test_so_does_that_of_channels_with_means_of_their_own():
    rng = np.random.default_rng(0)
    x = np.float32(50 + rng.standard_normal((64, 4, 1)) + 0.05 * rng.standard_normal((64, 4, 784)))
    assert validate(welfords_variance(x.reshape(64, -1)), tracked(x).var((1, 2)))


def welfords_variance(x):
    mean = squares = np.zeros(len(x), np.float32)
    for count, column in enumerate(x.T, 1):
        step = column - mean
        mean = mean + step / count
        squares = squares + step * (column - mean)
    return squares / count


def test_the_drifts_of_two_sums_do_not_cancel():
    a, b = (np.repeat(abs(each), 5000, 1) for each in normal((64, 1), (64, 1)))
    assert validate(in_order(a) / in_order(b), tracked(a).sum(1) / tracked(b).sum(1))
    assert validate(np.diff(in_order(a + 100)), np.diff(tracked(a + 100) @ tracked(np.ones(5000, np.float32))))


def test_a_sum_may_start_at_a_large_bias():
    a, b = normal((32, 2000), (2000, 8))
    start = np.full((32, 8, 1), 1e4, np.float32)
    assert validate(in_order(np.concatenate([start, a[:, None] * b.T], 2)), tracked(a) @ tracked(b) + 1e4)


def test_a_branch_may_go_either_way_in_a_few_of_many_elements():
    x, w = normal((512, 64), (64, 512), dtype=np.float16)
    y = np.rint(x @ w * np.float16(3)).astype(np.float32)
    expected = np.rint(((tracked(x) @ tracked(w)).astype(np.float16) * 3).astype(np.float16))
    assert 0 < np.mean(y != expected.values) < 0.05
    assert validate(y @ w.T.astype(np.float32), expected @ tracked(w).T)


def test_a_branch_that_noise_always_tips_keeps_the_errors_of_the_other_side():
    x = tracked(np.full((4, 16), 0.3, np.float32))
    assert validate(np.full(4, 3e-8, np.float32), np.where(x.var(1) <= 0, x.std(1), 0))


def test_next_to_a_pole_there_is_only_the_worst_case():
    assert validate(np.float32([200]), np.tan(tracked(np.float32([345.5]), "bfloat16") * 1.0001))


def test_a_nan_of_the_reference_that_a_kernel_may_lack_decides_nothing():
    x = tracked(np.float32([-1e-40]))  # which may be flushed to -0
    assert validate(np.float32([-np.inf]), np.fmin(3 * np.log(x) + 1, 5))


def rms_norm_case(dtype):
    x, weight = normal((256, 512), 512, dtype=dtype)
    y = reference.rms_norm(x.astype(np.float32), weight.astype(np.float32))
    return y, reference.rms_norm(tracked(x), tracked(weight), stored_as=dtype)


@pytest.mark.parametrize(("dtype", "bits"), [(BF16, 7), (np.float16, 10)])
def test_a_store_that_truncates_fails_although_each_element_is_within_its_bound(dtype, bits):
    y, expected = rms_norm_case(dtype)
    text = complaint(cut(y, bits).astype(dtype), expected)
    assert "together they are wrong" in text
    assert "lean towards zero" in text


def test_rounding_that_leans_by_right_passes():
    (x,) = normal(50_000, dtype=BF16)
    assert validate((x * np.float32(1.0015)).astype(BF16) * BF16(3), (tracked(x) * 1.0015).astype(BF16) * 3)


def test_errors_that_are_too_large_throughout_fail_although_none_is_far_out():
    a, b, signs = normal((64, 2048), (2048, 64), (64, 64))
    text = complaint(a @ b + np.float32(2.5e-3) * np.sign(signs), tracked(a) @ tracked(b))
    assert "together they are wrong" in text
    assert "too large throughout" in text


def test_a_written_tolerance_a_mask_and_a_fraction_still_excuse():
    a, b = normal((64, 2048), (2048, 64))
    y, expected = a @ b, tracked(a) @ tracked(b)
    assert validate(y + np.float32(0.02), expected, AbsoluteTolerance(0.03))
    y[:2] += np.float32(0.05)
    assert complaint(y, expected)
    assert validate(y, expected, mask=np.indices(y.shape)[0] >= 2)
    assert validate(y, expected, tolerance_number=0.04)
    assert complaint(y, expected, tolerance_number=0.02)


def in_f16(a, b):
    return np.cumsum(a[:, None] * b.T, -1, np.float16)[..., -1]


def on_fp8_cores(a, b):
    total = np.zeros((len(a), b.shape[1]), np.float32)
    for start in range(0, len(b), 32):
        total = cut(total + a[:, start : start + 32].astype(np.float32) @ b[start : start + 32].astype(np.float32), 13)
    return total


@pytest.mark.parametrize(
    ("dtype", "kernel", "precision"),
    [
        (np.float32, lambda a, b: cut(a, 10) @ cut(b, 10), "tf32"),
        (np.float16, in_f16, "float16"),
        (ml_dtypes.float8_e4m3fn, on_fp8_cores, "fp8_tensor_core"),
        (np.float64, lambda a, b: (a.astype(np.float32) @ b.astype(np.float32)).astype(np.float64), "float32"),
    ],
)
@pytest.mark.parametrize("shift", [0, 2])
def test_a_failure_names_the_precision_that_explains_it(dtype, kernel, precision, shift):
    a, b = ((each + shift).astype(dtype) for each in normal((32, 256), (256, 32)))
    y = kernel(a, b)
    assert f'within the noise of precision="{precision}"' in complaint(y, tracked(a) @ tracked(b))
    assert validate(y, tracked(a, precision) @ tracked(b))
    assert "within the noise of precision" not in complaint(y * y.dtype.type(1.2), tracked(a) @ tracked(b))
    assert complaint(y * y.dtype.type(1.2), tracked(a, precision) @ tracked(b))


def test_a_failure_names_steps_in_the_storage_type():
    a, b = normal(4096, 4096, dtype=BF16)
    assert "steps that are rounded to bfloat16" in complaint(a * b + a, tracked(a) * tracked(b) + tracked(a))


def test_a_failure_names_fast_maths():
    (x,) = normal(4096)
    y = cut(np.exp(x), 13)
    assert 'within the noise of math="fast"' in complaint(y, np.exp(tracked(x)))
    assert validate(y, np.exp(tracked(x, math="fast")))
    assert complaint(y * np.float32(1.01), np.exp(tracked(x, math="fast")))


def test_what_is_plainly_right_needs_no_noise(runs):
    y, expected = rms_norm_case(BF16)
    a, b = normal((64, 64), (64, 64))
    assert validate(y.astype(BF16), expected)
    assert validate(a @ b, tracked(a) @ tracked(b))
    assert runs == []


def test_rounding_needs_few_runs_and_a_failure_many(runs):
    a, b = normal((16, 4096), (4096, 16))
    y, expected = in_order(a[:, None] * b.T), tracked(a) @ tracked(b)
    assert validate(y, expected)
    assert runs == [0, 1]
    y[3, 5] += 0.1
    assert complaint(y, expected) == complaint(y, expected)
    assert MOST_RUNS - 1 in runs


class Gaussian:
    """A formula whose errors have a standard deviation of 1, in any library."""

    def __init__(self, xp, shape):
        self.xp, self.shape = xp, shape

    def errors(self, run):
        return self.xp.asarray(np.random.default_rng(run + 2).standard_normal(self.shape))

    def own_errors(self):
        return self.errors(-1)

    def judge(self):
        exact = self.xp.full(self.shape, 1000.0, dtype=self.xp.float64)
        return exact, Judge(self.xp, self, exact, exact > 0, 0 * exact, Storage(2.0**-10, 0, -1e9, 1e9))


@pytest.mark.parametrize("library", ["numpy", pytest.param("torch", marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("scale", "lean", "spike", "flaw"),
    [(1, 0, 0, None), (1, 0, 20, Flaw.FAR_OUT), (3.5, 0, 0, Flaw.NOISY), (1, -0.6, 0, Flaw.LEANING)],
)
def test_the_judge_tells_the_three_flaws_apart(library, scale, lean, spike, flaw):
    formula = Gaussian(pytest.importorskip(library), (100, 100))
    exact, judge = formula.judge()
    found = exact + scale * formula.errors(-2) + lean
    found[7, 9] += spike
    with np.errstate(all="ignore"):
        assert judge.verdict(found).flaw is flaw


STORES = [(BF16, False), (np.float16, False), (np.float16, True), (np.float32, True), (np.int8, False)]


@given(st.sampled_from(STORES), st.integers(-26, 18), st.sampled_from([-1, 1]), st.floats(-3, 3), st.floats(-3, 3))
@example((BF16, False), -2, -1, 0, -0.4)
def test_the_judge_and_the_narrowed_bound_agree_on_a_store(store, exponent, sign, found_offset, exact_offset):
    """Or a result that the judge has passed after two runs would fail by the limits of those two."""
    dtype, truncates = np.dtype(store[0]), store[1]
    storage, power = storage_of(dtype, truncates), np.array([2.0**exponent])
    step = storage.steps(np, power)
    exact = sign * (power + exact_offset * step)
    found = rounded_to(np.clip(sign * (power + found_offset * step), storage.lowest, storage.highest), dtype)
    with np.errstate(all="ignore"):
        excess, margin = storage.excess(np, found.astype(np.float64), exact), step / 1000
        bound = DerivedBound(anything(exact), "float32", truncates)
        assert bound.within(np.maximum(excess, 0) + margin, storage).admits(found)
        assert excess < margin or not bound.within(excess - margin, storage).admits(found)


def test_memory_does_not_grow_with_the_runs():
    def peak(most_runs):
        exact, judge = Gaussian(np, (200, 200)).judge()
        found = exact.copy()
        found[0, 0] += 100
        tracemalloc.start()
        assert judge.verdict(found, most_runs).runs == most_runs
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(MOST_RUNS) < 1.1 * peak(16)


def test_a_plain_array_that_no_kernel_was_given_counts_as_rounded_once():
    a, b, c = normal(4096, 4096, 4096)
    fused = (a + b.astype(np.float64) * c).astype(np.float32)
    assert validate(fused, tracked(a) + b * c)
    text = complaint((a + np.exp(np.float64(5) * b * c)).astype(np.float32), tracked(a) + np.exp(5 * b * c))
    assert "Not tracked: the plain float32[4096] at" in text
    assert "test_noise.py" in text


@pytest.mark.parametrize(("passed", "status"), [("b", "FAILED"), ("a", "SUCCESS")])
def test_a_plain_array_that_a_kernel_was_given_is_exact(project, passed, status):
    result = project.body(f"""
        from kerncheck.backends.cpu import Kernel
        a, b = np.random.default_rng(0).uniform(1, 2, (2, 8, 8)).astype(np.float16)
        a, b = a.copy(), b.copy()
        Kernel.from_source("void f(const _Float16 *x) {{}}", "f")({passed})
        validate(a.astype(np.float32) + b.T * np.float32(1.0001), tracked(a) + b.T)
    """)
    assert result.status == status


BLIND = "x = {draw}; validate(x.astype(np.float32).sum(1).astype(np.float16), tracked(x, np.float16).sum(1))"


@pytest.mark.parametrize(
    ("draw", "flags", "kinds"),
    [
        ("uniform(rng, (9, 60_000), np.float16)", ["--no-stress"], ["boundless"]),
        ("uniform(rng, (1, 60_000), np.float16)", ["--no-stress"], ["boundless"]),
        ("rng.uniform(-1, 1, (9, 60_000)).astype(np.float16)", [], ["boundless"]),
        ("uniform(rng, (2, 20_000), np.float16, 0, 1)", [], ["boundless"]),
        ("uniform(rng, (9, 600), np.float16)", ["--no-stress"], []),
        ("np.tile(np.float16([0.1, -0.1]), (9, 30_000))", [], []),
    ],
)
def test_a_case_that_zeros_would_pass_is_boundless_unless_its_result_is_zero(project, draw, flags, kinds):
    project.write(f"""
        from kerncheck.fixtures import uniform
        @test_case("Sum")
        def _(rng):
            {BLIND.format(draw=draw)}
    """)
    project.cli("run", "suite.py", "--seed=1", *flags)
    assert [failure["kind"] for failure in project.stored()[1][0].get("failures", [])] == kinds


@pytest.mark.parametrize(
    ("formula", "kinds"),
    [
        ("np.exp(x) / (1 + np.exp(x))", ["boundless"]),
        ("x / np.sqrt(x * 1e37) * 1e19", ["boundless"]),
        ("x * 1e36 / (x * 1e36)", []),
        ("1 / (1 + np.exp(x))", []),
    ],
)
def test_zeros_may_come_of_a_flush_but_an_overflow_is_boundless(project, formula, kinds):
    result = project.body(f"""
        x = tracked(np.linspace(90, 100, 9, dtype=np.float32))
        validate(np.zeros(9, np.float32), {formula})
    """)
    assert [failure.kind for failure in result.failures] == kinds


@pytest.mark.parametrize(("flags", "exit_code"), [([], 0), (["--no-stress"], 1)])
def test_sharper_data_from_a_condition_make_up_for_it(project, flags, exit_code):
    project.write("""
        from kerncheck.fixtures import uniform
        @test_case("Cancelling")
        def _(rng):
            x = uniform(rng, 64, np.float32)
            validate(x + np.float32(1e8) - np.float32(1e8), tracked(x) + 1e8 - 1e8)
    """)
    assert project.cli("run", "suite.py", "--seed=1", *flags).returncode == exit_code
