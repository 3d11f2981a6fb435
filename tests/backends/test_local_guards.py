import numpy as np
import pytest

from kerncheck.backends.opencl import Kernel, backend, local, output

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
}
PASSED = {
    "argument": f"{HEAD}, local float *restrict const t) {{ {SWAP} }}",
    "both": f"{HEAD}, local float *t) {{ local float u[8]; u[get_local_id(0)] = 0; {SWAP} *y += *u; t += 3; }}",
    "defined by a macro": f"#define DEFINE(T) {HEAD}, local T *t) {{ {SWAP} }}\nDEFINE(float)",
}
UNGUARDED = {
    "a member of that name": f"{HEAD}) {{ local float t[8]; struct {{ int t; }} s = {{0}}; shift += s.t; {SWAP} }}",
    "a brace in a macro": f"#define ONCE if (shift < 9) {{\n{HEAD}) {{ local float t[8]; ONCE }} {SWAP} }}",
}
SWAPPED = [1, 0, 3, 2, 5, 4, 7, 6] * 2


def swapped(text, shift, *room):
    y = output(16, np.float32)
    Kernel.from_source(text, "k")(y, shift, *room, global_size=16, local_size=8)
    return y.tolist()


@pytest.mark.slow
@pytest.mark.parametrize("form", [*DECLARED, *PASSED])
def test_a_write_outside_local_memory_is_caught(runtime, form):
    text, room = (DECLARED | PASSED)[form], [local(8, np.float32)] if form in PASSED else []
    assert swapped(text, 0, *room) == SWAPPED
    with pytest.raises(AssertionError, match="past the end of `t` in local memory: at byte 32, and it has 32"):
        swapped(text, 1, *room)
    with pytest.raises(AssertionError, match="before the start of `t` in local memory: at byte -1, and it has 32"):
        swapped(text, -1, *room)


def test_local_memory_starts_as_nan_whatever_ran_before(runtime):
    text = f"{HEAD}, local float *t) {{ int i = get_local_id(0); y[get_global_id(0)] = t[i]; t[i] = 1; }}"
    assert np.isnan([swapped(text, 0, local(9, np.float32)) for _ in range(2)]).all()


@pytest.mark.parametrize("form", UNGUARDED)
def test_a_kernel_that_cannot_be_guarded_runs_as_it_is(form):
    assert swapped(UNGUARDED[form], 0) == SWAPPED


@pytest.mark.parametrize("spare", [0, 1024])
def test_guards_give_way_at_the_device_s_limit(runtime, spare):
    size = backend.context.device.local_mem_size - spare
    assert swapped(PASSED["argument"], 0, local(size, np.uint8)) == SWAPPED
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
