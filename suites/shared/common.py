"""Pieces for every operator's suite."""

import numpy as np
from numpy.typing import ArrayLike

from kerncheck.core import DataLayout, DataType, TensorInfo, TensorShape
from kerncheck.fixtures import uniform, with_hard_values
from kerncheck.framework import Fixture, validate
from kerncheck.framework.checks.elements import Array

NOT_GIVEN = TensorInfo()
TOO_LARGE = (2**15, 2**15, 2)  # 2**31 elements, one more than a 32-bit index reaches


def tensor(*shape: int, of: DataType = DataType.F32, layout: DataLayout = DataLayout.NCHW) -> TensorInfo:
    return TensorInfo(TensorShape(*shape), of, layout)


def hard_values(rng: np.random.Generator, shape: TensorShape, data_type: DataType) -> Array:
    """A lone element stays finite: were it NaN, any kernel that gives NaN would pass."""
    return with_hard_values(rng, uniform(rng, shape, data_type), finite=shape.total_size == 1)


def far_below_zero(rng: np.random.Generator, shape: TensorShape, data_type: DataType) -> Array:
    """Shows a maximum that starts from 0, or padding that stands in as a fixed low number."""
    return uniform(rng, shape, data_type, -60_000, -101)


def validate_known_answer(fixture: Fixture, expected: ArrayLike) -> None:
    """An answer that was worked out apart from both, so it judges the reference too."""
    answer = np.array(expected, fixture.reference.dtype, ndmin=fixture.reference.ndim)
    validate(fixture.target, answer)
    validate(fixture.reference, answer)
