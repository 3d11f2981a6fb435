"""The bound is tight enough to catch the faults that people ship, and real kernels stay inside it."""

from pathlib import Path

import numpy as np
import pytest
import scipy.special

from kerncheck.framework import tracked

TERMS = 64


def in_order(terms):
    return np.cumsum(terms, axis=-1, dtype=np.float32)[..., -1:]


def gemm(x):
    return x @ x.T


def gemm_in_order(x, terms=TERMS):
    return in_order((x[:, None] * x)[..., :terms])[..., 0]


def as_tf32(x):
    return ((x.view(np.uint32) + 0x1000) & 0xFFFFE000).view(np.float32)


def softmax(x, terms=TERMS):
    e = np.exp(x - x.max(1, keepdims=True))
    return e / e[:, :terms].sum(1, keepdims=True)


def layer_norm(x):
    return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)


def layer_norm_in_order(x):
    centred = x - in_order(x) / TERMS
    return centred / np.sqrt(in_order(centred * centred) / TERMS + 1e-5)


def layer_norm_in_one_pass(x):
    mean = in_order(x) / TERMS
    return (x - mean) / np.sqrt(np.abs(in_order(x * x) / TERMS - mean * mean) + 1e-5)


def gelu(x):
    return 0.5 * x * (1 + scipy.special.erf(x / 2**0.5))


def gelu_by_tanh(x):
    return 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x**3)))


def largest_share(kernel, formula):
    rng, shares = np.random.default_rng(1), []
    for low, high in (-1, 1), (0, 1), (999, 1001), (-100, 100), (0.1, 0.1):
        x = rng.uniform(low, high, (32, TERMS)).astype(np.float32)
        reference = formula(tracked(x))
        with np.errstate(all="ignore"):
            shares.append(np.nanmax(np.abs(kernel(x) - reference.values) / reference.bound))
    return max(shares)


@pytest.mark.parametrize(
    ("kernel", "formula"),
    [(gemm, gemm), (gemm_in_order, gemm), (softmax, softmax), (layer_norm_in_order, layer_norm), (gelu, gelu)],
)
def test_a_correct_kernel_uses_a_fair_share_of_its_bound(kernel, formula):
    assert 0.05 < largest_share(kernel, formula) <= 1


@pytest.mark.parametrize(
    ("kernel", "formula", "least"),
    [
        (lambda x: gemm(as_tf32(x)), gemm, 50),
        (lambda x: gemm_in_order(x, TERMS - 1), gemm, 5_000),
        (lambda x: softmax(x, TERMS - 1), softmax, 10_000),
        (layer_norm_in_one_pass, layer_norm, 10),
        (gelu_by_tanh, gelu, 100),
    ],
)
def test_a_faulty_kernel_is_far_outside_the_bound(kernel, formula, least):
    assert largest_share(kernel, formula) > least


@pytest.mark.slow
@pytest.mark.parametrize("device", ["Intel(R) OpenCL", "PoCL"])
def test_real_kernels_stay_inside_their_bounds(project, opencl_runtime, device):
    suite, conditions = Path(__file__).with_name("real_kernels.py"), ["--stress", "--under=wide", "--under=special"]
    run = project.cli("run", suite, opencl_runtime(device), "--seed=1", "--max-skipped=0", *conditions)
    assert run.returncode == 0, run.stdout
