import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kerncheck.core import QuantizationInfo
from kerncheck.reference import dequantize, quantize


def test_halves_go_away_from_zero_and_the_result_saturates():
    values = np.float32([0.5, 2.5, -2.5, 0.49999997, 1000, -np.inf])
    assert quantize(values, QuantizationInfo(1, 10), np.int8).tolist() == [11, 13, 7, 10, 127, -128]


@given(st.floats(1e-3, 1e3), st.integers(-128, 255))
def test_every_code_survives_a_round_trip(scale, offset):
    codes, info = np.arange(256, dtype=np.uint8), QuantizationInfo(scale, offset)
    assert (quantize(dequantize(codes, info), info) == codes).all()


def test_a_float_type_has_no_codes():
    with pytest.raises(ValueError, match="integer"):
        quantize(np.float32([1]), QuantizationInfo(1, 0), ml_dtypes.float8_e4m3b11fnuz)  # its character is uint64's
