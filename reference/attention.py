"""Scaled dot-product attention."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .softmax import softmax
from .storing import stored

_SAFE_IN_F16 = 2**15  # a kernel may round its scores, but must not let them overflow


def attention(
    q: Any, k: Any, v: Any, causal: bool = False, mask: Any = None, *, stored_as: DTypeLike | None = None
) -> Any:
    """On arrays of (batch, head, length, depth), with the scale 1 / sqrt(depth).

    A query sees the keys where `mask` is true, and if `causal`, only those up to its own index. One that sees none
    gives zeros.
    """
    # The scale is shared between the two, as in ONNX. A kernel may round either, or both, before it multiplies.
    scale = q.shape[-1] ** -0.25
    scores = stored(q * scale, stored_as) @ stored(k * scale, stored_as).mT
    may_round = abs(scores) < _SAFE_IN_F16 if stored_as == np.dtype(np.float16) else True
    scores = np.where(may_round, stored(scores, stored_as), scores)
    seen = np.broadcast_to(True if mask is None else mask, scores.shape)
    weights = softmax(scores, -1, np.tril(seen) if causal else seen, stored_as=stored_as)
    return stored(weights, stored_as) @ v
