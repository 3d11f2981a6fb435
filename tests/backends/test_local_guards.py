import numpy as np
import pytest

from kerncheck.backends.opencl import Kernel, backend, local, output
from kerncheck.framework.case import attempt

# Each item puts its value at `i + shift`, and takes that of its neighbour.
SWAP = "int i = get_local_id(0); t[i + shift] = i; barrier(CLK_LOCAL_MEM_FENCE); y[get_global_id(0)] = t[i ^ 1];"
HEAD = "kernel void k(global float *y, int shift"
DECLARED = {
    "plain": f"{HEAD}) {{ local float t[8]; {SWAP} }}",
    "several": f"{HEAD}) {{ volatile __local float n, u[2][3], t[4 + 4]; {SWAP} }}",
    "attributes": f"""kernel __attribute__((reqd_work_group_size(8, 1, 1))) void k(global float *y, int shift)
        {{ local float t[8] __attribute__((aligned(64))); {SWAP} y[get_global_id(0)] += (size_t)t % 64; }}""",
    "sizeof": f"{HEAD}) {{ local float t[8]; {SWAP} y[get_global_id(0)] += sizeof t - 32; }}",
    "returns": f"""#define LEAVE_IF(x) if (x) return
        {HEAD}) {{ LEAVE_IF(get_group_id(0) > 1); local float t[8]; {SWAP} LEAVE_IF(i > 2); if (i) return; }}""",
    "branches": f"""{HEAD}) {{
        #if 0
        local float t[2]; if (1) {{
        #else
        local float t[8]; /* }} */ if (shift < 99) {{
        #endif
        {SWAP} }} }}""",
    "named by a macro": f"""#define NAME(x) x
        kernel void other(global float *y) {{ local float t[2]; *y = t[0]; }}
        kernel void NAME(k)(global float *y, int shift) {{ local float t[8]; {SWAP} }}""",
    "prototype": f"{HEAD});\n{HEAD}) {{ local float t[8]; {SWAP} }}",
    "continued": f"{HEAD}) {{ local \\\n float \\\n t[8]; {SWAP} }}",
    "typedef": f"typedef float Tile[8];\n{HEAD}) {{ local Tile t; {SWAP} }}",
    "typedef with local": f"typedef local float Tile[8];\n{HEAD}) {{ Tile t; {SWAP} }}",
    "struct": f"typedef struct {{ float a[8]; }} S;\n{HEAD}) {{ local S t; {SWAP.replace('t[', 't.a[')} }}",
    "macro as type": f"#define ACC(T) T\n{HEAD}) {{ local ACC(float) t[8]; {SWAP} }}",
    "macro as local": f"#define SHARED __local\n#define LOCAL volatile SHARED\n{HEAD}) {{ LOCAL float t[8]; {SWAP} }}",
    "macro as both": f"#define LOCAL(T) local T\n{HEAD}) {{ LOCAL(float) t[8]; {SWAP} }}",
    "after a macro": f"#define LEAVE_IF(x) if (x) return;\n{HEAD}) {{ LEAVE_IF(shift > 1) local float t[8]; {SWAP} }}",
    "beside pointers": f"""#define POINTER local float *
        {HEAD}) {{ local float t[8]; POINTER p; local float *q; p = q = (local float *)t; {SWAP} }}""",
    "odd sizes": f"{HEAD}) {{ volatile local char a[3], n, b[130]; local float t[8]; n = *a = *b = 0; {SWAP} }}",
    "very aligned": f"""{HEAD}) {{ local char c; local float t[8] __attribute__((aligned(256)));
        {SWAP} y[get_global_id(0)] += (size_t)t % 256; }}""",
}
PASSED = {
    "argument": f"{HEAD}, local float *restrict const t) {{ {SWAP} }}",
    "both": f"{HEAD}, local float *t) {{ local float u[8]; u[get_local_id(0)] = 0; {SWAP} *y += *u; t += 3; }}",
    "defined by a macro": f"#define DEFINE(T) {HEAD}, local T *t) {{ {SWAP} }}\nDEFINE(float)",
}
UNGUARDED = {
    "a member of that name": f"{HEAD}) {{ local float t[8]; struct {{ int t; }} s = {{0}}; shift += s.t; {SWAP} }}",
    "a brace in a macro": f"#define ONCE if (shift < 9) {{\n{HEAD}) {{ local float t[8]; ONCE }} {SWAP} }}",
    "declared by a macro": f"#define DECLARE local float t[8]\n{HEAD}) {{ DECLARE; {SWAP} }}",
    "one of two": f"""#define DECLARE local float t[8]
        {HEAD}) {{ local float unused[99], odd[3]; DECLARE; {SWAP} }}""",
}
SWAPPED = [1, 0, 3, 2, 5, 4, 7, 6] * 2


def swapped(text, shift, *room, **build):
    y = output(16, np.float32)
    Kernel.from_source(text, "k", **build)(y, shift, *room, global_size=16, local_size=8)
    return y.tolist()


@pytest.fixture
def remarks(monkeypatch):
    """Those of launches outside any case."""
    monkeypatch.setattr(attempt.active(), "weak", found := [])
    return found


@pytest.mark.slow
@pytest.mark.parametrize("form", [*DECLARED, *PASSED])
def test_a_write_outside_local_memory_is_caught(runtime, form, remarks):
    text, room = (DECLARED | PASSED)[form], [local(8, np.float32)] if form in PASSED else []
    assert (swapped(text, 0, *room), remarks) == (SWAPPED, [])
    with pytest.raises(AssertionError, match="past the end of `t` in local memory: at byte 32, and it has 32"):
        swapped(text, 1, *room)
    with pytest.raises(AssertionError, match="before the start of `t` in local memory: at byte -1, and it has 32"):
        swapped(text, -1, *room)


@pytest.mark.parametrize("name", ["count", "s0"])
def test_a_write_past_a_number_is_caught(runtime, name):
    text = f"""{HEAD}) {{ local int {name}; int i = get_local_id(0); if (!i) {name} = 0; barrier(CLK_LOCAL_MEM_FENCE);
        atomic_inc(&{name} + shift); barrier(CLK_LOCAL_MEM_FENCE); y[get_global_id(0)] = {name}; }}"""
    assert swapped(text, 0) == [8] * 16
    with pytest.raises(AssertionError, match=f"past the end of `{name}` in local memory: at byte 4, and it has 4"):
        swapped(text, 1)


def test_a_number_with_the_name_of_a_member_leaves_arrays_guarded(runtime, remarks):
    text = f"{HEAD}) {{ local int x; local float t[8]; atomic_xchg(&x, ((int2)0).x); {SWAP} }}"
    assert (swapped(text, 0), remarks) == (SWAPPED, [])
    with pytest.raises(AssertionError, match="past the end of `t`"):
        swapped(text, 1)


@pytest.mark.parametrize("build", [{"defines": {"LOCAL": "local"}}, {"options": ["-DLOCAL=__local -DOTHER"]}])
def test_the_build_may_define_the_macro(build):
    with pytest.raises(AssertionError, match="past the end of `t`"):
        swapped(f"{HEAD}) {{ LOCAL float t[8]; {SWAP} }}", 1, **build)


@pytest.mark.parametrize("runtime", ["Intel(R) OpenCL"], indirect=True)
@pytest.mark.parametrize("form", ["plain", "struct", "argument"])
def test_cpp_is_guarded(runtime, form):
    text, room = (DECLARED | PASSED)[form], [local(8, np.float32)] if form in PASSED else []
    text = text.replace("restrict", "__restrict")
    assert swapped(text, 0, *room, options=["-cl-std=CLC++"]) == SWAPPED
    with pytest.raises(AssertionError, match="past the end of `t`"):
        swapped(text, 1, *room, options=["-cl-std=CLC++"])


@pytest.mark.parametrize("version", ["CL1.2", "CL3.0"])
def test_a_macro_that_is_local_only_in_another_branch_stays_private(runtime, version, remarks):
    text = f"""#if 0
        #define SPACE local
        #else
        #define SPACE
        #endif
        {HEAD}) {{ local float t[8]; SPACE volatile int own[1]; own[0] = get_local_id(0);
        {SWAP} y[get_global_id(0)] += own[0] - i; }}"""
    assert (swapped(text, 0, options=[f"-cl-std={version}"]), remarks) == (SWAPPED, [])
    with pytest.raises(AssertionError, match="past the end of `t`"):
        swapped(text, 1, options=[f"-cl-std={version}"])


def test_local_memory_starts_as_zeros_whatever_ran_before(runtime):
    text = f"{HEAD}, local float *t) {{ int i = get_local_id(0); y[get_global_id(0)] = t[i]; t[i] = 1; }}"
    assert [swapped(text, 0, local(9, np.float32)) for _ in range(2)] == [[0] * 16] * 2


@pytest.mark.slow
def test_dirty_also_fills_local_memory_with_nan(project):
    project.write("""
        from kerncheck.backends.opencl import Kernel, output
        text = "kernel void k(global float *y, int i) { local float t[8]; t[i + 1] = 1; *y = 0 * t[i]; }"

        @test_case("Unset")
        def _():
            Kernel.from_source(text, "k")(y := output(1, np.float32), 0, global_size=1, local_size=1)
            validate(y, np.float32([0]))
    """)
    run = project.cli("run", "suite.py", "--stress")
    assert (run.returncode, "unset local memory holds NaN" in run.stdout) == (1, True), run.stdout


@pytest.mark.parametrize("form", UNGUARDED)
def test_a_kernel_that_cannot_be_guarded_runs_as_it_is_with_one_remark(runtime, form, remarks):
    assert [swapped(UNGUARDED[form], 0) for _ in range(2)] == [SWAPPED] * 2
    assert [(remark.kind, "--sanitize checks it" in remark.text) for remark in remarks] == [("not_guarded", True)]


@pytest.mark.slow
@pytest.mark.parametrize(("option", "code"), [("--stress", 1), ("--sanitize", 0), ("--instruments=wall_clock", 0)])
def test_strict_fails_unguarded_memory_unless_the_run_has_no_guards_anyway(project, option, code):
    project.write(f"""
        from kerncheck.backends.opencl import Kernel, output
        kernel = Kernel.from_source({UNGUARDED["declared by a macro"]!r}, "k")

        @test_case("Swap")
        def _():
            kernel(y := output(16, np.float32), 0, global_size=16, local_size=8)
            validate(y, np.float32({SWAPPED}))
    """)
    run = project.cli("run", "suite.py", "--strict", option)
    assert (run.returncode, "cannot guard" in run.stdout) == (code, bool(code)), run.stdout


@pytest.mark.parametrize("spare", [0, 1024])
def test_guards_give_way_at_the_device_s_limit(runtime, spare, remarks):
    size = backend.context.device.local_mem_size - spare
    assert swapped(PASSED["argument"], 0, local(size, np.uint8)) == SWAPPED
    assert len(remarks) == (0 if spare else 1)
    if spare:
        with pytest.raises(AssertionError, match="before the start of `t`"):
            swapped(PASSED["argument"], -1, local(size, np.uint8))


@pytest.mark.parametrize(("instruments", "status"), [("none", "FAILED"), ("wall_clock", "SUCCESS")])
def test_a_kernel_is_timed_without_guards(project, instruments, status):
    body = f"""
        from kerncheck.backends.opencl import Kernel, local, output
        kernel = Kernel.from_source("{PASSED["argument"]}", "k")
        kernel(y := output(8, np.float32), 0, local(7, np.float32), global_size=8, local_size=8)
        validate(y[1], 0.0)
    """
    assert project.body(body, instruments=instruments, stress=False).status == status
