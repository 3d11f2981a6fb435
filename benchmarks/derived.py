"""`validate` with a tracked reference, beside the same formula in float64. Both start from a float32 input."""

import contextlib
import time

import ml_dtypes
import numpy as np
import scipy.special
from measure import median_seconds, row

from kerncheck import reference
from kerncheck.fixtures import uniform
from kerncheck.framework import tracked, validate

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
    target = formula(x).astype(np.float32)
    ours = median_seconds(lambda: validate(target, formula(tracked(x))))
    plain = median_seconds(lambda: formula(x.astype(np.float64)))
    return f"{ours / plain:.1f} times ({1000 * ours:.2g} ms)" if side == SIDES[0] else f"{ours / plain:.1f} times"


def attention_seconds():
    """Causal, in bfloat16, at length 2,048 and depth 128."""
    dtype = ml_dtypes.bfloat16
    inputs = np.random.default_rng(0).standard_normal((3, 1, 1, 2048, 128)).astype(dtype)
    q, k, v = inputs.astype(np.float32)
    weights = reference.softmax(q @ k.mT / np.float32(128**0.5), -1, np.tri(2048, dtype=bool))
    rounded = weights.astype(dtype).astype(np.float32) @ v
    targets = {"Computes in float32": weights @ v, "Rounds its weights": rounded, "Is 2% off": 1.02 * rounded}
    for name, target in targets.items():
        started, passes = time.perf_counter(), False
        with contextlib.suppress(AssertionError):
            passes = validate(target.astype(dtype), reference.attention(*map(tracked, inputs), True, stored_as=dtype))
        row(name, "Passes" if passes else "Fails", f"{time.perf_counter() - started:.0f} s")


if __name__ == "__main__":
    row("Formula", *(f"{side} x {side}" for side in SIDES))
    for name, formula in FORMULAS.items():
        row(name, *(ratio(formula, side) for side in SIDES))
    attention_seconds()
