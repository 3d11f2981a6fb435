"""The general matrix product."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .storing import stored


def gemm(
    a: Any, b: Any, c: Any = None, alpha: float = 1, beta: float = 1, *, stored_as: DTypeLike | None = None
) -> Any:
    """alpha * a @ b + beta * c. At a `beta` of 0, `c` is not read. Integers give int32."""
    if np.issubdtype(a.dtype, np.integer):
        a, b, stored_as = a.astype(np.int32), b.astype(np.int32), None
    product = (alpha * a) @ b  # so that the sum may start at c, as it does in BLAS
    return product if c is None or beta == 0 else stored(product, stored_as) + beta * c
