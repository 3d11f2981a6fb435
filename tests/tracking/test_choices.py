"""Rankings and guarded branches: either outcome of a close call passes, and nothing else does."""

import ml_dtypes
import numpy as np
import pytest
import scipy.special

from kerncheck.framework import tracked, validate

BF16 = ml_dtypes.bfloat16
RNG = np.random.default_rng(0)
TOKENS, WEIGHTS = RNG.standard_normal((64, 128)).astype(BF16), (RNG.standard_normal((128, 32)) / 11).astype(BF16)
SCORES = (TOKENS.astype(np.float32) @ WEIGHTS.astype(np.float32)).astype(BF16).astype(np.float32)


def top(scores):
    return np.argsort(-scores, 1)[:, :4]


ROUTERS = {
    "argmax": lambda scores: scores.argmax(1),
    "argmin": lambda scores: scores.T.argmin(0),
    "argsort": top,
    "argsort down the columns": lambda scores: np.argsort(scores.T, 0)[-2:].astype(np.int32),
}


@pytest.mark.parametrize("name", ROUTERS)
def test_a_narrow_router_may_swap_close_scores_but_no_others(name):
    route = ROUTERS[name]
    expected, shaken = route(tracked(TOKENS, BF16) @ WEIGHTS), SCORES + RNG.normal(0, 0.04, SCORES.shape)
    assert (route(shaken) != expected.values).any()
    assert validate(route(shaken), expected)
    shaken[5] *= -1
    with pytest.raises(AssertionError, match="differ"):
        validate(route(shaken), expected)


def test_what_a_close_call_picks_is_one_of_its_candidates():
    scores, table = np.float32([[0.3, 0.1, 0.3, 0.2]]), np.float32([[10, 1000, 20, 2000]])
    picked = np.take_along_axis(table, top(tracked(scores) * 1.1)[:, :1], 1)
    assert validate(table[:, :1], picked)
    assert validate(table[:, 2:3], picked)
    with pytest.raises(AssertionError, match="differ"):
        validate(table[:, 1:2], picked)


def test_a_tie_in_one_row_leaves_the_noise_of_the_others():
    scores, terms = np.float32([[1, 1], [1, 2]]), RNG.standard_normal((2, 100_000)).astype(np.float32)
    sums = tracked(terms)[(tracked(scores) * 1.1).argmax(1)].sum(1)
    assert validate(terms.sum(1), sums)
    assert sums.bound[1] > 100
    with pytest.raises(AssertionError, match="1 of 2"):
        validate(terms.sum(1) + np.float32([0, 50]), sums)


@pytest.mark.parametrize(
    "terms",
    [
        lambda p: np.where(p > 0, p * np.log(p), 0),
        lambda p: np.where(p <= 0, 0, p * np.log(p)),
        lambda p: np.where(p == 0, 0, p * np.log2(p)),
        lambda p: np.where(p != 0, -(np.log(p) * p), 0),
        lambda p: np.where((p > 0) & (p < 1), p * np.log(p), 0),
        lambda p: np.where((p == 0) | (p >= 1), 0, p * np.log(p)),
        lambda p: p * np.log(np.where(p > 0, p, 1)),
        lambda p: scipy.special.xlogy(p, p),
        scipy.special.entr,
    ],
)
def test_a_guard_keeps_an_underflow_from_the_logarithm(terms):
    def entropy(x):
        weights = np.exp(x - x.max(1, keepdims=True))
        with np.errstate(all="ignore"):
            return terms(weights / weights.sum(1, keepdims=True)).sum(1)

    logits = np.float32([[0, -1, -2, -200, -95]])
    assert validate(entropy(logits), entropy(tracked(logits)))
    for factor in 1.001, np.nan:
        with pytest.raises(AssertionError, match="differ"):
            validate(entropy(logits) * np.float32(factor), entropy(tracked(logits)))


def test_a_guarded_root_of_a_cancellation_is_no_nan():
    x = tracked(np.float32([0.3, 0.7]))
    difference = x * 1.1 / 1.1 - x
    assert validate(np.float32([0, 2e-4]), np.where(difference < 0, 0, np.sqrt(difference)))
    with pytest.raises(AssertionError, match="differ"):
        validate(np.float32([0, np.nan]), np.where(difference < 0, 0, np.sqrt(difference)))


@pytest.mark.parametrize(
    "angle",
    [
        lambda c: np.arccos(np.clip(c, -1, 1)),
        lambda c: np.sqrt(1 - np.minimum(c, 1)),
        lambda c: np.where(c >= 1, 0, np.where(c <= -1, np.pi, np.arccos(c))),
        lambda c: np.where(abs(c) < 1, np.arccos(c), 0),
    ],
)
def test_a_kernel_that_drops_its_clamp_fails(angle):
    x = np.float32([0.3, 0.7, 0.9])
    expected = angle(tracked(x) * 1.1 / 1.1 / x)
    assert validate(np.float32([0, 0, 3e-4]), expected)
    with pytest.raises(AssertionError, match="1 of 3"):
        validate(np.float32([0, 0, np.nan]), expected)


# Each takes an inexact 1.
CLAMPED = {
    "the sine of a cosine": lambda c: np.sqrt(1 - np.square(np.clip(c, -1, 1))),
    "a limit just below 1": lambda p: np.log(1 - np.clip(p, 1e-7, 1 - 1e-7)),
    "a limit just above -1": lambda c: np.arccos(np.clip(-c, -1 + 1e-7, 1 - 1e-7)),
    "a limit just above 1": lambda c: np.arccosh(np.maximum(c, 1 + 1e-7)),
    "a limit just above 0": lambda p: np.log(np.maximum(1 - p, 1e-12)),
    "an epsilon of NumPy's": lambda p: 1 / np.sqrt(np.maximum(1 - p, 0) + np.float32(1e-9)),
    "a limit of NumPy's": lambda p: np.log(np.maximum(1 - p, np.float32(1e-12))),
    "a factor of NumPy's": lambda p: np.sqrt(np.maximum(1 - p, 0) * np.float32(0.3)),
    "a division": lambda p: np.sqrt(np.maximum(1 - p, 0) / 3),
}


@pytest.mark.parametrize("math", ["strict", "fast"])
@pytest.mark.parametrize("name", CLAMPED)
def test_what_follows_a_clamp_stays_finite(name, math):
    x = np.float32([0.3, 0.7, 0.9])
    formula, scale = CLAMPED[name], np.float32([0.2, 0.5, 1])
    expected, target = formula(tracked(x, math=math) * 1.1 / 1.1 / x * scale), formula(scale)
    assert validate(target, expected)
    for wrong in np.nan, np.inf, -np.inf:
        with pytest.raises(AssertionError, match="1 of 3"):
            validate(np.float32([*target[:2], wrong]), expected)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64])
def test_a_conversion_that_should_saturate_must_not_wrap(dtype):
    limits = np.iinfo(dtype)
    expected = np.clip(np.rint(tracked(np.float32([3, 1e20])) * 1.1), limits.min, limits.max).astype(dtype)
    assert validate(np.array([3, limits.max], dtype), expected)
    with pytest.raises(AssertionError, match="1 of 2"):
        validate(np.array([3, limits.min], dtype), expected)


def one_hot(indices):
    result = np.zeros_like(indices * 1.0, shape=(len(indices), 4))
    np.put_along_axis(result, indices[:, :1], 1, 1)
    return result


@pytest.mark.parametrize("use", [one_hot, np.sort, lambda indices: np.unravel_index(indices, (2, 2))[1]])
def test_a_tie_leaves_the_other_rows_checked_after_any_function(use):
    scores = np.float32([[1, 2, 3, 0], [5, 4, 1, 0], [3, 3, 0, 0]])
    expected = use(np.argsort(-tracked(scores) * 1.1, stable=True)[:, :2])
    for last in [0, 1], [1, 0]:
        found = use(np.array([[2, 1], [0, 1], last]))
        assert validate(found, expected)
    found[0, 0] += 1
    with pytest.raises(AssertionError, match="1 of"):
        validate(found, expected)


def test_a_tie_leaves_the_gates_of_other_rows_checked():
    def gates(scores):
        chosen, result = top(scores)[:, :2], np.zeros_like(scores)
        picked = np.take_along_axis(scores, chosen, 1)
        weights = np.exp(picked - picked.max(1, keepdims=True))
        np.put_along_axis(result, chosen, weights / weights.sum(1, keepdims=True), 1)
        return result

    scores = np.float32([[1, 2, 3, 0], [2, 3, 2, -1000]])
    found, expected = gates(scores * np.float32(1.1)), gates(tracked(scores) * 1.1)
    assert validate(found, expected)
    found[0, 1] *= 1.001
    with pytest.raises(AssertionError, match="1 of 8"):
        validate(found, expected)


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_only_a_stable_sort_demands_an_order_of_ties(dtype):
    keys, payload = RNG.integers(4, size=100).astype(dtype), RNG.random(100, np.float32)
    stable, shuffled = np.argsort(keys, stable=True), np.lexsort([RNG.random(100), keys])
    for order in stable, shuffled:
        assert validate(order, np.argsort(tracked(keys)))
        assert validate(payload[order], tracked(payload)[np.argsort(tracked(keys))])
    for order, is_stable in (stable[::-1], False), (shuffled, True):
        with pytest.raises(AssertionError, match="differ"):
            validate(order, np.argsort(tracked(keys), stable=is_stable))


def test_masked_scores_among_the_largest_stay_masked():
    scores = np.where(np.arange(100) < 3, tracked(RNG.random(100, np.float32)) * 1.1, -np.inf)
    expected = scores[np.argsort(-scores)[:5]]
    found = expected.values.astype(np.float32)
    assert validate(found, expected)
    found[4] = 9
    with pytest.raises(AssertionError, match="1 of 5"):
        validate(found, expected)


@pytest.mark.parametrize("mask", [-np.inf, -3e4])
def test_a_mask_that_may_tip_leaves_its_row_checked(mask):
    def softmax(scores):
        weights = np.exp(scores - scores.max(1, keepdims=True))
        return weights / weights.sum(1, keepdims=True)

    def min_p(logits, share):
        weights = softmax(logits * 1.5)
        return softmax(np.where(weights < share * weights.max(1, keepdims=True), mask, logits * 1.5))

    x = np.random.default_rng(0).standard_normal((8, 512)).astype(np.float16)
    expected = min_p(tracked(x, np.float16), 0.1)
    assert validate(min_p(x, 0.1), expected)
    for wrong in min_p(x, 0.1) * np.float16(1.3), min_p(x, 0.2):
        with pytest.raises(AssertionError, match="elements differ"):
            validate(wrong, expected)


def gates(scores):
    chosen, result = np.argsort(-scores, 1)[:, :4], np.zeros_like(scores)
    weights = np.exp((best := np.take_along_axis(scores, chosen, 1)) - best.max(1, keepdims=True))
    np.put_along_axis(result, chosen, weights / weights.sum(1, keepdims=True), 1)
    return result


def without_the_two_best(scores):
    for _ in range(2):
        scores[np.arange(len(scores)), scores.argmax(1)] = 7
        scores[np.arange(len(scores)), scores.argmax(1)] = -7
    return scores


AFTER_A_THRESHOLD = {
    "sort": lambda scores: np.sort(scores, 1),
    "sort along columns": lambda scores: np.sort(scores, 0),
    "argsort": lambda scores: np.argsort(-scores, 1, stable=True) * 1.0,
    "top k": lambda scores: np.take_along_axis(scores, np.argsort(-scores, 1)[:, :4], 1),
    "gates": gates,
    "assignment": without_the_two_best,
    "partition": lambda scores: np.partition(scores, -2, 1)[:, -2],
}


@pytest.mark.parametrize("fill", [-np.inf, -1e9])
@pytest.mark.parametrize("name", AFTER_A_THRESHOLD)
def test_scores_on_a_threshold_may_be_ranked_masked_or_not(name, fill):
    def formula(q, k):
        scores = q @ k
        return AFTER_A_THRESHOLD[name](np.where(scores > 0.3, scores, fill))

    rng = np.random.default_rng(0)
    q, k = (
        np.rint(rng.standard_normal(shape, np.float32)) * step for shape, step in [((64, 16), 0.1), ((16, 64), 0.3)]
    )
    with np.errstate(invalid="ignore"):
        target, expected = formula(q, k), formula(tracked(q), tracked(k))
    assert validate(target, expected)
    with pytest.raises(AssertionError, match="elements differ"):
        validate(target[::-1], expected)


def test_a_mask_that_may_tip_may_come_before_a_function_that_refuses_its_fill():
    scores = tracked(np.float32([0.1, 0.2])) * 3
    factor = np.linalg.cholesky(np.diag(np.where(scores > 0.3, scores, -1e9)))
    with pytest.raises(AssertionError, match="1 of 3"):
        validate(np.float32([0.3**0.5, 0.6**0.5, 1]), np.append(np.diagonal(factor), scores[1:]))


def test_a_write_at_an_index_that_may_tip_reaches_only_its_candidates():
    scores = tracked(np.float32([[0.1, 0, 0.3, 0]])) * np.float32([3, 1, 1, 1]) * 1.1
    expected = np.zeros_like(scores)
    expected[np.arange(1), scores.argmax(1)] = 1
    for place in 0, 2:
        assert validate(np.eye(1, 4, place, np.float32), expected)
    with pytest.raises(AssertionError, match="1 of 4"):
        validate(np.eye(1, 4, 1, np.float32), expected)


def test_a_sort_keeps_what_is_unknown_in_its_row():
    x = np.float32([[3, 1, 2], [0.5, 0.25, 0.1]])
    expected = np.sort(1 / (tracked(x) * 1.1 / 1.1 - np.float32(0.1)))
    target = np.sort(1 / np.maximum(x - np.float32(0.1), np.float32(1e-9)))
    assert validate(target, expected)
    with pytest.raises(AssertionError, match="3 of 6"):
        validate(target * np.float32([[1.0001], [1]]), expected)


def test_a_single_number_ranks_first():
    assert (tracked(np.float32(2)).argmax(-1).values, np.argsort(tracked(np.float32(2))).values) == (0, [0])


def test_a_condition_may_grow_in_a_long_loop():
    x = tracked(np.float32([0.5, -1]))
    is_active = x > 0
    for _ in range(2000):
        is_active = is_active & is_active
    assert validate(np.float32([0.5, 0]), np.where(is_active, x, 0))
