import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from kerncheck.backends.opencl import CLPoolingLayer, Kernel, backend, inout, local, output
from kerncheck.core import DataLayout, DataType, PaddingSize, PoolingLayerInfo, PoolingType, TensorInfo, TensorShape
from kerncheck.framework import validate
from kerncheck.framework.model.errors import UsageError

X = np.arange(8, dtype=np.float32)


def kernel(body, parameters="global float *x, global float *y", **options):
    return Kernel.from_source(f"kernel void k({parameters}) {{ int i = get_global_id(0); {body} }}", "k", **options)


@pytest.mark.parametrize("dtype", ["float", "int", "uchar"])
@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("if (i < 5) y[i] = x[i];", "of them were never written"),
        ("y[i] = x[i]; y[i + 8] = x[i + 8];", "wrote past the end of `y`"),
        ("y[i] = x[i]; y[i + 8] *= 2;", "wrote past the end of `y`"),
        ("y[i] = x[i]; y[i - 8] = 0;", "wrote before the start of `y`"),
        ("y[i] = x[i]; if (i == 3) x[i] = 9;", r"changed its input `x`: 1 element\(s\), the first at \[3\]"),
    ],
)
def test_memory_faults_are_caught_each_with_its_own_message(dtype, body, message):
    x = X.astype({"float": np.float32, "int": np.int32, "uchar": np.uint8}[dtype])
    y = output(8, x.dtype)
    with pytest.raises(AssertionError, match=message):
        kernel(body, f"global {dtype} *x, global {dtype} *y")(x, y, global_size=8)
        validate(y, x)
    assert x[3] == 3


def test_numbers_take_the_declared_type():
    y = output(5, np.float32)
    parameters = "global float *y, uchar a, long b, float c, int3 d, Size e"
    source = f"typedef ushort Size; kernel void k({parameters}) {{ vstore4((float4)(a, b, c, d.z), 0, y); y[4] = e; }}"
    Kernel.from_source(source, "k")(y, 200, -(2**40), 3, (1, 2, 7), np.uint16(9), global_size=1)
    assert y.tolist() == [200, -(2**40), 3, 7, 9]
    with pytest.raises(UsageError, match="`Size e`, cannot hold 70000"):
        Kernel.from_source(source, "k")(y, 200, 1, 3, (1, 2, 7), 70000, global_size=1)


@pytest.mark.parametrize("element", ["float4", "uchar", "void", "Pair"])
def test_what_a_pointer_accepts(element):
    source = f"typedef struct {{ int a, b; }} Pair; kernel void k(global {element} *x) {{ *(global float *)x = 5; }}"
    x = inout(X)
    Kernel.from_source(source, "k")(x, global_size=1)
    assert (x[0], X[0]) == (5, 0)


@pytest.mark.parametrize(
    ("arguments", "sizes", "message"),
    [
        ((X,), {}, r"takes 2 arguments, not 1. `n` is missing"),
        ((X.astype(float), 1), {}, r"Argument 1 of k, `float\* x`, needs float32 elements, and got float64"),
        (([1.0], 1), {}, "needs a NumPy array"),
        ((X, 1.5), {}, "`int n`, needs one integer"),
        ((X, X), {}, "got an array"),
        ((X, 2**31), {}, "cannot hold"),
        ((X, 1), {"global_size": -1}, "each 0 or more"),
        ((X, 1), {"local_size": 0}, "each 1 or more"),
        ((X, 1), {"local_size": 3}, "a multiple of local_size"),
    ],
)
def test_a_wrong_argument_is_named(arguments, sizes, message):
    with pytest.raises(UsageError, match=message):
        kernel("", "global float *x, int n")(*arguments, **{"global_size": 8, **sizes})


def test_local_memory_views_and_several_outputs():
    reverse = kernel(
        "tile[get_local_id(0)] = x[i]; barrier(CLK_LOCAL_MEM_FENCE); y[i] = tile[3 - get_local_id(0)]; z[i] = i;",
        "global const float *x, global float *y, global int *z, local float *tile",
    )
    y, z = output((8, 2), np.float32), output(8, np.int32)
    reverse(X[::-1], y[:, 1], z, local(4, np.float32), global_size=8, local_size=4)
    assert (y[:, 1].tolist(), z.tolist()) == ([4, 5, 6, 7, 0, 1, 2, 3], list(range(8)))
    assert np.isnan(y[:, 0]).all()


def test_a_kernel_that_does_not_compile_gives_the_compiler_s_log(project):
    project.write("kernel void k(global float *y)\n{\n    y[0] = oops;\n}", "k.cl")
    result = project.body("""
        from kerncheck.backends.opencl import Kernel
        Kernel("k.cl", "k", defines={"N": 4})(np.ones(1, np.float32), global_size=1)
    """)
    assert result.status == "CRASHED"
    for part in "-DN=4", "k.cl:3", "oops":
        assert part in result.failures[0].text
    assert "Traceback" not in result.failures[0].text


def test_a_missing_kernel_or_file_is_named():
    with pytest.raises(UsageError, match="It has: k"):
        Kernel.from_source("kernel void k(global int *y) { *y = 1; }", "other")(global_size=1)
    with pytest.raises(UsageError, match=r"Cannot read the kernel .*nowhere\.cl"):
        Kernel("nowhere.cl", "k")(global_size=1)


def test_a_missing_extension_skips_the_case(project):
    result = project.body("""
        from kerncheck.backends.opencl import Kernel
        source = "#pragma OPENCL EXTENSION cl_future : enable\\nkernel void k() { future(); }"
        Kernel.from_source(source, "k")(global_size=1)
    """)
    assert (result.status, result.reason) == ("SKIPPED", "The OpenCL device lacks cl_future.")


def test_an_edit_to_a_kernel_or_a_header_is_never_hidden(project):
    project.write('#pragma once\n#include "inner.h"\n', "include/outer.h")
    text = '/*\n#include "outer.h"\n*/\n#include <outer.h>\nkernel void k(global int *y) { *y = N * FACTOR + 0; }'
    sums = Kernel(project.write(text, "k.cl"), "k", include_dirs=[project.folder / "include"])
    y, seen = output(1, np.int32), []
    for number, last_term, factor in (1, 0, 1), (2, 0, 1), (2, 5, 1), (2, 5, 10):
        project.write(f'#include "outer.h"\n#define N {number}', "include/inner.h")
        project.write(text.replace("+ 0", f"+ {last_term}"), "k.cl")
        sums(y, global_size=1, defines={"FACTOR": factor})
        seen.append(int(y[0]))
    assert seen == [1, 2, 7, 25]


def test_a_cached_build_keeps_its_signature_and_a_damaged_one_is_replaced(tmp_path, monkeypatch):
    backend.require_device()
    monkeypatch.setenv("KERNCHECK_CACHE", str(tmp_path))
    for damage in False, True, False:
        with pytest.raises(UsageError, match=r"`float\* y`, needs float32"):
            kernel("y[i] = x[i];")(X, output(8, np.int32), global_size=8)
        (entry,) = (tmp_path / "opencl").iterdir()
        assert entry.stat().st_size > 100
        if damage:
            entry.write_bytes(b"")


def test_configure_fills_in_the_output_and_allocate_fixes_it():
    source = backend.tensor(TensorInfo(TensorShape(2, 4, 1), DataType.F32, DataLayout.NHWC, padding=PaddingSize(1, 2)))
    pooled, operator = backend.tensor(), CLPoolingLayer()
    operator.configure(source, pooled, PoolingLayerInfo(PoolingType.MAX))
    assert pooled.info == TensorInfo(TensorShape(2), DataType.F32, DataLayout.NHWC)
    with pytest.raises(UsageError, match="allocate"):
        operator.run()
    source.allocate(X.reshape(2, 1, 4))
    pooled.allocate()
    assert not pooled.info.is_resizable
    with pytest.raises(AssertionError, match="never written"):
        validate(pooled, np.float32([[[3]], [[7]]]))
    operator.run()
    assert validate(pooled, np.float32([[[3]], [[7]]]))
    with pytest.raises(AssertionError, match="shapes differ"):
        validate(pooled, np.float32([3, 7]))
    with pytest.raises(ValueError, match="output_shape"):
        operator.configure(source, source, PoolingLayerInfo(PoolingType.MAX))


@pytest.mark.slow
def test_devices_says_which_work(project):
    run = project.cli("devices")
    assert run.returncode == 0
    assert len([line for line in run.stdout.splitlines() if line.startswith("opencl:") and "default" in line]) == 1


def test_devices_goes_on_past_a_broken_install_of_pytorch(project):
    project.write("raise OSError('libcudnn.so is missing')", "broken/torch.py")
    run = project.cli("devices", env={"PYTHONPATH": "broken"})
    assert (run.returncode, "libcudnn.so is missing" in run.stdout, "Traceback" in run.stdout) == (0, True, False)


def test_a_pragma_in_a_dead_branch_does_not_turn_a_build_error_into_a_skip():
    pragma = "#ifdef cl_future\n#pragma OPENCL EXTENSION cl_future : enable\n#endif\n"
    with pytest.raises(UsageError, match="oops"):
        Kernel.from_source(pragma + "kernel void k(global int *y) { *y = oops; }", "k")(X, global_size=1)


def test_a_work_group_beyond_the_device_skips_the_case(project):
    result = project.body("""
        from kerncheck.backends.opencl import Kernel, output
        kernel = Kernel.from_source("kernel void k(global int *y) { *y = 1; }", "k")
        kernel(output(1, np.int32), global_size=2**20, local_size=2**20)
    """)
    assert (result.status, "work groups of at most" in result.reason) == ("SKIPPED", True)


@pytest.mark.parametrize(
    ("parameters", "body", "arguments"),
    [
        ("", "local int t[1 << 22];", ""),
        (", local int *t, local int *u", "", ", local(most, np.uint8), local(4, np.uint8)"),
    ],
)
def test_local_memory_beyond_the_device_skips_the_case(project, parameters, body, arguments):
    result = project.body(f"""
        from kerncheck.backends.opencl import Kernel, backend, inout, local
        backend.require_device()
        most = backend.context.device.local_mem_size
        source = "kernel void k(global int *y{parameters}) {{ {body} t[y[0]] = 1; *y = t[y[1]]; }}"
        Kernel.from_source(source, "k")(inout(np.int32([0, 0])){arguments}, global_size=1)
    """)
    assert "bytes of local memory" in result.reason


@pytest.mark.slow
def test_a_home_folder_that_cannot_be_written_stops_no_backend(project):
    project.write("""
        import pyopencl
        from kerncheck.backends import cpu, gles, opencl, output
        shader = "layout(local_size_x = 1) in; layout(std430) buffer Y { int y; }; void main() { y = 1; }"

        @test_case("Case")
        def _():
            x, y, z = (output(1, np.int32) for _ in range(3))
            opencl.Kernel.from_source("kernel void k(global int *y) { *y = 1; }", "k")(x, global_size=1)
            gles.Kernel.from_source(shader)(y, global_size=1)
            cpu.Kernel.from_source("void k(int *y) { *y = 1; }", "k")(z)
            for each in x, y, z:
                validate(each, np.int32([1]))
    """)
    run = project.shell(
        "env -u XDG_CACHE_HOME -u KERNCHECK_CACHE -u POCL_CACHE_DIR HOME=/dev/null kerncheck run suite.py"
    )
    assert project.statuses() == {"Case": "SUCCESS"}, run.stdout


def test_a_platform_that_fails_to_list_its_devices_is_not_taken_for_none(monkeypatch):
    backend.require_device()
    import pyopencl as cl

    def platform(code):
        def get_devices():
            raise cl.RuntimeError(cl._cl._ErrorRecord(msg="clGetDeviceIDs failed", code=code, routine="clGetDeviceIDs"))

        return SimpleNamespace(name=cl.status_code.to_string(code), get_devices=get_devices)

    codes = cl.status_code.DEVICE_NOT_FOUND, cl.status_code.OUT_OF_HOST_MEMORY
    monkeypatch.setattr(cl, "get_platforms", lambda: list(map(platform, codes)))
    (device,) = backend.list_devices()
    with pytest.raises(cl.Error, match="clGetDeviceIDs failed"):
        backend.open(device)
    assert device.name == "OUT_OF_HOST_MEMORY"


def test_a_kernel_may_have_no_parameters():
    assert Kernel.from_source("kernel void k(void) {}", "k")(global_size=1) is None


PAIR = """typedef struct { int v[2]; } Pair;
kernel void k(global int *y, Pair p) { int i = get_global_id(0); p.v[i % 2] += i + 1; y[i] = p.v[0] + p.v[1]; }"""


def test_each_work_item_has_its_own_copy_of_a_struct_of_the_right_size(runtime):
    y, add = output(64, np.int32), Kernel.from_source(PAIR, "k")
    add(y, np.array((10, 20), "i4,i4")[()], global_size=64, local_size=8)
    assert y.tolist() == list(range(31, 95))
    with pytest.raises(UsageError, match="`Pair p`"):
        add(y, np.int32(10), global_size=64, local_size=8)


HALF_USES = "HALF_DIG + HALF_MANT_DIG + HALF_MAX_10_EXP + HALF_MIN_EXP + HALF_RADIX + M_2_SQRTPI_H + HALF_MAX + 1.0h"


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["--device=PoCL", "--sanitize"])
def test_all_that_half_adds_is_skipped_where_it_is_lacking(project, needs, opencl_runtime, flag):
    needs(shutil.which("oclgrind"), "Oclgrind") if flag == "--sanitize" else opencl_runtime("PoCL")
    project.write(f"""
        from kerncheck.backends.opencl import Kernel, image, output
        bodies = [
            "write_imageh(y, (int2)0, read_imageh(x, (int2)0));",
            "half h = read_imagef(x, (int2)0).x; write_imagef(y, (int2)0, (float)(h + {HALF_USES}));",
            "half4 h = convert_half4_rte(read_imagef(x, (int2)0)); write_imagef(y, (int2)0, convert_float4(exp(h)));",
            "write_imageh(y, (int2)0, read_imageh(x, (int2)0) + oops);",
        ]

        @test_case("Half", dataset=make("Body", range(len(bodies))))
        def _(body):
            text = "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\\n"
            text += f"kernel void k(read_only image2d_t x, write_only image2d_t y) {{{{ {{bodies[body]}} }}}}"
            x, y = np.ones((1, 1, 4), np.float16), output((1, 1, 4), np.float16)
            Kernel.from_source(text, "k")(image(x), image(y), global_size=1)
    """)
    run = project.cli("run", "suite.py", flag)
    assert list(project.statuses().values()) == ["SKIPPED"] * 3 + ["CRASHED"], run.stdout


@pytest.mark.slow
def test_oclgrind_s_own_faults_fail_no_kernel(project, needs):
    needs(shutil.which("oclgrind"), "Oclgrind")
    project.write("""
        from kerncheck.backends.opencl import Kernel, output
        x = np.int32([-5, -6, 7, -8])
        rows = {
            "max(v, 0)": np.maximum(x, 0),
            "convert_int4(min(convert_char4(v), (char)-6))": np.minimum(x, -6),
            "convert_int4(clamp(convert_long4(v), -6L, 1L))": x.clip(-6, 1),
            "(int4)(v.hi, v.lo)": x[[2, 3, 0, 1]],
            "((int16)(v, -v, v.xyz, 1, v)).s4567": -x,
            "(int4)(part.lo, v.hi)": x,
            "min(v, 0)": np.maximum(x, 0),
            "(int4)(part.hi, v.hi)": x,
        }

        @test_case("Row", dataset=make("Row", range(len(rows))))
        def _(row):
            value, expected = list(rows.items())[row]
            body = f"int4 v = *x, part; part.lo = v.lo; *y = {value};"
            y = output(4, np.int32)
            Kernel.from_source(f"kernel void k(global int4 *x, global int4 *y) {{ {body} }}", "k")(x, y, global_size=1)
            validate(y, expected)
    """)
    run = project.cli("run", "suite.py", "--sanitize")
    assert list(project.statuses().values()) == ["SUCCESS"] * 6 + ["FAILED"] * 2, run.stdout
    assert "an uninitialised read" in str(project.stored()[1][-1])
