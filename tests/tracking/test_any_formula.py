"""Functions beyond the common ones, with a rule or without, and loops."""

import contextlib
import itertools

import numpy as np
import pytest
import scipy.signal
import scipy.special

from kerncheck.framework import UsageError, tracked, validate
from kerncheck.framework.checks.tracking import steps

RNG = np.random.default_rng(0)
X = RNG.uniform(0.1, 0.9, (8, 8)).astype(np.float32)
KEPT, PLACES = RNG.random((8, 8)) < 0.7, RNG.integers(3, size=8)


def scattered(ufunc, x):
    result = np.zeros_like(x[:3])
    ufunc.at(result, PLACES, x * 0.3)
    return result


def changed(x, change):
    result = x * 0.3
    change(result)
    return result


def recurrence(x):
    y = np.zeros_like(x)
    y[0] = x[0]
    for row in range(1, len(x)):
        y[row] = 0.9 * y[row - 1] + x[row]
        y[row, ::2] += y[row - 1, 1]
    return y


def read_between_assignments(x):
    y = x * 0.3
    y[0] = 1
    before, view = y.copy(), y.T[1:]
    y[:, 2] = x[0] / 3
    view[0, 3:] *= 7
    return before + y + view.sum()


def top_three(x):
    scores = x @ x.T
    return np.take_along_axis(scores, np.argsort(-scores, axis=1)[:, :3], 1)


def well_conditioned(x):
    return x @ x.T + np.eye(len(x), dtype=np.float32)


FORMULAS = {
    "sort": lambda x: np.sort(x * 0.3 + 1) + np.partition(x, 7)[:, -1:] + np.median(x, 0),
    "top": top_three,
    "index": lambda x: x[np.arange(8), (x * 0.3).argmax(1)] + x[(3 * x[0]).astype(int)].sum(),
    "prod": lambda x: x.prod(1) + np.multiply.reduce(x),
    "cumprod": lambda x: np.cumprod(x),
    "diff": lambda x: np.diff(x, 2, 0) + np.gradient(x, axis=1)[2:],
    "convolve": lambda x: np.convolve(x[0], x[1, :3], "same") + np.correlate(x[0], x[1]) + np.vdot(x, x) + x.trace(),
    "kron": lambda x: np.kron(x[:2], x[0]),
    "fft": lambda x: np.fft.fft2(x),
    "spectrum": lambda x: abs(np.fft.rfft(x)) ** 2,
    "filter": lambda x: np.fft.irfft(np.fft.rfft(x) * np.fft.rfft(x[0]).conj()),
    "complex": lambda x: ((x + 1j * x.T) @ np.exp(1j * x)).imag,
    "solve": lambda x: np.linalg.solve(well_conditioned(x), x),
    "inverse": lambda x: np.linalg.inv(well_conditioned(x)),
    "cholesky": lambda x: np.linalg.cholesky(well_conditioned(x)),
    "values": lambda x: np.linalg.svd(x).S + np.linalg.eigvalsh(x + x.T) + np.linalg.slogdet(well_conditioned(x))[1],
    "norms": lambda x: np.linalg.norm(x, 1, 0) + np.linalg.norm(x, np.inf, 1) + np.linalg.norm(x, 2),
    "reduce": lambda x: (
        np.add.reduce(x) + np.maximum.reduce(x, 1) + np.logaddexp.reduce(x) + np.add.reduceat(x, [0, 3])[1]
    ),
    "accumulate": lambda x: np.add.accumulate(x) + np.maximum.accumulate(x * 0.3, 1) + np.subtract.outer(x[0], x[1]),
    "add.at": lambda x: scattered(np.add, x),
    "maximum.at": lambda x: scattered(np.maximum, x),
    "logaddexp.at": lambda x: scattered(np.logaddexp, x),
    "where=": lambda x: x.sum(1, where=KEPT) + x.mean(0, where=KEPT) + x.max(1, where=x < 0.7, initial=0),
    "out=": lambda x: np.divide(1, x, out=np.ones_like(x), where=x > 0.5) + np.cumsum(x, 1, out=np.zeros_like(x)),
    "nans": lambda x: np.nansum(np.where(KEPT, x, np.nan), 1) + np.nan_to_num(np.where(KEPT, x, np.nan)),
    "selecting": lambda x: (
        np.select([x < 0.3, x < 0.6], [x * 3, x / 3], 1) + np.copysign(x, x - 0.5) + np.insert(x, 1, 2, 0)[:8]
    ),
    "in place": lambda x: changed(x, lambda y: np.fill_diagonal(y, 2)) + changed(x, lambda y: y.sort()),
    "statistics": lambda x: np.average(x, 1, x.T) + np.percentile(x, 30, 0) + np.cov(x) + np.trapezoid(x),
    "fitting": lambda x: (
        np.polyval([0.3, 2, 1], x) + np.interp(x, [0, 0.5, 1], [1, 3, 2]) + np.cross(x[0, :3], x[1, :3])[0]
    ),
    "special": lambda x: (
        scipy.special.gamma(x) + scipy.special.i0(x) + scipy.special.ndtr(x) + scipy.special.xlogy(x, x)
    ),
    "bits": lambda x: ((x * 256).astype(np.int32) >> 4 & 7).astype(np.float32) * x,
    "recurrence": recurrence,
    "assignments": read_between_assignments,
}


def in_single(values):
    return np.asarray(values).astype(np.complex64 if np.iscomplexobj(values) else np.float32)


@pytest.mark.parametrize("name", FORMULAS)
def test_its_values_are_numpys(name):
    np.testing.assert_allclose(
        FORMULAS[name](tracked(X)).values, FORMULAS[name](X.astype(np.float64)), rtol=1e-6, atol=1e-12
    )


@pytest.mark.parametrize("name", FORMULAS)
def test_float32_passes_and_a_small_error_or_a_nan_fails(name):
    reference, target = FORMULAS[name](tracked(X)), in_single(FORMULAS[name](X))
    assert validate(target, reference)
    with pytest.raises(AssertionError, match="noise of rounding"):
        validate(target * np.float32(1.001), reference)
    target.flat[-1] = np.nan
    with pytest.raises(AssertionError, match="1 of"):
        validate(target, reference)


@pytest.mark.parametrize(
    ("function", "arguments"),
    [(scipy.special.softmax, [1]), (scipy.special.logsumexp, [0]), (scipy.signal.convolve2d, [X[:3, :3]])],
)
def test_apply_takes_a_function_that_wants_plain_arrays(function, arguments):
    reference, target = tracked(X).apply(function, *arguments), function(X, *arguments)
    assert validate(target, reference)
    with pytest.raises(AssertionError):
        validate(target * np.float32(1.001), reference)


@pytest.mark.parametrize("fault", [0.01, np.nan])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_silent_frame_does_not_get_the_noise_of_the_other_spectra(axis, fault):
    def log_power(frames):
        return np.log(abs(np.fft.rfft(frames, None, axis)) ** 2 + 1e-6)

    x = np.random.default_rng(0).standard_normal((512, 512), np.float32)
    np.moveaxis(x, axis, -1)[0] = 0
    target, expected = log_power(x), log_power(tracked(x))
    assert validate(target, expected)
    target[0, 0] += fault
    with pytest.raises(AssertionError, match="1 of"):
        validate(target, expected)


@pytest.mark.parametrize(
    "function",
    [np.linalg.matrix_norm, np.linalg.svdvals, np.linalg.inv, lambda x: abs(np.fft.fft2(x, (8, 8), (-2, -1)))],
)
def test_one_large_matrix_does_not_loosen_the_others_of_its_batch(function):
    x = (X + 4 * np.eye(8, dtype=np.float32)) * np.float32([1, 1e6])[:, None, None]
    target, reference = function(x), function(tracked(x))
    assert validate(target, reference)
    target[0] *= np.float32(1.001)
    with pytest.raises(AssertionError):
        validate(target, reference)


def test_small_elements_are_not_lost_among_large_ones():
    reference = np.cumprod(tracked(X))
    target = np.where(np.arange(X.size) < X.size - 3, reference.values * (1 + 3e-6), 0).astype(np.float32)
    with pytest.raises(AssertionError, match="only the last 3 elements"):
        validate(target, reference)


@pytest.mark.parametrize("function", [np.nansum, np.average, scipy.special.logsumexp, scipy.special.log_softmax])
def test_one_large_row_does_not_loosen_the_others(function):
    x = X * np.float32([1e6, *[1] * 7])[:, None]
    reference, target = tracked(x).apply(function, axis=1), function(x, axis=1)
    assert validate(target, reference)
    target[1:] *= np.float32(1.001)
    with pytest.raises(AssertionError):
        validate(target, reference)


@pytest.mark.parametrize(("shift", "passes"), [(-2, False), (-1, True), (0, True), (1, False)])
def test_an_index_that_may_tip_reaches_only_its_two_neighbours(shift, passes):
    table, steps = np.arange(100, dtype=np.float32), np.arange(10, 90, dtype=np.float32)
    reference = tracked(table)[(tracked(steps) * 0.1 * 10).astype(np.int32)]
    with contextlib.nullcontext() if passes else pytest.raises(AssertionError):
        validate(steps + shift, reference)


def test_adding_to_a_number_leaves_its_earlier_values_alone():
    total, totals = tracked(X)[0, 0] * 0, []
    for term in tracked(X)[0]:
        total += term
        totals.append(total)
    assert validate(np.cumsum(X[0]), np.stack(totals))


def test_bits_beyond_float64_are_refused():
    with pytest.raises(UsageError, match="beyond 2"):
        tracked(np.uint32([2**31 + 1])) * 2654435761 >> 3


def test_the_noise_of_a_function_with_no_rule_follows_its_condition():
    nearly_singular = np.float32([[1, 1], [1, 1.001]]) @ X[:2, :2]
    disturbed = np.linalg.inv(np.nextafter(nearly_singular, np.float32([[2, 0], [0, 2]])))
    reference = np.linalg.inv(tracked(nearly_singular))
    assert abs(disturbed / reference.values - 1).max() > 1e-4
    assert validate(disturbed, reference)


def test_a_step_keeps_the_arguments_that_it_was_recorded_with():
    rows, factor = np.array([0, 1]), X[0].copy()
    reference = np.sort(np.take(tracked(X), rows, 0) * factor + tracked(X)[rows])
    target = np.sort(X[:2] * X[0] + X[:2]) * np.float32(1 + 2e-6)
    rows[:], factor[:] = 5, 9
    assert validate(target.astype(np.float16), reference)


@pytest.mark.parametrize("is_steered", [False, True])
def test_a_loop_over_rows_copies_each_element_only_a_few_times(monkeypatch, is_steered):
    made = []

    def counting(method):
        def counted(step, *arguments):
            result = method(step, *arguments)
            is_shared = any(
                np.may_share_memory(result.value, operand.value)
                for operand in arguments[-2:]
                if hasattr(operand, "value")
            )
            made.append(0 if is_shared else result.value.size)
            return result

        return counted

    for step, name in itertools.product([steps.Moved, steps.Assigned], ["enclose", "sample"]):
        monkeypatch.setattr(step, name, counting(getattr(step, name)))
    rows = 200
    x = tracked(np.resize(X, (rows, 8)))
    y = np.zeros_like(x)
    for row in range(rows):
        y[row] += 0.5 * y[row - 1] + x[row]
        if is_steered and y[row, 0] < 0:
            y[row] = 0
    with pytest.raises(AssertionError, match="they are no rounding"):
        validate((y.values * 2).astype(np.float32), y)
    assert 0 < sum(made) < 100 * y.size
