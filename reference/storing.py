"""Steps at which correct kernels may round to the type that they store."""

from typing import Any

from numpy.typing import DTypeLike


def stored(step: Any, dtype: DTypeLike | None) -> Any:
    return step if dtype is None else step.astype(dtype)
