"""Builds, signatures and their messages need no GPU."""

import io
import math
from contextlib import nullcontext
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from elftools.elf.elffile import ELFFile

from kerncheck.backends.cuda import backend
from kerncheck.backends.cuda import nvrtc as nvrtc
from kerncheck.backends.cuda.backend import CudaBackend
from kerncheck.backends.cuda.headers import HEADERS
from kerncheck.backends.device.builder import Builder
from kerncheck.backends.device.recipe import Recipe
from kerncheck.backends.device.source import Source
from kerncheck.framework import BuildError
from kerncheck.framework.case.launch_context import LaunchContext
from kerncheck.framework.commands.mutate.mutants import mutants_of
from kerncheck.framework.model.arithmetic import Arithmetic
from kerncheck.framework.model.mutation import Mutation, load_trace
from kerncheck.framework.model.settings import Settings

EXAMPLES = Path(__file__).parents[2] / "examples/cuda"


class OnlyBuilds(CudaBackend):
    def build(self, source, name, options):
        return nvrtc.build(source, name, options, "sm_90")


@pytest.fixture
def built(project, monkeypatch):
    monkeypatch.setenv("KERNCHECK_CACHE", str(project.folder / "cache"))

    def build(text, name="k", options=(), **defines):
        file = project.write(text, "k.cu")
        return Builder(Recipe(OnlyBuilds(), (str(file),), name, (), tuple(options))).program(defines, LaunchContext())

    return build


def test_a_templates_parameters_have_names_and_types(built):
    text = """
        #include <cuda_bf16.h>
        #include <cuda_fp16.h>
        #include <stdint.h>
        enum class Mode : short { A };
        template <class A, class B> struct Both { A a; B b; };
        namespace mine {
        template <typename T, int N>
        __global__ void __launch_bounds__(N * 32) k(const T *__restrict__ x,  // the input, (as it is)
            __nv_bfloat16 y[], T alpha, const float4 *wide, int2 at, Mode mode, Both<int, double> both,
            const void *bytes, int64_t size = 4) {}
        }
    """
    binary = built(text, "mine::k<__half, 4>")
    assert [(str(each), each.element, each.lanes, each.read_only) for each in binary.parameters] == [
        ("const __half* x", "float16", 1, True),
        ("__nv_bfloat16* y", "bfloat16", 1, False),
        ("__half alpha", "float16", 1, False),
        ("const float4* wide", "float32", 1, True),
        ("int2 at", "int32", 2, False),
        ("Mode mode", "int16", 1, False),
        ("Both<int, double> both", None, 1, False),
        ("const void* bytes", None, 1, True),
        ("long long size", "int64", 1, False),
    ]
    assert binary.sizes == [8, 8, 2, 8, 8, 2, 16, 8, 8]


def test_arguments_are_checked_against_bfloat16(built):
    pointer, value = built("#include <cuda_bf16.h>\n__global__ void k(__nv_bfloat16 *y, __nv_bfloat16 a) {}").parameters
    pointer.check_elements(np.dtype(ml_dtypes.bfloat16))
    with pytest.raises(TypeError, match=r"got float16. Convert with .astype\(ml_dtypes.bfloat16\)"):
        pointer.check_elements(np.dtype(np.float16))
    assert value.convert(1.5).tobytes() == b"\xc0\x3f"


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ('extern "C" __global__ void k(float *y, unsigned n) {}', ["y", "n"]),
        ("__global__ void k() {}", []),
        ("#define MAKE(name) __global__ void name(int *y) {}\nMAKE(k)", ["argument_1"]),
        ("static __global__ void k(float *, int n) {}", ["argument_1", "n"]),
    ],
)
def test_names_come_from_the_text_if_it_has_them(built, text, names):
    assert [parameter.name for parameter in built(text).parameters] == names


@pytest.mark.slow
def test_the_usual_headers_are_there(built):
    headers = "assert.h cfloat climits cmath cstdint stddef.h stdio.h cuda_runtime.h cooperative_groups.h mma.h"
    text = "".join(f"#include <{header}>\n" for header in [*headers.split(), "cuda_fp8.h", "cuda/std/limits"])
    text += "__global__ void k(float *y) { *y = FLT_MAX - INFINITY + M_PI * std::int8_t(INT_MAX) + NAN; assert(y); }"
    assert built(text).code.startswith(b"\x7fELF")


@pytest.mark.slow
def test_the_c_library_is_in_std_too(built):
    text = "".join(f"#include <{header}>\n" for header in ["cuda.h", "cmath", "cstdio", "cstring", "cuda/std/cmath"])
    text += """__global__ void k(float *y, int) {
        static_assert(sizeof(std::exp(*y)) == 4 && CUDA_VERSION >= 13000);
        std::memcpy(y, y + 1, 4);
        std::printf("%d", std::isnan(std::sqrt(*y)));
    }"""
    assert [parameter.name for parameter in built(text).parameters] == ["y", "argument_2"]


def test_what_nvcc_includes_unasked_is_there(built):
    text = """
        struct Pair { char tag; double values[2]; };
        static_assert(offsetof(Pair, values[1]) == 16);
        constexpr float lowest = -INFINITY, unknown = NAN;
        static_assert(lowest < -MAXFLOAT && unknown != unknown && HUGE_VAL > 1e308 && sizeof(M_PIf) == 4);
        __global__ void k(float *y, uint n) {
            static_assert(sizeof(std::sqrt(n)) == 8 && sizeof(pow(*y, 2)) == 4 && sizeof(std::fmax(*y, 1.0f)) == 4);
            *y = std::expf(*y) + std::log1pf(*y) + std::asinh(*y) + sqrt(n) + pow(2, n) + fmax(*y, 0) + lowest;
        }
    """
    numbers = {
        "E": math.e,
        "PI_4": math.pi / 4,
        "1_PI": 1 / math.pi,
        "LN10": math.log(10),
        "LOG10E": math.log10(math.e),
    }
    text += "".join(f"static_assert(M_{name} == {value.hex()});" for name, value in numbers.items())
    assert built(text).code.startswith(b"\x7fELF")


def test_short_macros_do_not_spoil_what_we_add(built):
    text = "#include <math.h>\n__global__ void k(T *y) { *y = real(X); }"
    assert built(text, options=["-Dreal=double -DX=1"], T="float").parameters[0].element == "float32"


@pytest.mark.slow
def test_the_cpp_library_is_in_std(built):
    text = "".join(f"#include <{header}>\n" for header in [*HEADERS, "cuda_bf16.h", "cub/block/block_reduce.cuh"])
    text += """__global__ void k(float *y) {
        constexpr float lowest = -std::numeric_limits<float>::infinity();
        static_assert(std::is_same_v<std::conditional_t<true, std::int_fast8_t, void>, int_fast8_t>);
        std::array<float, 2> both{y[0], lowest};
        std::swap(both[0], both[1]);
        auto [low, high] = std::make_tuple(std::min(both[0], both[1]), std::move(y[1]));
        *y = std::clamp(std::expf(*y), low, high) + std::isnormal(*y) + std::sqrt(threadIdx.x);
    }"""
    assert built(text).code.startswith(b"\x7fELF")


@pytest.mark.parametrize(("architecture", "builds"), [("sm_90", True), ("sm_89", False)])
def test_the_target_has_all_that_its_gpu_can_do(project, monkeypatch, architecture, builds):
    monkeypatch.setenv("KERNCHECK_CACHE", str(project.folder))
    source = Source([str(Path(__file__).with_name("hopper.cu"))])
    with nullcontext() if builds else pytest.raises(BuildError, match=r"not supported on .*sm_89"):
        assert nvrtc.build(source, "product", (), architecture).sizes == [128, 128, 8]


@pytest.mark.parametrize(
    ("options", "flushes"),
    [
        ("", False),
        ("--ftz true", True),
        ("-ftz=true", True),
        ("-use_fast_math", True),
        ("--ftz=true -ftz false", False),
        ("--ftz=false --ftz=true", True),
        ("--ftz=false --use_fast_math", False),
        ("--use_fast_math --ftz false", False),
    ],
)
def test_flushing_is_seen_as_nvrtc_sees_it(built, options, flushes):
    text = "__global__ void k(float *y) { *y *= y[1]; }"
    binary = built(text, options=options.split())
    assert binary.flushes_subnormals == flushes
    assert (machine_code(binary) == machine_code(built(text, options=["--ftz=true"]))) == flushes


@pytest.mark.parametrize(
    ("function", "options", "arithmetic"),
    [
        ("expf", [], Arithmetic.STRICT),
        ("__expf", [], Arithmetic.EXP_BY_EXP2),
        ("expf", ["--use_fast_math"], Arithmetic.EXP_BY_EXP2),
        ("tanhf", ["--use_fast_math"], Arithmetic.CUDA_TANH),
    ],
)
def test_intrinsics_and_fast_maths_give_their_liberties(built, function, options, arithmetic):
    assert built(f"__global__ void k(float *y) {{ *y = {function}(*y); }}", options=options).arithmetic == arithmetic


def machine_code(binary):
    return ELFFile(io.BytesIO(binary.code)).get_section_by_name(f".text.{binary.symbol}").data()


def test_an_error_names_the_file_and_line_of_a_header(built, project):
    project.write("#pragma once\n\n__device__ int f() { return unknown; }\n", "mine.cuh")
    with pytest.raises(BuildError) as raised:
        built('#include "mine.cuh"\n__global__ void k(int *y) { int idle; *y = f(); }')
    assert str(raised.value).splitlines()[:2] == [
        "The kernel k does not build (options: none).",
        'mine.cuh:3: error: identifier "unknown" is undefined',
    ]
    assert "idle" not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "name", "options", "words"),
    [
        ("__global__ void other(int *y) {}", "k", [], "The source has: other"),
        ("template <class T> __global__ void k(T *y) {}", "k", [], "A template needs its arguments"),
        ("__device__ void k(int *y) {}", "k", [], "does not take that for one kernel"),
        ("__global__ void k(int *y) {}\nvoid launch() { k<<<1, 1>>>(0); }", "k", [], "#ifndef __CUDACC_RTC__"),
        ("__global__ void k(int *y) {}\n__host__ void launch() {}", "k", [], "#ifndef __CUDACC_RTC__"),
        ("#include <vector>\n__global__ void k(int *y) {}", "k", [], "(?s)k.cu:1: .*#ifndef __CUDACC_RTC__"),
        ("__global__ void k(int *y) {}", "k", ["--no-such"], "--no-such"),
        ("__global__ void k(int *y) {}", "k", ["-arch=compute_90"], "real architecture"),
    ],
)
def test_a_failed_build_gives_the_cause(built, text, name, options, words):
    with pytest.raises(BuildError, match=words):
        built(text, name, options)


def test_the_cache_notices_a_header_a_macro_and_an_option(built, project, monkeypatch):
    compiled, compile_ = [], nvrtc._compile
    monkeypatch.setattr(nvrtc, "_compile", lambda *given: compiled.append(1) or compile_(*given))
    text = '#include "type.h"\n__global__ void k(TYPE *y) { *y = VALUE; }'
    project.write("#define TYPE int", "type.h")
    assert built(text, VALUE=1).code == built(text, VALUE=1).code
    assert len(compiled) == 1
    assert built(text, VALUE=2).code != built(text, VALUE=1).code
    assert built(text, options=["--use_fast_math"], VALUE=1).flushes_subnormals
    project.write("#define TYPE float", "type.h")
    assert built(text, VALUE=1).parameters[0].element == "float32"


def test_the_starter_builds(built):
    assert len(built(backend.starter("first")["first.cu"], "first_kernel").parameters) == 4


def test_mutants_of_a_template_build_and_differ(project):
    builder = Builder(Recipe(OnlyBuilds(), (str(EXAMPLES / "row_sum.cu"),), "row_sum<float>"))
    context = LaunchContext(Settings(trace_dir=project.folder))
    original = builder.program({}, context)
    mutants = mutants_of({build: load_trace(project.folder, build) for build in context.trail.builds})
    chosen = [mutant for mutant in mutants if mutant.fault.kind in ("barrier", "narrowing")]
    assert [(mutant.within, mutant.fault.kind) for mutant in chosen] == [
        ("row_sum", "narrowing"),
        ("row_sum", "barrier"),
    ]
    for mutant in chosen:
        settings = Settings(mutation=Mutation(mutant.text.key, mutant.fault))
        assert builder.program({}, LaunchContext(settings)).code != original.code
