"""How much further off a built-in function may be under each liberty than in OpenCL's full profile.

The figures are from the OpenCL C specification's tables for the embedded profile and for unsafe optimisations, from the
section "Range and Precision" of GLSL's, and from the CUDA Programming Guide's table of intrinsics. GLSL leaves some
functions undefined, and they get OpenCL's relaxed figures. A function that may be *derived* from others, as `tanh` from
`exp`, has the error of that formula.

The arrays are NumPy's or PyTorch's.
"""

import functools
import math
from collections.abc import Callable, Iterable

from ...model.arithmetic import Arithmetic, math_named
from ..elements import Floats, finite_magnitudes, library_of
from .precision import DOUBLE, Precision

Slack = Callable[..., Floats]  # takes the precision's ulp, the magnitude of the result, and the operands

_SINGLE_ULP = 2.0**-23


def _ulps(count: float) -> Slack:
    return lambda ulp, size, *operands: count * ulp * size


def _single_ulps(count: float) -> Slack:
    """An error that does not grow in a narrower type."""
    return lambda ulp, size, *operands: count * _SINGLE_ULP * size


def _growing(ulps: float) -> Slack:
    """So many ulps for each unit of the operand, which an exponential scales and rounds."""
    return lambda ulp, size, x: ulps * ulp * size * finite_magnitudes(x)


def _of_exp(ulp: float, size: Floats, x: Floats) -> Floats:
    """For a sum or a difference of exponentials."""
    return (3 + 2 * finite_magnitudes(x)) * ulp * (size + 1)


def _everywhere(error: float, size: Floats) -> Floats:
    return 0 * size + error


def _absolute(ulps: float) -> Slack:
    return lambda ulp, size, x: _everywhere(ulps * ulp, size)


def _of_rough_arcs(ulp: float, size: Floats, x: Floats) -> Floats:
    return _everywhere(max(2.0**-12, 2 * ulp), size)


def _near_one(ulp: float, size: Floats, x: Floats) -> Floats:
    return _everywhere(4 * ulp, size) * ((x >= 0.5) & (x <= 2))


def _of_power(ulp: float, size: Floats, x: Floats, y: Floats) -> Floats:
    """For exp2(y * log2(x))."""
    return finite_magnitudes(y * (4 + 5 * finite_magnitudes(library_of(x).log2(abs(x))))) * ulp * size


def _of_any_power(ulp: float, size: Floats, x: Floats, y: Floats) -> Floats:
    return _of_power(ulp, size, x, y) + _TEN_BITS(ulp, size)


def _of_rough_power(ulp: float, size: Floats, x: Floats, y: Floats) -> Floats:
    return _TEN_BITS(ulp, size * (1 + finite_magnitudes(y * library_of(x).log(abs(x)))))


def _ten_bits_of_one(ulp: float, size: Floats, x: Floats) -> Floats:
    """For a function that is derived from a rough `exp`, whose error stays where that is near 1."""
    return _TEN_BITS(ulp, size.clip(min=1))


def _of_arcsinh(ulp: float, size: Floats, x: Floats) -> Floats:
    """For log(x + sqrt(x * x + 1)), which cancels below 0."""
    slack: Floats = 8 * ulp * (1 + x.clip(max=0) ** 2)
    return slack


def _of_arccosh(ulp: float, size: Floats, x: Floats) -> Floats:
    slack: Floats = ulp * (8 + 1 / size.clip(min=math.sqrt(ulp)))
    return slack


def _waves(error: float) -> dict[str, Slack]:
    """For sines with this absolute error within a turn. Beyond that, the operand's own rounding shows."""

    def of_wave(ulp: float, size: Floats, x: Floats) -> Floats:
        return error + 2 * ulp * finite_magnitudes(x)

    def of_tangent(ulp: float, size: Floats, x: Floats) -> Floats:
        return of_wave(ulp, size, x) * 2 * (1 + size) ** 2

    return {"sin": of_wave, "cos": of_wave, "tan": of_tangent}


def _each(functions: Iterable[str], slack: Slack) -> dict[str, Slack]:
    return dict.fromkeys(functions, slack)


_TEN_BITS = _single_ulps(8192)
_EXPS, _LOGS = ("exp", "exp2"), ("log", "log2", "log10")
_UNLESS_DERIVED = "arccosh arcsinh arctanh arctan2 cbrt cosh expm1 log1p power sinh tan tanh".split()  # noqa: SIM905

# By the names of NumPy's ufuncs. A power with a constant exponent is a `whole_power`, an `inverse_power` or a `root`.
_SLACKS: dict[Arithmetic, dict[str, Slack]] = {
    Arithmetic.EXP_BY_EXP2: {"exp": _growing(1.173)},
    Arithmetic.CUDA_TRIG: _waves(2**-21.19),
    Arithmetic.CUDA_TANH: {"tanh": _single_ulps(4096)},
    Arithmetic.FAST_EXP: {
        **_each(_EXPS, _growing(2)),
        **_each(["expm1", "sinh", "cosh"], _of_exp),
        "tanh": _absolute(4),
    },
    Arithmetic.FAST_LOG: {
        **_each(_LOGS, _near_one),
        **_each(["log1p", "arctanh"], _absolute(5)),
        **_each(["arcsinh"], _of_arcsinh),
        **_each(["arccosh"], _of_arccosh),
        **_each(["power"], _of_power),
    },
    # Most kernels multiply for `x ** 2`, so this is only for those that call `pow`.
    Arithmetic.FAST_POW: _each(["whole_power", "inverse_power", "root"], _of_any_power),
    Arithmetic.FAST_TRIG: _waves(2**-11),
    Arithmetic.FAST_OTHERS: {
        **_each(["arcsin", "arccos", "arctan"], _single_ulps(4096)),
        **_each(_UNLESS_DERIVED, _TEN_BITS),
    },
    Arithmetic.ROUGH_EXP: {
        **_each([*_EXPS, "cosh", "power"], _TEN_BITS),
        **_each(["expm1", "sinh", "tanh"], _ten_bits_of_one),
    },
    Arithmetic.ROUGH_LOG: {**_each(_LOGS, _TEN_BITS), "power": _of_rough_power},
    Arithmetic.ROUGH_TRIG: _each(["sin", "cos", "tan"], _TEN_BITS),
    Arithmetic.ROUGH_ROOTS: _each(["sqrt", "hypot", "root"], _TEN_BITS),
    Arithmetic.ROUGH_ERF: _each(["erf", "erfc"], _TEN_BITS),
    Arithmetic.ROUGH_ARCS: _each(["arcsin", "arccos"], _of_rough_arcs),
    Arithmetic.ROUGH_DIVISION: _each(["divide", "inverse_power", "root"], _TEN_BITS),
    Arithmetic.FOUR_ULPS: {
        **_each([*_EXPS, *_LOGS, "expm1", "sqrt", "divide"], _ulps(1)),
        **_each(["cbrt", "log1p"], _ulps(2)),
    },
}


@functools.cache
def _slacks_of(function: str, arithmetic: Arithmetic) -> list[Slack]:
    return [slacks[function] for liberty, slacks in _SLACKS.items() if liberty in arithmetic and function in slacks]


def slack_of(function: str, precision: Precision, value: Floats, *operands: Floats) -> Floats | None:
    """The further error that each element may have. None if there is none."""
    if not (slacks := _slacks_of(function, precision.arithmetic)) or precision.dtype == DOUBLE:
        return None
    size = finite_magnitudes(value)
    return finite_magnitudes(sum((slack(precision.function_ulp, size, *operands) for slack in slacks), 0 * size))


def has_liberties(function: str) -> bool:
    """Whether `math="fast"` would allow it much more."""
    return bool(_slacks_of(function, math_named("fast")))
