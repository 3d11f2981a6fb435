"""A condition on memory replays a case's launches, and runs the case itself only if that settles nothing."""

import pytest

from kerncheck.backends import cpu, cuda, opencl
from kerncheck.framework.case.launch_context import LaunchContext

OF_MEMORY = ("unaligned", "fenced", "dirty")
TRIALS = 5  # one, and two of each of the others
SUITE = """
import ctypes
from kerncheck.backends import guarded
from kerncheck.backends.cpu import Kernel, backend, inout, output
def kernel(text): return Kernel.from_source("#include <stdint.h>\\n" + text, "f")
copy = kernel("void f(const float *x, float *y) {{ for (int i = 0; i < 4; i++) y[i] = x[i]; }}")
x = np.float32([1, 2, 3, 4])

@test_case("Case")
def _():
    with open("runs", "a") as runs: runs.write(".")
    y = output(4, np.float32)
    {body}
"""


def runs(project):
    return len((project.folder / "runs").read_text())


def tried(project, body, **settings):
    (result,) = project.execute(SUITE.format(body=body), stress=False, under=OF_MEMORY, **settings)
    return result


@pytest.mark.parametrize(
    "body",
    [
        "copy(x, y); validate(y, x)",
        "copy(x, y); copy(y, z := output(4, np.float32)); validate(z, x)",
        "copy(x, y); y *= 2; copy(y, y); validate(y, 2 * x)",
        "validate(kernel('float f(const float **x) { return x[1][2]; }')([None, x]), x[2]); copy(x, y)",
        "t = backend.tensor(TensorInfo(TensorShape(4))); t.allocate(x); copy(t, y); t.fill(-x); copy(t, y); "
        "validate(y, -x)",
    ],
)
def test_the_same_bits_pass_without_the_case(project, body):
    result = tried(project, body)
    assert (result.status, result.conditions, runs(project)) == ("SUCCESS", list(OF_MEMORY), 1)


@pytest.mark.parametrize(("size", "replays"), [(64, 3), (4, 4)], ids=["aligned at both fences", "only at the first"])
def test_a_fence_that_keeps_alignment_shares_its_replay_with_dirt(project, size, replays):
    source = """#include <stdio.h>
void f(float *y) { *y = 0; FILE *log = fopen("launches", "a"); fputc('.', log); fclose(log); }"""
    result = tried(
        project, f"kernel({source!r})(z := output({size}, np.float32)); validate(z[0], np.float32(0)); y[:] = 0"
    )
    assert (result.conditions, len((project.folder / "launches").read_text())) == (list(OF_MEMORY), 1 + replays)


@pytest.mark.parametrize("size", [4, 16, 64])
@pytest.mark.parametrize("pick", ["fmaxf", "fminf"])
def test_each_dirt_reaches_a_path_for_aligned_pointers(project, pick, size):
    """The poison is a NaN, which both functions drop, and each shows only the dirt of one sign."""
    loop = f"for (int i = 0; i < {size}; i++) y[i] = (uintptr_t)y % 256 ? 1 : __builtin_{pick}(y[i], 1);"
    body = f"kernel('void f(float *y) {{ {loop} }}')(z := output({size}, np.float32)); expect((z == 1).all()); y[:] = 0"
    assert tried(project, body).failing_conditions == ["dirty"]


def test_other_bits_are_judged_by_the_case(project):
    source = "int rand(void); void f(float *y) { for (int i = 0; i < 4; i++) y[i] = 1.0f + rand(); }"
    result = tried(project, f"kernel({source!r})(y); expect((y > 0).all())")
    assert (result.status, runs(project)) == ("SUCCESS", 1 + TRIALS)


@pytest.mark.parametrize(
    "body",
    [
        "kernel('float f(const float *x, float *y) { *y = 0; return x[4] > 0; }')(x, y) == 0 or expect(False)",
        "t = backend.tensor(TensorInfo(TensorShape(2, 2), padding=PaddingSize(0, 1, 0, 0))); t.allocate(1); "
        "kernel('void f(const float *x, float *y) { *y = x[2] > 0; }')(t, y); validate(y[0], np.float32(0))",
    ],
    ids=["a returned value", "the padding of a tensor"],
)
def test_a_replay_sees_what_dirt_changes(project, body):
    (result,) = project.execute(SUITE.format(body=f"expect(True); {body}"), stress=False, under=("dirty",))
    assert (result.status, result.failing_conditions) == ("FAILED", ["dirty"])


@pytest.mark.parametrize(
    "other",
    [
        "\n    with guarded(x=x): pass",
        "v = x.copy(); kernel('void f(uint64_t address) { *(float *)address = 0; }')(v.ctypes.data)",
        "v = x.copy(); kernel('void f(const int64_t *all) { *(float *)*all = 0; }')(np.int64([v.ctypes.data]))",
        "kernel('void *f(void) { static int state; return &state; }')()",
        "kernel('void f(int n) { static int calls; calls += n; if (calls < 0) __builtin_trap(); }')(1)",
        "Kernel.from_library('libm.so.6', 'float sinf(float x)')(1.0)",
        "kernel('void f(const char *large) { }')(np.zeros(70_000_000, np.int8))",
        "os.waitpid(child, 0) if (child := os.fork()) else os._exit(0)",
    ],
    ids=["guarded", "an address", "a table of addresses", "a handle", "state", "a library", "a huge array", "a child"],
)
def test_what_cannot_be_replayed_safely_goes_straight_to_the_trial(project, other):
    result = tried(project, f"copy(x, y); validate(y, x); {other}")
    assert (result.status, runs(project)) == ("SUCCESS", 1 + TRIALS)


@pytest.mark.parametrize(
    ("declaration", "is_kept"),
    [("int n;", True), ("static _Thread_local int n = 1;", True), ("static const int n[] = {1, 2};", False)],
)
def test_a_c_kernel_with_variables_keeps_state(declaration, is_kept):
    source = f"{declaration} const void *f(void) {{ return &n; }}"
    assert program_of(cpu.Kernel.from_source(source, "f")).keeps_state == is_kept


@pytest.mark.parametrize(("version", "is_kept"), [("1.2", False), ("2.0", True)])
def test_an_opencl_kernel_that_may_have_variables_keeps_state(version, is_kept):
    kernel = opencl.Kernel.from_source(
        "kernel void f(global int *y) { *y = 0; }", "f", options=[f"-cl-std=CL{version}"]
    )
    assert program_of(kernel).keeps_state == is_kept


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("declaration", "is_kept"),
    [("__device__ int n[2];", True), ("__device__ int n[2] = {1, 2};", True), ("__constant__ int n[2];", False)],
)
def test_a_cuda_kernel_with_variables_keeps_state(declaration, is_kept):
    source = f"{declaration} __global__ void f(int *y) {{ *y = n[threadIdx.x]; }}"
    assert program_of(cuda.Kernel.from_source(source, "f")).keeps_state == is_kept


def program_of(kernel):
    kernel.backend.require_device()
    return kernel._builder.program({}, LaunchContext())


def test_a_replay_with_other_bits_goes_on_to_undo_what_it_has_set(project):
    """The state is the C library's here, so no variable of the source tells of it."""
    enter = 'int f(void) { int was_set = !!getenv("MODE"); setenv("MODE", "1", 1); return was_set + rand() / 2 * 2; }'
    enter, leave = (f"#include <stdlib.h>\n{code}" for code in (enter, 'void f(void) { unsetenv("MODE"); }'))
    body = f"was_set = kernel({enter!r})() % 2; kernel({leave!r})(); expect(not was_set); copy(x, y)"
    assert tried(project, body).failures == []


def test_a_worker_that_dies_in_a_replay_gives_no_verdict(project):
    source = """#include <stdlib.h>
void f(const float *x, float *y) { *y = atoi(getenv("ONLY_IN_THE_CASE")); }"""
    body = f"os.environ['ONLY_IN_THE_CASE'] = '7'; kernel({source!r})(x, y); validate(y[0], np.float32(7))"
    project.write(SUITE.format(body=body))
    assert project.cli("run", "suite.py").returncode == 0
    assert runs(project) == 2 + TRIALS


@pytest.mark.slow
def test_a_mutant_with_the_same_bits_needs_no_case(project):
    source = "void f(const float *x, float *y) { for (int i = 0; i < 4; i++) y[i] = x[i] > 0 ? x[i] : 0; }"
    project.write(SUITE.format(body=f"kernel({source!r})(x, y); validate(y, x)"))
    output = project.cli("mutate", "suite.py", "--kind=comparison", "--jobs=1").stdout
    assert "(1 of 2 caught)" in output
    assert runs(project) == 3  # the unchanged suite, the mutant that is caught, and its control without optimisation
