"""Random formulas, and a model of a kernel that takes every liberty with them."""

import ml_dtypes
import numpy as np
import scipy.special

from kerncheck.framework import tracked, validate

PRECISIONS = [np.float32, np.float16, ml_dtypes.bfloat16, np.float64]

# The limits of the OpenCL C specification's table of single-precision built-ins, in ulps.
ULPS = {
    **dict.fromkeys([np.cbrt, np.log1p], 2),
    **dict.fromkeys([np.sqrt, np.exp, np.exp2, np.expm1, np.log, np.log2, np.log10], 3),
    **dict.fromkeys([np.sin, np.cos, np.arcsin, np.arccos, np.sinh, np.cosh, np.arcsinh, np.arccosh], 4),
    **dict.fromkeys([np.tan, np.arctan, np.tanh, np.arctanh], 5),
    **dict.fromkeys([scipy.special.erf, scipy.special.erfc], 16),
}
ULPS_OF_TWO = {np.divide: 2.5, np.hypot: 4, np.arctan2: 6, np.power: 16}
HALF_ULPS = {np.divide: 1, np.sqrt: 1.5, scipy.special.erf: 4, scipy.special.erfc: 4, np.power: 5}  # otherwise 3
EXACT = [np.abs, np.negative, np.floor, np.ceil, np.trunc, np.rint, np.sign, np.transpose, np.flip]


class Formula:
    """As a user writes it. A step is named by the first item of a tuple, whose other items are its operands."""

    def __init__(self, inputs):
        self.inputs = inputs

    def __call__(self, step):
        name, *operands = step
        return getattr(self, name)(*(self(item) if isinstance(item, tuple) else item for item in operands))

    def input(self, number):
        return self.inputs[number]

    def exact(self, function, *operands):
        return function(*operands)

    rounded = built_in = exact

    def multiply_add(self, a, b, c):
        return a * b + c

    def add_three(self, a, b, c):
        return a + b + c

    def power(self, x, exponent):
        return x**exponent

    def where(self, compare, a, b, yes, no):
        return np.where(compare(a, b), yes, no)

    def along_rows(self, function, x):
        return np.broadcast_to(function(x, axis=1, keepdims=True), x.shape)

    sum, mean, var, std = (
        lambda self, x, function=function: self.along_rows(function, x)
        for function in (np.sum, np.mean, np.var, np.std)
    )

    def argmax(self, x):
        return self.along_rows(np.argmax, x) * 1.0

    def cumsum(self, x):
        return np.cumsum(x, axis=1)

    def matmul(self, a, b, bias):
        return a @ b + bias

    def einsum(self, a, b, c):
        return np.einsum("ik,kj,ij->ij", a, b, c)

    def narrowed(self, x, dtype):
        return x.astype(dtype)

    def softmax(self, x):
        weights = np.exp(x - x.max(1, keepdims=True))
        return weights / weights.sum(1, keepdims=True)

    def rms_norm(self, x):
        return x / np.sqrt((x * x).mean(1, keepdims=True) + 2**-10)

    def filtered(self, x):
        return self.softmax(np.where(x < np.sort(x, axis=1)[:, len(x) // 2, None], -np.inf, x))

    def filtered_twice(self, x):
        weights = self.filtered(x)
        return self.softmax(np.where(weights < weights.max(1, keepdims=True) / 4, -(2.0**15), x))

    def best_kept(self, x):
        kept = np.where(x < np.flip(x, 0), -(2.0**15), x)
        return np.take_along_axis(kept, np.argsort(-kept, axis=1), 1)

    def sorted_kept(self, x):
        return np.sort(np.where(x < np.flip(x, 0), -np.inf, x), axis=1)

    def in_order(self, x):
        return np.sort(x, axis=1)

    def routed(self, x):
        result = np.zeros_like(x)
        np.put_along_axis(result, np.argsort(-x, axis=1)[:, :2], self.inputs[0][:, :2], 1)
        return result

    def only_largest(self, x):
        return np.where(x >= x.max(1, keepdims=True), x, 0)

    def ranks(self, x):
        return np.argsort(-x, axis=1, kind="stable") * 1.0

    def by_rank(self, x):
        return np.take_along_axis(self.inputs[0], np.argsort(x, axis=1, kind="stable"), 1)

    def at_largest(self, x):
        return np.broadcast_to(np.take_along_axis(x, x.argmax(1, keepdims=True), 1), x.shape)

    def entropy(self, x):
        return np.where(x > 0, self.rounded(np.multiply, x, self.built_in(np.log, x)), 0)

    def loose_ranks(self, x):
        return np.argsort(x, axis=1) * 1.0

    def angle(self, x):
        inside = np.where(abs(x) < 1, self.built_in(np.arcsin, x), 0)
        return self.rounded(np.add, inside, self.built_in(np.arccos, np.clip(x, -1, 1)))

    def safe_root(self, x):
        return np.where(x < 0, 0, self.built_in(np.sqrt, x))


class Kernel(Formula):
    """The same steps in a narrow type. Its values are kept in float64."""

    def __init__(self, inputs, dtype, rng):
        self.dtype, self.limits, self.rng = dtype, ml_dtypes.finfo(dtype), rng
        self.flushes, self.fuses = rng.random(2) < 0.5
        super().__init__([self.stored(values.astype(np.float64)) for values in inputs])

    def stored(self, values):
        values = values.astype(self.dtype).astype(np.float64)
        return np.where(self.flushes & (np.abs(values) < float(self.limits.smallest_normal)), values * 0, values)

    def rounded(self, function, *operands):
        return self.stored(function(*operands))

    def built_in(self, function, *operands):
        exact = function(*operands)
        ulp = float(self.limits.eps) * np.ldexp(0.5, np.frexp(exact)[1])
        allowed = (ULPS | ULPS_OF_TWO)[function]
        if self.limits.bits == 16:
            allowed = min(allowed, HALF_ULPS.get(function, 3))
        distinct, which = np.unique(exact, return_inverse=True)  # a function gives one answer for one operand
        error = self.rng.choice([-1, 0, 1], len(distinct))[which] * (allowed - 1) * ulp
        if function is np.divide:  # a power of two only changes the exponent
            error = np.where(np.abs(np.frexp(operands[1])[0]) == 0.5, 0, error)
        return self.stored(np.where(np.isfinite(exact) & (exact != 0), exact + error, exact))

    def product(self, a, b):
        """One that is added next."""
        return a * b if self.fuses else self.stored(a * b)

    def total(self, terms):
        """In any order and any grouping, or one after the other."""
        terms, is_serial = list(terms), self.rng.random() < 0.5
        while len(terms) > 1:
            first = terms.pop(-1 if is_serial else self.rng.integers(len(terms)))
            terms.append(self.stored(first + terms.pop(self.rng.integers(len(terms)))))
        return self.stored(terms[0])

    def multiply_add(self, a, b, c):
        return self.stored(self.product(a, b) + c)

    def add_three(self, a, b, c):
        return self.total([a, b, c])

    def power(self, x, exponent):
        return self.built_in(np.power, x, exponent)

    def sum(self, x):
        return np.broadcast_to(self.total(x.T)[:, None], x.shape)

    def mean(self, x):
        if self.fuses:
            return self.stored(self.sum(x) * self.stored(np.array(1 / len(x))))
        return np.broadcast_to(self.built_in(np.divide, self.sum(x)[:, :1], len(x)), x.shape)

    def var(self, x):
        return self.mean(self.stored(self.stored(x - self.mean(x)) ** 2))

    def std(self, x):
        return np.broadcast_to(self.built_in(np.sqrt, self.var(x)[:, :1]), x.shape)

    def cumsum(self, x):
        return np.stack([self.total(x.T[: count + 1]) for count in range(len(x))], axis=1)

    def matmul(self, a, b, bias):
        return self.total([bias, *(self.product(a[:, k, None], b[k]) for k in range(len(a)))])

    def einsum(self, a, b, c):
        return self.total(self.product(self.stored(a[:, k, None] * c), b[k]) for k in range(len(a)))

    def narrowed(self, x, dtype):
        return x.astype(dtype).astype(np.float64) if self.rng.random() < 0.8 else x

    def softmax(self, x):
        weights = self.built_in(np.exp, self.stored(x - x.max(1, keepdims=True)))
        return self.built_in(np.divide, weights, self.sum(weights))

    def loose_ranks(self, x):
        return np.lexsort([self.rng.random(x.shape), x]) * 1.0

    def rms_norm(self, x):
        return self.built_in(np.divide, x, self.built_in(np.sqrt, self.stored(self.mean(self.stored(x * x)) + 2**-10)))


INNER = "a formula"
# Each kind of step, with the choices for its operands.
STEPS = [
    ("rounded", [np.add, np.subtract, np.multiply], INNER, INNER),
    ("built_in", list(ULPS), INNER),
    ("built_in", list(ULPS_OF_TWO), INNER, INNER),
    ("exact", EXACT, INNER),
    ("exact", [np.maximum, np.minimum, np.fmax, np.fmin], INNER, INNER),
    ("power", INNER, [2, 3, -1, -2, 0, 0.5, 1.5, -0.5]),
    ("where", [np.less, np.greater_equal, np.equal, np.not_equal], INNER, INNER, INNER, INNER),
    ("along_rows", [np.max, np.min], INNER),
    ("narrowed", INNER, [np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]),
    *((name, INNER) for name in ("sum", "mean", "var", "std", "cumsum", "argmax")),
    *((name, INNER, INNER, INNER) for name in ("multiply_add", "add_three", "matmul", "einsum")),
]
# These end a formula. They use one operand twice or rank it, and have rules that count on that.
IDIOMS = ["softmax", "rms_norm", "only_largest", "entropy", "safe_root", "angle"]
IDIOMS += ["argmax", "at_largest", "ranks", "loose_ranks", "by_rank"]
IDIOMS += ["filtered", "filtered_twice", "best_kept", "sorted_kept", "in_order", "routed"]
LEAVES = [("input", 0), ("input", 1), ("input", 2)]


def random_formula(rng, depth):
    if not depth:
        return LEAVES[rng.integers(len(LEAVES))]
    name, *operands = STEPS[rng.integers(len(STEPS))]
    deep = rng.choice([at for at, item in enumerate(operands) if item is INNER])
    return name, *(
        random_formula(rng, depth - 1 if at == deep else rng.integers(depth))
        if item is INNER
        else item[rng.integers(len(item))]
        for at, item in enumerate(operands)
    )


def data(kind, rng, shape, dtype):
    limits, unit = ml_dtypes.finfo(dtype), rng.uniform(-1, 1, shape)
    smallest, largest = float(limits.smallest_normal), float(limits.max)
    hard = [0, -0.0, np.inf, -np.inf, np.nan, largest, -largest, smallest, 1, -1]
    return {
        "unit": unit,
        "positive": np.abs(unit),
        "offset": 1000 + unit,
        "hundreds": 100 * unit,
        "constant": np.full(shape, unit.flat[0]),
        "halves": np.round(4 * unit) / 2,
        "whole": np.round(50 * unit),
        "tiny": 4 * smallest * unit,
        "huge": largest * unit,
        "wide": np.sign(unit) * np.exp2(rng.uniform(limits.minexp, limits.maxexp - 1, shape)),
        "special": np.where(rng.random(shape) < 0.3, rng.choice(hard, shape), unit),
    }[kind].astype(dtype)


ORDINARY = ["unit", "positive", "offset", "hundreds", "constant", "halves", "whole"]
KINDS = [*ORDINARY, "tiny", "huge", "wide", "special"]
SIZES = 1, 2, 5, 16, 48


def drawn_case(kinds, seed):
    """The arguments of `check`."""
    rng = np.random.default_rng(seed)
    formula = random_formula(rng, rng.integers(1, 5))
    return formula, rng.choice(kinds, 3), rng.choice(SIZES), rng, PRECISIONS[seed % len(PRECISIONS)]


def check(formula, kinds, size, rng, dtype):
    with np.errstate(all="ignore"):
        inputs = [data(kind, rng, (size, size), dtype) for kind in kinds]
        target = Kernel(inputs, dtype, rng)(formula).astype(dtype)
    return validate(target, Formula([tracked(values, dtype) for values in inputs])(formula))
