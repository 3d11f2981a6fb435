"""A cached build is used only if all that went into it is unchanged, and only the device's lack is a skip."""

import shutil
import subprocess
from pathlib import Path

import pytest

HEADS = {
    "cpu": "void k(int *y)",
    "opencl": "kernel void k(global int *y)",
    "gles": "layout(local_size_x = 1) in; layout(binding = 0) buffer Y { int y[]; }; void main()",
}
SUITE = """
from kerncheck.backends.{backend} import Kernel, backend, output
kernel = Kernel("k.txt", "k", **{keywords})

@test_case("T")
def _():
    kernel(y := output(1, np.int32), **{grid})
    validate(y, np.int32([1]))
"""


@pytest.fixture
def kernel(project, monkeypatch):
    """Writes a suite, in `suite/`, whose kernel passes if it computes 1. The answer runs it."""
    monkeypatch.setenv("KERNCHECK_CACHE", str(project.folder / "cache"))

    def write(backend, above="", value="N", **keywords):
        version = "#version 310 es\n" if backend == "gles" else ""
        project.write(f"{version}{above}\n{HEADS[backend]} {{ y[0] = {value}; }}\n", "suite/k.txt")
        grid = {} if backend == "cpu" else {"global_size": 1}
        keywords = repr(keywords)
        project.write(SUITE.format(backend=backend, keywords=keywords, grid=grid), "suite/suite.py")
        return lambda *options, **env: project.cli("run", "suite", *options, env=env)

    return write


@pytest.fixture
def pocl(opencl_runtime):
    return opencl_runtime("PoCL")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("backend", "header", "keywords", "env"),
    [
        ("opencl", "n.h", {}, {}),
        ("opencl", "far/n.h", {}, {"PYOPENCL_BUILD_OPTIONS": "-I far"}),
        ("cpu", "far/n.h", {"options": ["-iquote", "far"]}, {}),
        ("cpu", "far/n.h", {"options": ["-isystem", "far"]}, {}),
        ("cpu", "far/n.h", {}, {"CPATH": "far"}),
    ],
)
def test_an_edit_to_a_header_that_the_compiler_finds_is_noticed(project, kernel, backend, header, keywords, env):
    run = kernel(backend, '#include "n.h"', **keywords)
    for number, exit_code in (1, 0), (2, 1), (1, 0):
        project.write(f"#define N {number}", header)
        assert run(**env).returncode == exit_code


@pytest.mark.slow
@pytest.mark.parametrize("backend", HEADS)
def test_a_new_header_that_comes_first_is_noticed(project, kernel, backend):
    run = kernel(backend, '#include "n.h"', include_dirs=["../far"])
    project.write("#define N 1", "far/n.h")
    assert run().returncode == 0
    project.write("#define N 2", "suite/n.h")
    assert run().returncode == 1


@pytest.mark.slow
@pytest.mark.parametrize("options", [["other.c"], ["other.o"], ["-L.", "-lother"], ["@flags"]])
def test_an_edit_to_other_code_in_the_options_is_noticed(project, kernel, options):
    run = kernel("cpu", "int other(void);", "other()", options=options)
    project.write("other.c", "flags")
    for number, exit_code in (1, 0), (2, 1):
        project.write(f"int other(void) {{ return {number}; }}", "other.c")
        subprocess.run("cc -fPIC -c other.c && ar rcs libother.a other.o", shell=True, check=True)
        assert run().returncode == exit_code


@pytest.mark.slow
def test_options_from_the_environment_are_part_of_a_build(kernel):
    run = kernel("opencl")
    assert [run(PYOPENCL_BUILD_OPTIONS=f"-DN={number}").returncode for number in (1, 2)] == [0, 1]


@pytest.mark.parametrize(("backend", "variable"), [("opencl", "PYOPENCL_BUILD_OPTIONS"), ("cpu", "CC")])
def test_a_bad_option_in_the_environment_is_an_error_and_no_skip(kernel, backend, variable):
    run = kernel(backend, value="1")(**{variable: "cc --no-such-option"})
    assert f"the fault of {variable}" in run.stdout
    assert run.returncode == 2


FP16 = "#pragma OPENCL EXTENSION cl_khr_fp16 : enable"
SUBGROUPS = "#pragma OPENCL EXTENSION cl_khr_subgroups : enable"
GUARDED = f"#if defined(cl_khr_fp16)\n{FP16}\n#endif"
USES_HALF = "float f(float x) { half4 v = convert_half4((float4)x); half h = v.x + 1.0h; return as_ushort(h); }"


@pytest.mark.parametrize(
    ("above", "value", "status"),
    [
        (FP16, "oops", "CRASHED"),
        (FP16, "sqrtt(1.0f)", "CRASHED"),
        (FP16, "1; int half = 2", "CRASHED"),
        (f"{FP16}\n{USES_HALF}", "oops", "CRASHED"),
        ("#pragma OPENCL EXTENSION cl_intel_subgroups : enable", "oops", "CRASHED"),
        (FP16, "1", "SUCCESS"),
        (f"{FP16}\n{USES_HALF}", "1", "SKIPPED"),
        (f"{GUARDED}\n{USES_HALF}", "1", "SKIPPED"),
        (f"#ifdef cl_khr_fp16\n{FP16}\n#else\n#error Halves are needed\n#endif", "1", "SKIPPED"),
        ("#pragma OPENCL EXTENSION cl_intel_subgroups : enable", "intel_sub_group_shuffle(1, 0)", "SKIPPED"),
        (SUBGROUPS, "sub_group_reduce_max(1)", "SKIPPED"),
        (SUBGROUPS, "sub_group_reduce_mx(1)", "CRASHED"),
        (SUBGROUPS, "sub_group_size", "CRASHED"),
        (SUBGROUPS, "my_sub_group_sum(1)", "CRASHED"),
        ("#pragma OPENCL EXTENSION cl_arm_integer_dot_product_int8 : enable", "arm_dot(1, 1)", "SKIPPED"),
        ("#pragma OPENCL EXTENSION cl_amd_media_ops : enable", "amd_bitalign(1, 1, 1)", "SKIPPED"),
    ],
)
def test_a_lacking_extension_excuses_only_its_own_errors(project, kernel, pocl, above, value, status):
    run = kernel("opencl", above, value)(pocl)
    assert project.statuses() == {"T": status}, run.stdout


def test_a_wrong_call_of_an_extension_s_function_is_no_skip(kernel, opencl_runtime):
    """Intel's runtime has these functions, and does not list the extension."""
    assert kernel("opencl", SUBGROUPS, "sub_group_reduce_max(1, 2)")(opencl_runtime("Intel(R) OpenCL")).returncode == 1


def test_require_extension(project):
    source = "from kerncheck.backends.opencl import backend\nbackend.require_extension({!r})\nexpect(True)"
    assert project.body(source.format("cl_khr_future")).reason == "The OpenCL device lacks cl_khr_future."
    project.write(f'@test_case("T")\ndef _(): exec({source.format("cl_khr_byte_addressable_store")!r})', "has.py")
    assert project.cli("run", "has.py").returncode == 0


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["cpu", "opencl", "PoCL"])
def test_builds_work_without_a_cache_and_with_a_damaged_one(project, kernel, pocl, backend):
    run = kernel("opencl" if backend == "PoCL" else backend, value="1")
    options = [pocl] if backend == "PoCL" else []
    assert run(*options, KERNCHECK_CACHE="/dev/null/cache").returncode == 0
    assert run(*options).returncode == 0
    files = [file for file in Path("cache").rglob("*") if file.is_file()]
    assert files
    for file in files:
        file.write_bytes(file.read_bytes()[: file.stat().st_size // 4])
    assert run(*options).returncode == 0


def test_a_compiler_that_starts_to_fail_ends_mutate(project, kernel):
    kernel("cpu", value="3 - 2")
    failing = (
        'if grep -qsE "3 . 3|4 . 2|3 \\+ " "$5" || [ -e full ]; then touch full; echo "No space left" >&2; exit 1; fi'
    )
    project.write(f'#!/bin/sh\n{failing}\nexec cc "$@"\n', "cc.sh").chmod(0o755)
    run = project.cli("mutate", "suite", "--min-score=50", "--jobs=1", env={"CC": "./cc.sh"})
    assert "No space left" in run.stdout
    assert run.returncode == 2


def test_no_room_for_a_build_is_an_error_and_no_skip(project, kernel):
    kernel("cpu", value="1")
    run = project.shell("trap '' XFSZ; ulimit -f 8; kerncheck run suite")
    assert "Free some space" in run.stdout
    assert run.returncode == 2


@pytest.mark.parametrize(
    ("above", "value", "keywords"),
    [
        ("__attribute__((noinline)) int step(int x) { return x - 1; }", "step(2)", {}),
        ("__attribute__((noinline)) int truncate(float x) { return x; }", "truncate(1.5f)", {}),
        ('__attribute__((visibility("hidden")))', "1", {}),
        ("#pragma GCC visibility push(hidden)", "1", {}),
        ("", "1", {"options": ["-fvisibility=hidden"]}),
    ],
)
def test_a_c_kernel_s_own_functions_are_the_ones_called(kernel, above, value, keywords):
    run = kernel("cpu", above, value, **keywords)()
    assert run.returncode == 0, run.stdout


@pytest.mark.parametrize("name", ["srand", "step"])
def test_a_static_function_is_not_mistaken_for_the_c_library_s(project, name):
    result = project.body(f"""
        from kerncheck.backends.cpu import Kernel
        uses_the_c_library = "int getpid(void); int f() {{ return getpid(); }}"
        own = Kernel.from_source("static int {name}(int n) {{ return n + 41; }} " + uses_the_c_library, "{name}")
        expect_equal(own(1), 42)
        with expect_raises(BuildError, match="no function of that name"):
            Kernel.from_source(uses_the_c_library, "getpid")()
    """)
    assert result.status == "SUCCESS", result.failures


@pytest.mark.parametrize("backend", HEADS)
def test_an_include_in_a_false_branch_moves_no_line(project, kernel, backend):
    project.write("\n" * 40 + "// end", "suite/long.h")
    run = kernel(backend, '#if 0\n#include "long.h"\n#endif\n', "oops")()
    assert f"suite/k.txt:{6 if backend == 'gles' else 5}" in run.stdout


def test_the_sanitizer_s_lines_are_not_moved_either(project, kernel, needs):
    needs(shutil.which("oclgrind"), "Oclgrind")
    project.write("\n" * 40 + "// end", "suite/long.h")
    run = kernel("opencl", '#if 0\n#include "long.h"\n#endif\n', "y[9]")("--sanitize")
    assert "  suite/k.txt:5: The sanitizer found an out-of-bounds read" in run.stdout


@pytest.mark.parametrize("backend", HEADS)
def test_includes_work_as_in_a_compiler(project, kernel, backend):
    for number in range(16):
        others = "".join(f'#include "h{other}.h"\n' for other in range(16))
        project.write(f"#ifndef H{number}\n#define H{number} 1\n{others}#endif", f"suite/h{number}.h")
    project.write('#ifndef AGAIN\n#define AGAIN\n#include "twice.h"\n#else\n#define TWICE 1\n#endif', "suite/twice.h")
    Path("suite/windows.h").write_text("// text", encoding="utf-16")
    above = (
        '#ifdef CONFIG\n#include CONFIG\n#endif\n#ifdef _WIN32\n#include "windows.h"\n#endif\n'
        '#if __has_include("h0.h") && !__has_include("none.h")\n/* why */ # include "h0.h"\n#endif\n#include "twice.h"'
    )
    run = kernel(backend, above, "H15 * TWICE")("--timeout=15")
    assert run.returncode == 0, run.stdout


@pytest.mark.parametrize("backend", ["cpu", "opencl"])
def test_the_compiler_says_which_header_a_macro_names(project, kernel, backend):
    run = kernel(backend, "#define QUOTE(x) #x\n#define HEADER(x) QUOTE(x.h)\n#include HEADER(n)")
    for number, exit_code in (1, 0), (2, 1):
        project.write(f"#define N {number}", "suite/n.h")
        assert run().returncode == exit_code


@pytest.mark.parametrize("backend", HEADS)
def test_a_define_of_none_is_undefined_and_false_is_0(kernel, backend):
    above = "#if !defined(CLIP) && defined(OFF) && OFF == 0\n#define N 1\n#endif"
    assert kernel(backend, above, defines={"CLIP": None, "OFF": False})().returncode == 0


@pytest.mark.parametrize("backend", ["cpu", "opencl"])
def test_a_define_keeps_the_type_of_its_number(project, kernel, backend):
    kernel(backend, value="sizeof(F) == 4 && F == 0.1f && I < -1e38f && !(N < 0 || N >= 0)", defines="NUMBERS")
    suite = Path("suite/suite.py")
    suite.write_text(suite.read_text().replace("'NUMBERS'", "dict(F=np.float32(0.1), I=-np.inf, N=np.float16('nan'))"))
    run = project.cli("run", "suite")
    assert run.returncode == 0, run.stdout


@pytest.mark.slow
@pytest.mark.parametrize("option", ["-DT=unsigned int", '-D T="unsigned int" -DU=1'])
def test_a_define_with_a_space_in_the_options(kernel, needs, option):
    needs(shutil.which("oclgrind"), "Oclgrind")
    run = kernel("opencl", value="(T)-1 > 0", options=[option])
    assert [run("--timeout=20", *flag).returncode for flag in ([], ["--sanitize"])] == [0, 0]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le"])
def test_a_utf_16_kernel_is_named_as_that(kernel, encoding):
    run = kernel("opencl", value="1")
    Path("suite/k.txt").write_text(Path("suite/k.txt").read_text(), encoding=encoding)
    assert "Kernels are UTF-8" in run().stdout
