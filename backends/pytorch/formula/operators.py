"""How each of PyTorch's operators rounds. One that is not named here gets the general noise."""

import functools
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import Any

import torch

from kerncheck.framework.checks.tracking.intervals.elementwise import RULES


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


UNSET = _names("empty empty_like empty_strided empty_permuted new_empty new_empty_strided")
FIRST_OF_EQUALS = _names("argmax argmin max min")  # PyTorch says which index they give at a tie
ANY_OF_EQUALS = _names("topk sort kthvalue median nanmedian")
ATOMIC_SUMS = _names(
    "index_add scatter_add scatter_reduce index_put _index_put_impl _unsafe_index_put"
)  # in the result's own type

_ALONG_AXIS = _names("gather scatter scatter_add scatter_reduce index_select index_add index_copy index_fill")
_BY_LIST = _names("index _unsafe_index index_put _index_put_impl _unsafe_index_put")


class Rounding(Enum):
    NONE = auto()  # it moves, selects or makes values
    CONVERSION = auto()
    JUMP = auto()  # it is exact, but a small error in an operand may change its result a lot
    ARITHMETIC = auto()
    FUNCTION = auto()  # one of `RULES`
    SUM = auto()  # it adds elements, each perhaps with a fixed weight
    PRODUCT = auto()  # it adds products of two operands' elements
    POINTWISE = auto()  # these two have no rule
    GENERAL = auto()


_BY_NAME = {
    Rounding.NONE: UNSET
    | FIRST_OF_EQUALS
    | ANY_OF_EQUALS
    | _names("""
        abs neg clone cat stack where masked_fill masked_scatter masked_select relu clamp clamp_min clamp_max hardtanh
        maximum minimum fmax fmin amax amin aminmax cummax cummin copysign nan_to_num threshold complex conj_physical
        index _unsafe_index index_select index_copy index_fill gather scatter take embedding repeat flip roll tril triu
        diag_embed slice_backward select_backward diagonal_backward slice_scatter select_scatter diagonal_scatter
        constant_pad_nd reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d replication_pad2d
        replication_pad3d pixel_shuffle pixel_unshuffle channel_shuffle im2col upsample_nearest1d upsample_nearest2d
        upsample_nearest3d max_pool2d_with_indices max_pool3d_with_indices adaptive_max_pool2d adaptive_max_pool3d
        zeros ones full eye scalar_tensor fill zero zeros_like ones_like full_like new_zeros new_ones new_full
        _local_scalar_dense
    """),
    Rounding.CONVERSION: _names("_to_copy copy convert_element_type"),
    Rounding.JUMP: _names("round floor ceil trunc frac sign fmod remainder floor_divide"),
    Rounding.ARITHMETIC: _names("add sub rsub mul arange"),
    Rounding.SUM: ATOMIC_SUMS
    | _names("""
        sum cumsum trace col2im unfold_backward embedding_dense_backward avg_pool2d avg_pool3d _adaptive_avg_pool2d
        _adaptive_avg_pool3d avg_pool2d_backward avg_pool3d_backward _adaptive_avg_pool2d_backward
        _adaptive_avg_pool3d_backward max_pool2d_with_indices_backward max_pool3d_with_indices_backward
    """),
    Rounding.PRODUCT: _names("mm bmm mv dot convolution convolution_backward"),
}
_ROUNDINGS = {name: rounding for rounding, names in _BY_NAME.items() for name in names}

# The function of `RULES` whose error an operator has, where NumPy has another name for it.
_FUNCTIONS = {"div": "divide", "reciprocal": "divide", "rsqrt": "sqrt", "pow": "power", "sigmoid": "exp"} | {
    name: f"arc{name[1:]}" for name in _names("asin acos atan atan2 asinh acosh atanh")
}


@functools.cache
def name_of(operator: Any) -> str:
    """The same for its overloads, and for its twin that works in place."""
    name: str = operator.overloadpacket.__name__.removesuffix("_")
    return f"{operator.namespace}.{name}" if is_custom(operator) else name


def is_custom(operator: Any) -> bool:
    return operator.namespace not in ("aten", "prims")


@functools.cache
def parameters_of(operator: Any) -> list[Any]:
    return list(operator._schema.arguments)  # noqa: SLF001


def function_of(name: str) -> str:
    return _FUNCTIONS.get(name, name)


def rounding_of(operator: Any, arguments: Sequence[Any], named: Mapping[str, Any]) -> Rounding:
    name = name_of(operator)
    if named.get("rounding_mode"):
        return Rounding.JUMP
    if name.endswith(("index_put", "index_put_impl")) and not (len(arguments) > 3 and arguments[3]):
        return Rounding.NONE  # it does not accumulate
    if name.endswith("_reduce") and (kind := arguments[4] if len(arguments) > 4 else None) != "sum":
        return Rounding.NONE if kind in ("amax", "amin") else Rounding.GENERAL
    if name in _ROUNDINGS:
        return _ROUNDINGS[name]
    if function_of(name) in RULES:
        return Rounding.FUNCTION
    return Rounding.POINTWISE if torch.Tag.pointwise in operator.tags else Rounding.GENERAL


def with_indices_in_range(name: str, arguments: Sequence[Any]) -> Sequence[Any]:
    """Noise may push a computed index over the edge, and on a GPU that would stop the device."""
    if name in _ALONG_AXIS and arguments[0].ndim and isinstance(arguments[2], torch.Tensor):
        x, axis, indices, *rest = arguments
        return x, axis, indices.clip(-x.shape[axis] if name == "index_fill" else 0, x.shape[axis] - 1), *rest
    if name == "embedding":
        return arguments[0], arguments[1].clip(0, len(arguments[0]) - 1), *arguments[2:]
    if name in _BY_LIST and not any(each is not None and each.element_size() == 1 for each in arguments[1]):  # no mask
        x, lists, *rest = arguments
        pairs = zip(lists, x.shape, strict=False)
        return x, [None if indices is None else indices.clip(-length, length - 1) for indices, length in pairs], *rest
    return arguments


@functools.cache
def draws_random_numbers(operator: Any) -> bool:
    """Attention and recurrent layers have the tag too, but draw only if their dropout is on."""
    has_dropout = any(each.name.startswith("dropout") for each in parameters_of(operator))
    return torch.Tag.nondeterministic_seeded in operator.tags and not has_dropout
