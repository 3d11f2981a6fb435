"""Activations. Correct kernels reach some by more than one formula, each with its own rounding errors."""

import math
from typing import Any

import numpy as np

KINDS = ("relu", "leaky_relu", "sigmoid", "tanh", "silu", "gelu", "gelu_tanh", "softplus", "hard_swish", "exp")

CLAMPED_EXP = 2.0**-125  # a polynomial whose argument is clamped ends at the smallest normal float32, and not at 0
_LOG2_E = math.log2(math.e)


def activation(x: Any, kind: str, alpha: float = 0.01) -> Any:
    """One of `KINDS`, for each element. `alpha` is the slope of leaky_relu. Raises ValueError for another kind."""
    return activation_formulas(x, kind, alpha)[0]


def activation_formulas(x: Any, kind: str, alpha: float = 0.01) -> list[Any]:
    match kind:
        case "relu":
            return [np.maximum(x, 0)]
        case "leaky_relu":
            return [np.where(x < 0, alpha * x, x)]
        case "sigmoid":
            return _sigmoids(x)
        case "tanh":
            return [np.tanh(x), 2 / (1 + exp(-2 * x)) - 1, 1 - 2 / (1 + exp(2 * x))]
        case "silu":
            return [x * gate for gate in _sigmoids(x)]
        case "gelu":
            from scipy.special import erf, erfc  # slow to import

            return [x / 2 * erfc(x * -math.sqrt(0.5)), x / 2 * (1 + erf(x * math.sqrt(0.5)))]
        case "gelu_tanh":
            return [x * gate for gate in _sigmoids(math.sqrt(8 / math.pi) * (x + 0.044715 * x * x * x))]
        case "softplus":
            bits = x * _LOG2_E
            return [(np.maximum(bits, 0) + np.log2(1 + np.exp2(-abs(bits)))) * math.log(2)]
        case "hard_swish":
            return [x * np.clip(x / 6 + 0.5, 0, 1), x * (np.clip(x + 3, 0, 6) / 6)]
        case "exp":
            return [exp(x), exp(x) + CLAMPED_EXP]
    raise ValueError(f"There is no activation {kind!r}. Choose from {', '.join(KINDS)}.")


def exp(x: Any) -> Any:
    """As GPUs compute it. The product's rounding shows where x is large, so this allows more than `np.exp`."""
    return np.exp2(x * _LOG2_E)


def _sigmoids(x: Any) -> list[Any]:
    with np.errstate(over="ignore"):
        return [1 / (1 + exp(-x)), 0.5 + 0.5 * np.tanh(x / 2)]
