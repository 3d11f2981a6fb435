"""Outside a run, a failed check raises AssertionError at once, which is how these tests see it."""

import math
import tracemalloc
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from kerncheck.backends.device.arrays import output
from kerncheck.core import PaddingSize, TensorShape, ValidRegion
from kerncheck.framework import AbsoluteTolerance, RelativeTolerance, UlpTolerance, validate
from kerncheck.framework.model.errors import UsageError

f32, inf, nan = np.float32, math.inf, math.nan
LOOSE = AbsoluteTolerance(1e300) | RelativeTolerance(1e300) | UlpTolerance(1e300)


def complaint(*arguments, **options):
    try:
        assert validate(*arguments, **options)
    except AssertionError as error:
        return str(error)
    return ""


@pytest.mark.parametrize(
    ("target", "reference", "tolerance", "matches"),
    [
        (0.0, -0.0, None, True),
        (nan, -nan, None, True),
        (inf, inf, None, True),
        (nan, inf, LOOSE, False),
        (inf, -inf, LOOSE, False),
        (f32(inf), np.finfo(f32).max, LOOSE, False),
        (1.0, nan, LOOSE, False),
        (5e-324, 0.0, None, False),
        (1e-30, 0.0, RelativeTolerance(0.5), False),
        (np.float16(0.005), np.float16(0.001), RelativeTolerance(0.1), False),
        (-2.0, -1.0, RelativeTolerance(0.5), False),
        (-1.5, -1.0, RelativeTolerance(0.5), True),
        (1e-30, 0.0, RelativeTolerance(0.5) | AbsoluteTolerance(1e-30), True),
        (1.0, 1.5, AbsoluteTolerance(0), False),
        (np.uint8(0), np.uint8(255), AbsoluteTolerance(1), False),
        (np.int8(-128), np.int8(127), AbsoluteTolerance(254), False),
        (np.int64(2**62), np.int64(2**62 + 1), None, False),
        (np.int64(-(2**63)), np.int64(2**63 - 1), AbsoluteTolerance(2), False),
        (f32(1e-45), f32(-1e-45), UlpTolerance(2), True),
        (f32(1e-45), f32(-1e-45), UlpTolerance(1), False),
        (ml_dtypes.bfloat16(1), ml_dtypes.bfloat16(1 + 2**-7), UlpTolerance(1), True),
        (ml_dtypes.bfloat16(1), ml_dtypes.bfloat16(1 + 2**-6), UlpTolerance(1), False),
        (1 + 1j, 1 + 2j, AbsoluteTolerance(0.9), False),
        (True, False, None, False),
        (f32(0.1), 0.1, None, True),
        (np.uint8(0), 256, None, False),
        (f32(inf), 1e300, None, False),
        (PaddingSize(1), PaddingSize(right=1), None, False),
        (ValidRegion((1, 0), TensorShape(2)), ValidRegion((1,), TensorShape(2, 1)), None, True),
        (ValidRegion((1,), TensorShape(2)), ValidRegion((0,), TensorShape(2)), None, False),
        ([np.ones(2), np.ones(3)], [np.ones(2), np.ones(3)], None, True),
        ([np.ones(2), np.ones(3)], [np.ones(2), np.zeros(3)], None, False),
        ([np.ones(2)], [np.ones(2), np.ones(2)], None, False),
    ],
)
def test_element_rules(target, reference, tolerance, matches):
    assert (not complaint(target, reference, tolerance)) == matches


@given(st.data(), st.sampled_from([np.uint8, np.int8, np.int32, np.float16]), st.sampled_from([0, 0.25, 1, 100]))
def test_bounds_agree_with_exact_arithmetic(data, dtype, bound):
    elements = arrays.from_dtype(np.dtype(dtype), allow_nan=False, allow_infinity=False)
    target, reference = dtype(data.draw(elements)), dtype(data.draw(elements))
    error = abs(Fraction(target.item()) - Fraction(reference.item()))
    assert (not complaint(target, reference, AbsoluteTolerance(bound))) == (error <= bound)
    allowed = Fraction(bound) * abs(Fraction(reference.item()))
    assert (not complaint(target, reference, RelativeTolerance(bound))) == (error <= allowed)


@given(st.floats(-1e3, 1e3, width=16), st.sampled_from([np.float16, np.float32, np.float64]), st.integers(1, 5))
def test_ulps_count_representable_steps(start, dtype, steps):
    moved = dtype(start)
    for _ in range(steps):
        moved = np.nextafter(moved, dtype(inf))
    assert not complaint(moved, dtype(start), UlpTolerance(steps))
    assert complaint(moved, dtype(start), UlpTolerance(steps - 1))


@given(arrays.array_shapes(max_dims=3, max_side=60), st.data())
def test_one_wrong_element_is_found_wherever_it_is(shape, data):
    index = tuple(data.draw(st.integers(0, extent - 1)) for extent in shape)
    target = np.zeros(shape[::-1], f32).T  # not contiguous
    target[index] = 1
    assert f"First at {list(index)}: target 1.0, reference 0.0" in complaint(target, np.zeros(shape, f32))


def test_shapes_and_types_must_be_equal():
    assert "shapes differ: target (1, 3), reference (3,)" in complaint(np.ones((1, 3)), np.ones(3))
    assert "shapes differ" in complaint(np.ones(3), 1.0)
    assert "types differ: target float32, reference float64" in complaint(np.ones(3, f32), np.ones(3))


@pytest.mark.parametrize(
    ("arguments", "is_advised"),
    [
        ((f32([1]), f32([1.0000001])), True),
        ((f32([1]), np.float64([1])), True),
        ((f32([1]), f32([2]), AbsoluteTolerance(0.1)), False),
        ((output(1, f32), f32([1])), False),
        ((f32([np.nan]), f32([1])), False),
        ((np.float64([1]), f32([1])), False),
        ((np.int32([1]), np.int32([2])), False),
        ((np.int32([1]), np.int64([1])), False),
    ],
)
def test_tracked_is_advised_where_it_may_have_been_forgotten(arguments, is_advised):
    assert (text := complaint(*arguments))
    assert ("tracked(...)" in text) == is_advised


def test_the_message():
    reference = np.ones((2, 3), f32)
    target = reference + f32([[0, 0.5, 0], [0.01, 0, 4]])
    assert complaint(target, reference, RelativeTolerance(0.1)).split(": ", 1)[1].splitlines()[:4] == [
        "2 of 6 elements differ (33.3%) in float32[2, 3].",
        "First at [0, 1]: target 1.5, reference 1.0, difference 0.5",
        "Worst at [1, 2]: target 5.0, reference 1.0, difference 4",
        "Tolerance: RelativeTolerance(0.1)",
    ]


def test_millions_of_mismatches_need_few_words_and_little_memory():
    target, reference = np.random.default_rng(0).random((2, 8_000_000), f32)
    tracemalloc.start()
    text = complaint(target, reference, RelativeTolerance(1e-9))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "of 8,000,000 elements differ" in text
    assert len(text) < 600
    assert peak < (target.nbytes + reference.nbytes) / 4


def test_tolerance_number_is_a_fraction_of_what_is_compared():
    target, reference = np.arange(100) < 29, np.zeros(100, bool)
    assert not complaint(target, reference, tolerance_number=0.29)
    assert complaint(target, reference, tolerance_number=0.28)
    assert complaint(target, reference, tolerance_number=0.29, mask=np.arange(100) < 50)


def test_regions_and_masks():
    target, reference = np.zeros((3, 4)), np.zeros((3, 4))
    target[0, 3] = target[2, 1] = 1
    assert not complaint(target, reference, valid_region=ValidRegion((0, 0), TensorShape(3, 2)))
    assert "First at [2, 1]" in complaint(target, reference, valid_region=ValidRegion((1, 1), TensorShape(3, 2)))
    assert not complaint(target, reference, mask=target == 0)


@pytest.mark.parametrize("dtype", [np.float16, f32, np.float64, ml_dtypes.bfloat16, np.complex64])
def test_float_poison_matches_nothing(dtype):
    unwritten = output(4, dtype)
    for reference in np.full(4, nan, dtype), unwritten:
        assert "4 of them were never written" in complaint(unwritten, reference)
    unwritten[1:] = 0
    assert "never written" in complaint(unwritten, np.zeros(4, dtype), tolerance_number=0.5)


def test_integer_poison_varies_and_counts_only_where_it_mismatches():
    first, second = output(1000, np.uint8), output(1000, np.uint8)
    assert len(np.unique(first)) > 200
    assert (first != second).mean() > 0.9
    assert not complaint(first, np.array(first))
    assert "1,000 of them were never written" in complaint(first, first + 1)
    first[:] = 7
    assert "never written" not in complaint(first, np.zeros(1000, np.uint8))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: validate(1, 1, 0.1), "which kind of tolerance"),
        (lambda: validate(1, 1, tolerance_number=1), r"fraction in \[0, 1\)"),
        (lambda: validate(1, 1, tolerance_number=nan), "fraction"),
        (lambda: validate(None, None), "the target is NoneType"),
        (lambda: validate(np.ma.ones(2), np.ones(2)), "masked array"),
        (lambda: validate(np.ones(2), np.ones(2), mask=[True]), "reference's shape"),
        (lambda: validate(np.ones(2), np.ones(2), valid_region=ValidRegion((1,), TensorShape(2))), "reaches outside"),
        (lambda: AbsoluteTolerance(-1), "0 or more"),
        (lambda: RelativeTolerance(inf), "finite"),
    ],
)
def test_impossible_arguments_are_refused(call, message):
    with pytest.raises(UsageError, match=message):
        call()
