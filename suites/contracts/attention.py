"""Scaled dot-product attention."""

from typing import Any, Unpack

import numpy as np

from kerncheck import reference
from kerncheck.fixtures.data_kinds import Data, Mask
from kerncheck.framework import make, table

from .contract import Contract, Decorator
from .options import Options
from .rows import masks, unmasked

_COLUMNS = ["Batches", "Heads", "Queries", "Keys", "Depth"]
_SIZES = table(
    _COLUMNS,
    [
        (1, 1, 1, 1, 1),
        (2, 3, 5, 7, 4),
        (1, 2, 1, 17, 16),  # one step of decoding
        (1, 2, 9, 2, 33),
        (2, 1, 15, 33, 8),
        (1, 2, 33, 31, 40),
        (1, 1, 32, 64, 16),
        (1, 3, 17, 65, 32),
        (1, 1, 65, 63, 64),
        (1, 1, 3, 129, 128),
        (1, 1, 3, 5, 256),
        (1, 1, 2, 1030, 16),
        (1, 1, 1027, 3, 8),
        # Many kernels take only as many keys as queries.
        (2, 3, 7, 7, 16),
        (1, 1, 67, 67, 80),
        (1, 2, 128, 128, 32),
    ],
)
_FEW_SIZES = table(_COLUMNS, [(2, 2, 5, 9, 16), (1, 1, 64, 64, 64), (1, 1, 6, 150, 32)])
_LARGE_SIZES = table(_COLUMNS, [(1, 2, 515, 515, 64), (2, 2, 3, 4100, 128), (1, 1, 66_000, 3, 4), (0, 2, 3, 5, 16)])
_HARD = make("Data", [Data.ALL_NEGATIVE, Data.LARGE_MEAN, Data.TINY, Data.MIXED_ROWS, Data.CONSTANT_ROWS, Data.SPIKE])
_PLAIN = make("Data", [Data.UNIFORM, Data.WHOLE])  # whole numbers spread the scores, so that few keys share the weight
_CAUSAL = make("Causal", [False, True])

_SMALL = (
    _SIZES * _PLAIN * _CAUSAL * unmasked
    + _FEW_SIZES * _HARD * _CAUSAL * unmasked
    + _FEW_SIZES * make("Data", Data.WHOLE) * _CAUSAL * masks
)


def attention(name: str, **options: Unpack[Options]) -> Decorator:
    """The function takes `q`, `k` and `v`, as (batch, head, length, depth), and may take `causal` and `mask`.

    `mask` is (batch, head, queries, keys). If `causal`, query i sees keys 0 to i. One that sees none gives zeros.
    """
    return Contract(
        takes=["q", "k", "v"],
        may_take={"causal": False, "mask": Mask.KEEP_ALL},
        inputs=_inputs,
        reference=_reference,
        small=_SMALL,
        large=_LARGE_SIZES * make("Data", Data.WHOLE) * _CAUSAL * unmasked,
    )(name, **options)


def _inputs(
    rng: np.random.Generator,
    batches: int,
    heads: int,
    queries: int,
    keys: int,
    depth: int,
    data: Data,
    mask: Mask,
    data_type: np.dtype[Any],
) -> dict[str, Any]:
    q = data.draw(rng, (batches, heads, queries, depth), data_type)
    k, v = Data.UNIFORM.draw(rng, (2, batches, heads, keys, depth), data_type)
    if data is Data.ALL_NEGATIVE:  # so are all scores then, and far below any finite value that stands for a mask
        k = np.abs(k) * data_type.type(2000)
    if data is Data.LARGE_MEAN:  # the scores overflow F16
        k = data.draw(rng, k.shape, data_type) / data_type.type(16)
        k[:, :, rng.integers(keys)] = k.max() * data_type.type(1.25)  # or 16-bit rounding would pick the winner
    return {"q": q, "k": k, "v": v, "mask": mask.draw(rng, (batches, heads, queries, keys))}


def _reference(q: Any, k: Any, v: Any, causal: bool, mask: Any, data_type: np.dtype[Any]) -> Any:
    return reference.attention(q, k, v, causal, mask, stored_as=data_type)
