"""Tracked references beside the same formulas in float64. Both start from a float32 input."""

import numpy as np
import scipy.special
from measure import median_seconds, row

from kerncheck.fixtures import uniform
from kerncheck.framework import tracked

SIDES = 32, 256, 2048


def softmax(x):
    e = np.exp(x - x.max(1, keepdims=True))
    return e / e.sum(1, keepdims=True)


FORMULAS = {
    "Matrix product": lambda x: x @ x.T,
    "Softmax": softmax,
    "Layer norm": lambda x: (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5),
    "GELU": lambda x: 0.5 * x * (1 + scipy.special.erf(x / 2**0.5)),
    "`2 * x + 1`": lambda x: 2 * x + 1,
    "Row sums": lambda x: x.sum(1),
}


def ratio(formula, side):
    x = uniform(np.random.default_rng(0), (side, side), np.float32)
    ours, plain = median_seconds(lambda: formula(tracked(x))), median_seconds(lambda: formula(x.astype(np.float64)))
    return f"{ours / plain:.1f} times ({1000 * ours:.2g} ms)" if side == SIDES[0] else f"{ours / plain:.1f} times"


if __name__ == "__main__":
    row("Formula", *(f"{side} x {side}" for side in SIDES))
    for name, formula in FORMULAS.items():
        row(name, *(ratio(formula, side) for side in SIDES))
