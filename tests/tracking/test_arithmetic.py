"""The arithmetic of a launch is read from it: what its specification allows passes, and no more."""

from types import SimpleNamespace

import numpy as np
import pyopencl as cl
import pytest

from kerncheck.backends import cpu, gles, opencl
from kerncheck.backends.gles.arithmetic import arithmetic_of as arithmetic_of_shader
from kerncheck.backends.opencl.arithmetic import arithmetic_of
from kerncheck.framework import RelativeTolerance, tracked, validate
from kerncheck.framework.model.arithmetic import Arithmetic

X = np.random.default_rng(0).uniform(-3, 3, 1024).astype(np.float32)
RELAXED = ["-cl-fast-relaxed-math"]


def passes(target, reference, *arguments):
    try:
        return validate(target, reference, *arguments)
    except AssertionError:
        return False


def on_opencl(expression, options=(), x=X):
    text = f"kernel void f(global const float *x, global float *y) {{ float a = x[get_global_id(0)]; y[get_global_id(0)] = {expression}; }}"  # noqa: E501
    y = opencl.output(x.shape, np.float32)
    opencl.Kernel.from_source(text, "f", options=options)(x, y, global_size=x.size)
    return y


def on_gles(expression, qualifier="highp", x=X):
    text = f"""layout(local_size_x = 64) in;
        layout(std430, binding = 0) readonly buffer X {{ float x[]; }};
        layout(std430, binding = 1) writeonly buffer Y {{ float y[]; }};
        void main() {{ uint i = gl_GlobalInvocationID.x; {qualifier} float a = x[i]; y[i] = {expression}; }}"""
    y = gles.output(x.shape, np.float32)
    gles.Kernel.from_source(text)(x, y, global_size=x.size)
    return y


@pytest.mark.parametrize(
    ("function", "options", "error", "is_allowed"),
    [
        ("exp", [], 1e-5, False),
        ("/* native_exp */ exp", [], 1e-5, False),
        ("0 * native_sin(a) + exp", [], 1e-5, False),
        ("native_exp", [], 1e-4, True),
        ("half_exp", [], 1e-4, True),
        ("exp", RELAXED, 1e-4, True),
        ("exp", [*RELAXED, "-cl-std=CL3.0"], 1e-4, False),
        ("native_exp", RELAXED, 1e-2, False),
    ],
)
def test_opencls_options_and_built_ins(function, options, error, is_allowed):
    assert passes(on_opencl(f"{function}(a)", options), np.exp(tracked(X)))
    assert passes(on_opencl(f"{function}(a) * {1 + error}f", options), np.exp(tracked(X))) == is_allowed


def test_math_overrules_the_launch():
    fast, strict = (on_opencl(f"{name}(a) * 1.0001f") for name in ("native_exp", "exp"))
    assert not passes(fast, np.exp(tracked(X, math="strict")))
    assert passes(strict, np.exp(tracked(X, math="fast")))


@pytest.mark.parametrize(
    ("steps", "status"),
    [
        ("validate(np.array(fast), np.exp(tracked(x)))", "SUCCESS"),
        ("validate(launch('exp', x), np.exp(tracked(x)))", "FAILED"),
        ("validate(launch('-', fast), -np.exp(tracked(x)))", "SUCCESS"),
        ("validate(launch('-', np.pad(fast, 0)), -np.exp(tracked(x)))", "SUCCESS"),
        ("validate(launch('-', inout(fast)), -np.exp(tracked(x)))", "SUCCESS"),
        ("validate(launch('exp', fast), np.exp(tracked(fast)))", "FAILED"),
    ],
)
def test_a_formula_has_the_arithmetic_of_the_launches_that_it_describes(project, steps, status):
    result = project.body(f"""
        from kerncheck.backends.opencl import Kernel, inout, output
        def launch(function, source):
            text = "kernel void f(global const float *x, global float *y) {{ y[0] = F(x[0]) * 1.0001f; }}"
            Kernel.from_source(text, "f", defines={{"F": function}})(source, y := output(1, np.float32), global_size=1)
            return y
        x = np.float32([0.3])
        fast = launch("native_exp", x)
        {steps}
    """)
    assert result.status == status


@pytest.mark.parametrize(
    ("expression", "formula"),
    [
        ("native_exp10(a)", lambda x: 10**x),
        ("native_recip(a)", lambda x: x**-1),
        ("native_rsqrt(fabs(a))", lambda x: abs(x) ** -0.5),
        ("fast_normalize((float2)(a, 1)).x", lambda x: x / np.hypot(x, 1)),
    ],
)
def test_a_rough_function_passes_however_the_reference_spells_it(expression, formula):
    assert passes(on_opencl(expression), formula(tracked(X)))


@pytest.mark.parametrize(("options", "is_demanded"), [([], True), (RELAXED, False), (["-cl-finite-math-only"], False)])
def test_finite_maths_need_not_handle_infinities(options, is_demanded):
    x = np.float32([1, np.inf, 100])
    assert passes(on_opencl("a < 50 ? exp(a) : 7", options, x), np.exp(tracked(x))) != is_demanded


def test_finite_maths_do_not_excuse_an_overflow_that_the_formula_lacks():
    x = np.float32([1, 89])
    assert not passes(on_opencl("(exp(a) - exp(-a)) / (exp(a) + exp(-a))", RELAXED, x), np.tanh(tracked(x)))


def test_an_embedded_device_that_truncates():
    device = SimpleNamespace(
        profile="EMBEDDED_PROFILE", single_fp_config=cl.device_fp_config.ROUND_TO_ZERO, extensions=""
    )
    assert arithmetic_of(device, [], []) == Arithmetic.FOUR_ULPS | Arithmetic.TRUNCATES


@pytest.mark.parametrize(
    ("options", "is_allowed"), [([], False), (["-ffast-math"], True), (["-Ofast", "-fno-finite-math-only"], False)]
)
def test_fast_maths_in_c(options, is_allowed):
    x, y = np.float32([1, np.nan]), cpu.output(2, np.float32)
    cpu.Kernel.from_source("void f(const float *x, float *y) { y[0] = y[1] = 2 * x[0]; }", "f", options=options)(x, y)
    assert passes(y, 2 * tracked(x)) == is_allowed


@pytest.mark.parametrize(
    ("name", "function"),
    [
        *((name, getattr(np, name)) for name in ("exp", "exp2", "log", "log2", "sqrt", "sin", "cos", "tan")),
        *((name, getattr(np, name)) for name in ("sinh", "cosh", "tanh")),
        *((f"a{name}", getattr(np, f"arc{name}")) for name in ("sin", "cos", "tan", "sinh", "tanh")),
        ("pow", lambda x: x**1.7),
    ],
)
def test_glsls_built_ins(name, function):
    x, call = abs(X) / 3.1, f"{name}(a, 1.7)" if name == "pow" else f"{name}(a)"
    assert passes(on_gles(call, x=x), function(tracked(x)))
    assert not passes(on_gles(f"{call} * 1.01", x=x), function(tracked(x)))


@pytest.mark.parametrize(
    ("text", "is_mediump"),
    [
        ("precision mediump float ;", True),
        ("precision mediump int ; lowp uvec2 a ;", False),
        ("precision mediump image2D ;", False),
        ("precision mediump image2D ; uniform image2D x ;", True),
        ("vec2 a = unpackHalf2x16 ( x [ i ] ) ; a * 2.0", False),
        ("vec2 a = unpackHalf2x16 ( f ( i ) ) . yx * 2.0 ;", True),
    ],
)
def test_what_makes_a_shader_mediump(text, is_mediump):
    assert (Arithmetic.MEDIUMP in arithmetic_of_shader(text.split())) == is_mediump


def test_mediump_is_f16_unless_a_precision_is_given():
    narrow, wide = (on_gles("a * 0.3001", qualifier) for qualifier in ("mediump", "highp"))
    assert passes(narrow, tracked(X) * 0.3)
    assert not passes(narrow, tracked(X, np.float32) * 0.3)
    assert not passes(wide, tracked(X) * 0.3)
    assert not passes(on_gles("a * 0.303", "mediump"), tracked(X) * 0.3)


@pytest.mark.parametrize(("is_image", "steps", "is_allowed"), [(True, 0, True), (True, 1, False), (False, 0, False)])
def test_only_a_half_image_may_round_towards_zero(is_image, steps, is_allowed):
    text = """
        float4 cut(global const float4 *x) { return as_float4((as_uint4(x[get_global_id(0)] * 0.3f) >> 13) - STEPS << 13); }
        kernel void image(global const float4 *x, write_only image2d_t y) { write_imagef(y, (int2)(get_global_id(0), 0), cut(x)); }
        kernel void buffer(global const float4 *x, global half *y) { vstore_half4(cut(x), get_global_id(0), y); }
    """  # noqa: E501
    x, y = X.reshape(1, 256, 4), opencl.output((1, 256, 4), np.float16)
    kernel = opencl.Kernel.from_source(text, "image" if is_image else "buffer", defines={"STEPS": steps})
    kernel(x, opencl.image(y) if is_image else y, global_size=256)
    assert passes(y, tracked(x) * 0.3) == is_allowed


def test_unseen_code_may_compute_exp_as_gpus_do():
    x = 25 * X
    y = np.exp2((x * np.float32(np.log2(np.e))).astype(np.float64)).astype(np.float32)
    assert passes(y, np.exp(tracked(x)))
    assert not passes(y, np.exp(tracked(x, math="strict")))


def test_a_reciprocal_may_be_flushed():
    a, b = np.float16([40_000, 40_000]), np.float16([30_000, 3])
    assert passes(np.float16([0, 13_336]), tracked(a, np.float16) / tracked(b))
    assert not passes(np.float16([0, 0]), tracked(a, np.float16) / tracked(b))


def test_a_wider_reference_is_rounded_if_a_tolerance_is_written():
    exact = X.astype(np.float64) / 3
    assert passes(X / 3, exact, RelativeTolerance(1e-6))
    assert not passes(X / 3.01, exact, RelativeTolerance(1e-6))


def test_bfloat16_is_known_by_name_before_anything_has_imported_it(project):
    project.write("""
        @test_case("Named")
        def _():
            validate(np.float32([0.30078125]), tracked(np.float32([0.3])).astype("bfloat16") * 1)
    """)
    assert project.cli("run", "suite.py").returncode == 0
