import sys
from pathlib import Path

import pytest

C = """
from kerncheck.backends import guarded
from kerncheck.backends.cpu import Kernel, inout, output, padded
from kerncheck.fixtures import uniform
kernel = Kernel.from_source('''#include <math.h>
#include <stdint.h>
void f(const float *x, float *y, int n) {{ {code} }}''', "f")

@test_case("Case", {options})
def _(rng):
    x, y = uniform(rng, 5, np.float32), output(5, np.float32)
    kernel(x, y, 5)
    {check}
"""
COPY = "for (int i = 0; i < n; i++) y[i] = x[i];"


def in_c(project, code, check="validate(y, x)", options="", **settings):
    return project.execute(C.format(code=code, check=check, options=options), **settings)[0]


def test_a_correct_kernel_passes_under_every_condition(project):
    result = in_c(project, COPY, under=("wide", "special", "in_place", "again"))
    assert (result.status, len(result.conditions), result.obstacles, result.weak) == ("SUCCESS", 10, {}, [])


@pytest.mark.parametrize(
    ("code", "condition", "words"),
    [
        (f"volatile float v = x[n]; {COPY}", "fenced", "read past the end of `x`, or wrote there: at flat index 5,"),
        (
            f"volatile float v = y[-1]; {COPY}",
            "fenced",
            "read before the start of `y`, or wrote there: at flat index -1",
        ),
        (f"if ((uintptr_t)x % 16 == (uintptr_t)y % 16) {{ {COPY} }}", "unaligned", "never written"),
        (f"{COPY} y[0] = fmaxf(x[n] + 0.5f, x[0]);", "dirty", "large positive values"),
        ("for (int i = 0; i < n; i++) y[i] = fminf(y[i], x[i]);", "dirty", "large negative values"),
        (f"{COPY} if (y[n] < 0) y[n] = 0;", "dirty", "wrote past the end of `y`"),
        (f"y[0] = 0; {COPY}", "in_place", "`y` is the same memory as `x`"),
        (f"static int calls; {COPY} if (calls++ == 2) y[3] = 9;", "again", "gave other bits in `y` the second time"),
    ],
)
def test_a_condition_catches_its_fault(project, code, condition, words):
    result = in_c(project, code, stress=False, under=(condition,))
    assert (result.status, result.failing_conditions) == ("FAILED", [condition])
    assert f"passes plainly, and fails under `{condition}` (" in result.failures[0].text
    assert words in result.failures[0].text


def test_not_under_spares_a_kernel_that_may_read_on(project):
    result = in_c(project, f"volatile float v = x[n]; {COPY}", options='not_under={"fenced": "why"}')
    assert (result.status, result.obstacles) == ("SUCCESS", {"fenced": "why"})


def test_fences_keep_pointers_aligned_for_a_kernel_that_needs_it(project):
    code = f"if ((uintptr_t)x % 64 == 0) {{ {COPY} }}"
    result = in_c(project, code, options='not_under={"unaligned": "it loads vectors"}')
    assert (result.status, "fenced" in result.conditions) == ("SUCCESS", True)


def test_a_pointer_to_vectors_stays_aligned(project):
    result = project.body(
        """
        from kerncheck.backends.cpu import Kernel, output
        source = "typedef float V __attribute__((vector_size(16))); void f(V *y) { y[0][0] = (long)y % 16; }"
        Kernel.from_source(source, "f")(y := output(4, np.float32))
        validate(y[0], 0.0)
    """,
    )
    assert result.status == "SUCCESS"


def test_poison_that_a_case_looks_for_stays_under_dirty(project):
    result = in_c(project, "y[0] = x[0];", check="expect(np.isnan(y[1:]).all())", stress=False, under=("dirty",))
    assert (result.status, result.conditions) == ("SUCCESS", ["dirty"])


def test_a_fence_guards_code_that_is_no_kernel(project):
    result = project.body(
        """
        import ctypes
        from kerncheck.backends import guarded
        with guarded(x=np.ones(3, np.float32)) as (x,):
            expect(ctypes.string_at(x.address, 13))
    """,
        stress=False,
        under=("fenced",),
    )
    assert "read past the end of `x`" in result.failures[0].text


ON_A_THREAD = """
#include <pthread.h>
static void *peek(void *x) { volatile float value = *(float *)x; return 0; }
void on_a_thread(float *x) { pthread_t thread; pthread_create(&thread, 0, peek, x); pthread_join(thread, 0); }
"""


@pytest.mark.slow
@pytest.mark.parametrize("has_compiler", [True, False])
def test_a_fence_needs_neither_the_gil_nor_a_compiler(project, has_compiler):
    project.write(ON_A_THREAD, "peek.c")
    assert project.shell("cc -shared -fPIC -pthread peek.c -o peek.so").returncode == 0
    project.write("""
        import ctypes
        from kerncheck.backends import guarded

        @test_case("Peek", dataset=make("Index", [0, 63, 66, -3]))
        def _(index):
            with guarded(x=np.ones(64, np.float32)) as (x,):
                ctypes.PyDLL("./peek.so").on_a_thread(ctypes.c_void_p(x.address + 4 * index))
            expect(True)
    """)
    bare = {} if has_compiler else {"PATH": str(Path(sys.executable).parent), "KERNCHECK_CACHE": "cache"}
    project.cli("run", "suite.py", "--no-stress", "--under=fenced", "--timeout=20", env=bare)
    first, last, after, before = (str(record.get("failures", "")) for record in project.stored()[1])
    far, near = ("66,", "-3,") if has_compiler else ("64 or further out", "-1 or further out")
    assert (first, last) == ("", "")
    assert f"past the end of `x`, or wrote there: at flat index {far}" in after
    assert f"before the start of `x`, or wrote there: at flat index {near}" in before


def test_a_crash_under_a_condition_names_it(project):
    project.write(
        C.format(code=f"if ((uintptr_t)x % 16) *(volatile int *)8 = 0; {COPY}", check="validate(y, x)", options="")
    )
    output = project.cli("run", "suite.py", "--no-stress", "--under=fenced").stdout
    assert (
        "fails under `fenced` (each buffer ends at a page that cannot be read): Its process died of SIGSEGV" in output
    )


LOCAL = '''
from kerncheck.backends.opencl import Kernel, local, output
from kerncheck.fixtures import uniform
kernel = Kernel.from_source("""
typedef float real;
__attribute__((reqd_work_group_size(8, 1, 1)))
kernel void top(global const real *x, global float *y, int n {parameter})
{{
    {declaration}  // a comment: local float unused[3];
    int i = get_local_id(0);
    if (i < n) scratch[i] = x[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    float best = x[0];
    for (int k = 0; k < {limit}; k++) best = fabs(scratch[k]) > 1e33f && fabs(scratch[k]) < 1e34f ? 0 : best;
    if (i == 0) y[0] = best;
}}""", "top")

@test_case("Case")
def _(rng):
    x, y = uniform(rng, 5, np.float32), output(1, np.float32)
    kernel(x, y, 5, {argument} global_size=8, local_size=8)
    validate(y, x[:1])
'''


@pytest.mark.slow
@pytest.mark.parametrize("device", ["Intel(R) OpenCL", "PoCL"])
@pytest.mark.parametrize(("limit", "conditions"), [("n", []), ("8", ["dirty"])])
@pytest.mark.parametrize(
    "form",
    [
        {"parameter": ", local float *scratch", "declaration": "", "argument": "local(8, np.float32),"},
        {"parameter": "", "declaration": "__local real other[2][3], scratch[4 + 4];", "argument": ""},
    ],
)
def test_dirty_fills_local_memory(project, opencl_runtime, device, limit, conditions, form):
    project.write(LOCAL.format(limit=limit, **form))
    project.cli("run", "suite.py", "--no-stress", "--under=dirty", opencl_runtime(device))
    (record,) = project.stored()[1]
    assert [failure["condition"] for failure in record.get("failures", [])] == conditions
    assert "obstacles" not in record


SHADER = '''
from kerncheck.backends.gles import Kernel, output
from kerncheck.fixtures import uniform
kernel = Kernel.from_source("""#version 310 es
layout(local_size_x = 1) in;
layout(std430, binding = 0) readonly buffer X { float x[]; };
layout(std430, binding = 1) buffer Y { float y[]; };
void main() { y[0] = y[0] > x[0] ? y[0] : x[0]; }""")

@test_case("Case")
def _(rng):
    x, y = uniform(rng, 1, np.float32), output(1, np.float32)
    kernel(x, y, global_size=1)
    validate(y, x)
'''


def test_a_shader_meets_the_conditions_that_can_apply(project):
    (result,) = project.execute(SHADER)
    assert (result.failing_conditions, sorted(result.obstacles)) == (["dirty"], ["fenced", "tiny", "unaligned"])


@pytest.mark.parametrize(
    ("code", "computed", "unwritten"),
    [
        ("for (int i = 0; i < n; i++) y[i] += x[i];", True, False),
        ("y[0] += x[0];", True, True),
        ("y[0] = x[0];", False, True),
    ],
)
def test_poison_that_was_computed_with_is_told_from_poison_that_was_left(project, code, computed, unwritten):
    text = in_c(project, code).failures[0].text
    assert ("computed from its unset output" in text, "never written" in text) == (computed, unwritten)


def test_an_integer_that_is_added_to_its_poison_is_told(project):
    result = project.body("""
        from kerncheck.backends.cpu import Kernel, output
        Kernel.from_source("void f(int *y) { for (int i = 0; i < 3; i++) y[i] += 7; }", "f")(y := output(3, np.int32))
        validate(y, np.full(3, 7, np.int32))
    """)
    assert "computed from its unset output" in result.failures[0].text


@pytest.mark.parametrize("grid", ["0", "(4, 0), local_size=(2, 8)"])
def test_an_empty_launch_runs_no_work_item(project, grid):
    result = project.body(
        f"""
        from kerncheck.backends.opencl import Kernel, output
        kernel = Kernel.from_source("kernel void f(global int *y) {{ y[0] = 1; }}", "f")
        kernel(y := output(0, np.int32), global_size={grid})
        validate(y, tracked(np.zeros(0)))
    """,
    )
    assert (result.status, result.failures) == ("SUCCESS", [])
