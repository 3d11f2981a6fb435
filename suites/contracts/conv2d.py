"""Convolution of planes."""

from typing import Any, Unpack

import numpy as np

from kerncheck import reference
from kerncheck.fixtures.data_kinds import Data
from kerncheck.framework import make, table

from .contract import Contract, Decorator
from .options import Options

_DEFAULTS = {"strides": (1, 1), "pads": (0, 0, 0, 0), "dilations": (1, 1), "groups": 1}
_COLUMNS = ["Shape", "Filters", "KernelSize"]
_SIZES = table(
    _COLUMNS,
    [
        ((1, 1, 1, 1), 1, (1, 1)),
        ((1, 2, 3, 5), 3, (3, 5)),  # one output
        ((1, 4, 4, 4), 4, (1, 1)),  # it fits either layout
        ((2, 3, 9, 7), 5, (2, 4)),
        ((3, 1, 5, 17), 7, (1, 7)),
        ((1, 5, 17, 6), 2, (5, 1)),
        ((2, 7, 6, 18), 9, (3, 3)),
        ((1, 8, 10, 34), 16, (3, 3)),
        ((1, 9, 33, 19), 17, (3, 3)),
        ((1, 16, 8, 32), 32, (1, 1)),
        ((2, 33, 5, 13), 31, (1, 1)),
        ((1, 65, 4, 7), 33, (3, 3)),
        ((1, 3, 13, 69), 8, (7, 7)),
        ((1, 2, 3, 1030), 3, (2, 3)),
        ((1, 1027, 2, 3), 2, (1, 2)),
    ],
)
_FEW_SIZES = table(_COLUMNS, [((2, 6, 11, 14), 12, (2, 4)), ((1, 6, 12, 9), 6, (3, 3)), ((2, 6, 5, 8), 6, (1, 1))])
_LARGE_SIZES = table(
    _COLUMNS, [((2, 32, 57, 59), 48, (3, 3)), ((1, 1, 3, 70_001), 2, (3, 3)), ((0, 3, 5, 7), 2, (3, 3))]
)
_HARD = [Data.ALL_NEGATIVE, Data.LARGE_MEAN, Data.LARGE, Data.TINY, Data.MIXED_ROWS, Data.CONSTANT_ROWS]
_PLAIN = make("Data", [Data.UNIFORM, Data.WHOLE])

# Each varies by itself, so that a function that takes only some still meets all of their values.
_STRIDES = make("Strides", [(1, 1), (2, 2), (3, 2)])
_PADS = make("Pads", [(0, 0, 0, 0), (1, 1, 1, 1), (2, 0, 1, 3)])
_DILATIONS = make("Dilations", [(1, 1), (2, 3)])
_GROUPS = make("Groups", [1, 2, 6])  # the last is depthwise
_USUAL = table(["Strides", "Pads", "Dilations", "Groups"], [tuple(_DEFAULTS.values())])


def conv2d(name: str, **options: Unpack[Options]) -> Decorator:
    """The function takes `x` and `weights`, in NCHW, and may take `bias`, `strides`, `pads`, `dilations` and `groups`.

    `strides` and `dilations` are (down, across), and `pads` are (top, left, bottom, right).
    """
    varied = _FEW_SIZES * make("Data", Data.WHOLE) * _STRIDES * _PADS * _DILATIONS * _GROUPS
    return Contract(
        takes=["x", "weights"],
        may_take={"bias": None, **_DEFAULTS},
        inputs=_inputs,
        reference=_reference,
        small=(_SIZES * _PLAIN + _FEW_SIZES * make("Data", _HARD)) * _USUAL + varied.filter(_is_telling),
        large=_LARGE_SIZES * _PLAIN * _USUAL,
    )(name, **options)


def _is_telling(kernel_size: tuple[int, int], dilations: tuple[int, int]) -> bool:
    return kernel_size != (1, 1) or dilations == (1, 1)


def _inputs(
    rng: np.random.Generator,
    shape: tuple[int, ...],
    filters: int,
    kernel_size: tuple[int, int],
    groups: int,
    data: Data,
    data_type: np.dtype[Any],
) -> dict[str, Any]:
    others = Data.WHOLE if data is Data.WHOLE else Data.UNIFORM
    return {
        "x": data.draw(rng, shape, data_type),
        "weights": others.draw(rng, (filters, shape[1] // groups, *kernel_size), data_type),
        "bias": others.draw(rng, (filters,), data_type),
    }


def _reference(x: Any, weights: Any, bias: Any, data_type: np.dtype[Any], **row: Any) -> Any:
    return reference.conv2d(x, weights, bias, **{name: row[name] for name in _DEFAULTS}, stored_as=data_type)
