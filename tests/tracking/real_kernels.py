"""A suite of OpenCL kernels against tracked references, for any device. Run it under the conditions."""

import numpy as np
import scipy.special

from kerncheck.backends.opencl import Kernel, local, output
from kerncheck.fixtures import uniform
from kerncheck.framework import DatasetMode, make, test_case, tracked, validate

SOURCE = """
kernel void each(global const float *x, global const float *z, global float *y)
{
    float a = x[get_global_id(0)], b = z[get_global_id(0)];
    y[get_global_id(0)] = FORMULA;
}

float total(float part, local float *parts)
{
    int me = get_local_id(0);
    barrier(CLK_LOCAL_MEM_FENCE);
    parts[me] = part;
    for (int half_way = 8; half_way; half_way /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (me < half_way)
            parts[me] += parts[me + half_way];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    return parts[0];
}

kernel void layer_norm(global const float *x, global half *y, int cols, local float *parts)
{
    int start = get_group_id(0) * cols, first = start + get_local_id(0);
    float sum = 0, squares = 0;
    for (int i = first; i < start + cols; i += 16)
        sum += x[i];
    float mean = total(sum, parts) / cols;
    for (int i = first; i < start + cols; i += 16)
        squares += (x[i] - mean) * (x[i] - mean);
    float scale = rsqrt(total(squares, parts) / cols + 1e-5f);
    for (int i = first; i < start + cols; i += 16)
        vstore_half((x[i] - mean) * scale, i, y);
}

kernel void gemm(global const half *a, global const half *b, global const float *bias, global float *y, int inner)
{
    int col = get_global_id(0), row = get_global_id(1), cols = get_global_size(0);
    float sum = bias[col];
    for (int k = inner - 1; k >= 0; k--)
        sum = fma(vload_half(row * inner + k, a), vload_half(k * cols + col, b), sum);
    y[row * cols + col] = sum;
}
"""
each, layer_norm, gemm = (
    Kernel.from_source(SOURCE, name, defines={"FORMULA": 0}) for name in ("each", "layer_norm", "gemm")
)

BUILT_INS = "sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh floor rint".split()  # noqa: SIM905
FORMULAS = {
    **{f"{name}(3 * a)": lambda a, b, name=name: getattr(np, name)(3 * a) for name in BUILT_INS},
    **{
        f"a{name}(a + b)": lambda a, b, name=name: getattr(np, f"arc{name}")(a + b)
        for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
    },
    "a / b": lambda a, b: a / b,
    "pow(a, b)": lambda a, b: a**b,
    "atan2(a, b)": np.arctan2,
    "hypot(a, b)": np.hypot,
    "a * b + a * a - b": lambda a, b: a * b + a * a - b,
    "a / (1 + exp(-a))": lambda a, b: a / (1 + np.exp(-a)),
    "a * 0.3f > b ? a : b": lambda a, b: np.where(a * 0.3 > b, a, b),
    "0.5f * a * (1 + erf(a * M_SQRT1_2_F))": lambda a, b: 0.5 * a * (1 + scipy.special.erf(a / 2**0.5)),
}
OUTSIDE = "outside its domain a function has to give NaN, and tracking has to expect that"
lengths = make("Length", [1, 2, 17, 300, 4096])


@test_case("Each", DatasetMode.ALL, make("Formula", list(FORMULAS)), allow={"nan_reference": OUTSIDE})
def _(formula, rng):
    a, b, y = uniform(rng, 4096, np.float32), uniform(rng, 4096, np.float32), output(4096, np.float32)
    each(a, b, y, global_size=y.size, defines={"FORMULA": formula})
    validate(y, FORMULAS[formula](tracked(a), tracked(b)))


@test_case("LayerNorm", DatasetMode.ALL, lengths)
def _(length, rng):
    x, y = uniform(rng, (9, length), np.float32), output((9, length), np.float16)
    layer_norm(x, y, length, local(16, np.float32), global_size=9 * 16, local_size=16)
    v = tracked(x)
    validate(y, (v - v.mean(1, keepdims=True)) / np.sqrt(v.var(1, keepdims=True) + 1e-5))


@test_case("Gemm", DatasetMode.ALL, lengths)
def _(length, rng):
    a, b = uniform(rng, (5, length), np.float16), uniform(rng, (length, 7), np.float16)
    bias, y = uniform(rng, 7, np.float32), output((5, 7), np.float32)
    gemm(a, b, bias, y, length, global_size=(7, 5))
    validate(y, tracked(a) @ b + bias)
