import numpy as np
import pytest

from kerncheck.backends import Parameter, cpu
from kerncheck.core import DataType, TensorInfo, TensorShape
from kerncheck.framework import UsageError


def converted(element, value, lanes=1):
    return Parameter("p", element, "value", element, lanes).convert(value)


@pytest.mark.parametrize(
    ("element", "value"),
    [
        ("float16", 1e6),
        ("float16", 65520),
        ("float32", -1e39),
        ("float32", np.float64(1e300)),
        ("float64", 10**400),
        ("bfloat16", 1e39),
        ("float8_e4m3fn", 500),
        ("float8_e4m3fn", np.inf),
        ("uint8", -1),
        ("uint64", 2**64),
        ("int16", np.int64(40000)),
        ("bool", 2),
    ],
)
def test_a_number_that_its_type_cannot_hold_is_refused(element, value):
    with pytest.raises(TypeError, match="cannot hold"):
        converted(element, value)


def test_so_is_a_lane_of_a_vector():
    with pytest.raises(TypeError, match="cannot hold"):
        converted("float16", (1, 1e6), lanes=2)


@pytest.mark.parametrize(
    ("element", "value", "kept"),
    [
        ("float16", 65519, 65504),
        ("float16", -np.inf, -np.inf),
        ("float32", 3.4028235e38, np.finfo(np.float32).max),
        ("float32", np.nan, np.nan),
        ("uint64", np.uint64(2**64 - 1), 2**64 - 1),
        ("bool", 1, True),
    ],
)
def test_a_number_at_the_edge_of_its_type_is_kept(element, value, kept):
    np.testing.assert_array_equal(converted(element, value), np.array([kept], element))


def test_a_tensor_refuses_a_number_that_would_become_infinite():
    with pytest.raises(UsageError, match="cannot take 1000000"):
        cpu.backend.tensor(TensorInfo(TensorShape(2), DataType.F16)).allocate(1e6)
