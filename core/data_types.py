"""The types of elements, and the orders in which a tensor can be stored."""

from enum import auto
from functools import cached_property
from typing import Any

import numpy as np

from .record import NamedEnum


class DataType(NamedEnum):
    """The type of a tensor's elements, by ACL's name. Those that start with Q are quantised."""

    U8 = auto()
    S8 = auto()
    QASYMM8 = auto()
    QASYMM8_SIGNED = auto()
    U16 = auto()
    S16 = auto()
    U32 = auto()
    S32 = auto()
    U64 = auto()
    S64 = auto()
    SIZET = auto()
    BFLOAT16 = auto()
    F16 = auto()
    F32 = auto()
    F64 = auto()
    QSYMM8 = auto()
    QSYMM8_PER_CHANNEL = auto()
    QSYMM16 = auto()
    QASYMM16 = auto()

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy type in which elements are stored."""
        if self is DataType.BFLOAT16:
            import ml_dtypes  # slow to import, and few suites need it

            return np.dtype(ml_dtypes.bfloat16)  # type: ignore[no-any-return]
        return np.dtype(_STORAGE[self.name])

    @cached_property
    def is_quantized(self) -> bool:
        """Whether its elements are codes, to which a `QuantizationInfo` gives a meaning."""
        return self.is_symmetric or self in (DataType.QASYMM8, DataType.QASYMM8_SIGNED, DataType.QASYMM16)

    @property
    def is_symmetric(self) -> bool:
        """Whether it is quantised with no offset."""
        return self in (DataType.QSYMM8, DataType.QSYMM8_PER_CHANNEL, DataType.QSYMM16)


_STORAGE = {
    "U8": np.uint8,
    "S8": np.int8,
    "QASYMM8": np.uint8,
    "QASYMM8_SIGNED": np.int8,
    "U16": np.uint16,
    "S16": np.int16,
    "U32": np.uint32,
    "S32": np.int32,
    "U64": np.uint64,
    "S64": np.int64,
    "SIZET": np.uintp,
    "F16": np.float16,
    "F32": np.float32,
    "F64": np.float64,
    "QSYMM8": np.int8,
    "QSYMM8_PER_CHANNEL": np.int8,
    "QSYMM16": np.int16,
    "QASYMM16": np.uint16,
}


class DataLayout(NamedEnum):
    """The order in which a tensor is stored, outermost first: channels before rows and columns, or after them."""

    NCHW = auto()
    NHWC = auto()
