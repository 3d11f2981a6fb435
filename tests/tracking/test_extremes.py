"""What a correct kernel makes of an overflow, an underflow or a zero passes, and the noise stays sharp around it."""

import numpy as np
import pytest

from kerncheck.framework import tracked, validate

from .random_formulas import KINDS, ORDINARY, check, drawn_case

H = np.float16
ALIKE = np.full(4, 1000, H)  # their variance is exactly 0, and the square of each overflows
ROWS = np.random.default_rng(0).standard_normal((4, 4096), np.float32)


# Each is evaluated by NumPy in F16, as the kernel, and then tracked.
FORMULAS = {
    "0 times an overflow, then a minimum": lambda x: np.minimum(x(ALIKE).var() * (x(ALIKE) * x(ALIKE)), 1),
    "0 times an overflow, then an angle": lambda x: np.arctan2(x(ALIKE).var() * (x(ALIKE) * x(ALIKE)), x(ALIKE)),
    "a floor that tips to +0 as a divisor": lambda x: 1 / np.floor(x(H([1])) + x(H([-1e-4])) - x(H([1]))),
}


@pytest.mark.parametrize("formula", FORMULAS.values(), ids=FORMULAS)
def test_the_formula_in_its_own_type_passes(formula):
    with np.errstate(all="ignore"):
        target = np.asarray(formula(np.asarray)).astype(H)
    assert validate(target, formula(lambda values: tracked(values, H)))


@pytest.mark.parametrize(
    ("kinds", "seed"),
    [
        pytest.param(ORDINARY, 4030950, id="the sign of an underflow as a divisor"),
        pytest.param(ORDINARY, 5025857, id="ties from dividing by an overflow"),
        pytest.param(ORDINARY, 5115477, id="a pole whose sign rounding decides"),
        pytest.param(ORDINARY, 5150869, id="noise that overflows, of a value that may be 0"),
        pytest.param(KINDS, 6022118, id="a sum that overflows by what its terms may be"),
        pytest.param(KINDS, 6060544, id="an angle of two overflows"),
        pytest.param(KINDS, 6106600, id="an overflow of float64 behind a branch"),
        pytest.param(KINDS, 6111429, id="an infinity times a flush"),
        pytest.param(KINDS, 6135227, id="three factors with an infinity"),
        pytest.param(KINDS, 7148193, id="a branch between two infinities"),
        pytest.param(KINDS, 20032658, id="a value that a flushed term makes subnormal"),
        pytest.param(KINDS, 90011595, id="the hypotenuse of an overflow and an unknown"),
    ],
)
def test_a_random_formula_that_meets_such_a_thing_passes(kinds, seed):
    assert check(*drawn_case(kinds, seed))


@pytest.mark.parametrize(
    ("idiom", "seed"),
    [
        pytest.param("loose_ranks", 50043640, id="a tie of sums with errors of different sizes"),
        pytest.param("loose_ranks", 50083526, id="a tie of exact and inexact zeros"),
        pytest.param("ranks", 50085197, id="a ranking of what may overflow"),
        pytest.param("at_largest", 528039, id="the largest of variances that are 0"),
        pytest.param("angle", 50092256, id="infinity to a power that may be 0"),
        pytest.param("only_largest", 60025979, id="a product of 0 and nearly the largest float64"),
        pytest.param("angle", 60058795, id="noise that overflows float64 itself"),
        pytest.param("only_largest", 60098018, id="a shared error that rounds a row to one value"),
        pytest.param("sorted_kept", 66062369, id="masks that tip together, before a sort"),
        pytest.param("best_kept", 66025093, id="masks that tip together, before a gather"),
        pytest.param("softmax", 70012018, id="probes that overshoot to where a function is flat"),
        pytest.param("only_largest", 70059093, id="a maximum that may overflow, and a close call below it"),
        pytest.param("filtered", 80050597, id="a sum that is rounded up, and overflows as it goes on"),
        pytest.param("softmax", 90049255, id="a branch away from an error that a row shares"),
        pytest.param("filtered_twice", 90054367, id="a branch that every run could tip"),
        pytest.param("in_order", 90099522, id="jumps both ways before a sort"),
        pytest.param("angle", 100017601, id="a sum that overflows one way, with a term that may the other"),
        pytest.param("only_largest", 100057786, id="a mask that only a calm run finds in doubt"),
    ],
)
def test_so_does_one_that_ends_in_a_choice(idiom, seed):
    formula, *others = drawn_case(KINDS, seed)
    assert check((idiom, formula), *others)


def test_terms_that_may_overflow_do_not_hide_other_errors_from_a_clamp():
    """A sine may be too small by its 3 ulps, which the difference makes large."""
    large, angle = tracked(np.full(64, 255.875, H), H), H([0.6])
    nearly_one = (large * large * 2**-10).sum(keepdims=True) * 2**-12
    about_zero = (np.sin(tracked(angle, H)) - np.sin(angle)) * 256
    assert validate(H([0.7]), np.minimum(nearly_one + about_zero, 0.875))


def test_three_factors_may_be_multiplied_in_an_order_that_does_not_underflow():
    tiny, huge = np.float64([1e-300]), np.float64([1e290])
    assert validate(tiny * huge * tiny, np.einsum("i,i,i->i", tracked(tiny), tiny, huge))


@pytest.mark.parametrize("mask", [-np.inf, np.finfo(np.float32).min])
def test_a_mask_does_not_blind_the_noise(mask):
    """The fault is well within the worst case of such long sums."""
    rng = np.random.default_rng(0)
    scores, values = rng.standard_normal((2, 8, 4096)).astype(np.float32)
    masks = np.where(rng.random(scores.shape) < 0.5, 0, mask).astype(np.float32)
    weights = np.exp((masked := tracked(scores) + masks) - masked.max(1, keepdims=True))
    expected = (weights * np.abs(values)).sum(1) / weights.sum(1)
    assert (expected.bound > 2e-4 * expected.values).all()
    with pytest.raises(AssertionError, match="lean"):
        validate((expected.values * 1.0001).astype(np.float32), expected)


def test_a_sigmoid_that_overflows_does_not_blind_a_later_sum():
    x = np.random.default_rng(0).uniform(-100, 100, (8, 4096)).astype(np.float32)
    expected = (tracked(x) / (1 + np.exp(-tracked(x)))).sum(1)
    assert (expected.bound > 2e-4 * expected.values).all()
    with pytest.raises(AssertionError, match="lean"):
        validate((expected.values * 1.0001).astype(np.float32), expected)


def softmax(x):
    weights = np.exp(x - x.max(1, keepdims=True))
    return weights / weights.sum(1, keepdims=True)


@pytest.mark.parametrize("wrong", [np.nan, np.inf, 1e30, -5])
@pytest.mark.parametrize("penalty", [-1e7, -1e9, np.finfo(np.float32).min])
def test_a_row_that_is_wholly_masked_still_holds_probabilities(penalty, wrong):
    x, mask = ROWS[:, :128], np.float32([[0], [penalty], [0], [0]])
    target, expected = softmax(x + mask), softmax(tracked(x) + tracked(mask))
    assert validate(target, expected)
    target[1] = wrong
    with pytest.raises(AssertionError, match="128 of 512"):
        validate(target, expected)


def test_the_maximum_of_other_rows_promises_nothing():
    scores = tracked(np.float32([[0, 0], [1e9, 1e9]])) * 1.1
    assert validate(np.float32([[0, 0], [np.inf, np.inf]]), np.exp(scores - scores.max(1)[::-1, None]))


@pytest.mark.parametrize("fill", [-np.inf, -1e9])
def test_a_threshold_cannot_tip_against_the_element_that_it_is(fill):
    def top(x, k):
        scaled = x / np.float32(0.7)
        return softmax(np.where(scaled >= np.sort(scaled, 1)[:, -k, None], scaled, np.float32(fill)))

    assert validate(top(ROWS, 50), top(tracked(ROWS), 50))
    with pytest.raises(AssertionError, match="differ"):
        validate(top(ROWS, 49), top(tracked(ROWS), 50))


def test_an_epsilon_keeps_a_constant_row_from_nan():
    def norm(x, epsilon):
        centred = x - x.mean(1, keepdims=True)
        return centred / np.sqrt((centred * centred).mean(1, keepdims=True) + epsilon)

    x = np.concatenate([ROWS, np.full((1, 4096), 1000, np.float32)])
    assert validate(norm(x, 1e-5), norm(tracked(x), 1e-5))
    with np.errstate(invalid="ignore"), pytest.raises(AssertionError, match="NaN"):
        validate(norm(x, 0), norm(tracked(x), 1e-5))


def test_the_size_of_a_mask_does_not_excuse_a_bound_that_zeros_meet(project):
    result = project.body("""
        x = tracked(np.linspace(0.1, 1, 9, dtype=np.float32))
        validate(np.zeros(9, np.float32), x + np.full(9, -1e9, np.float32) + 1e9)
    """)
    assert [failure.kind for failure in result.failures] == ["boundless"]
