"""Gaps, shared views and guards, on every backend."""

import ctypes
import gc
import importlib
import shutil
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes

from kerncheck.backends import guarded, inout, output, padded
from kerncheck.backends.device import layout
from kerncheck.backends.device.memory import Allocator, MemoryPool
from kerncheck.core import DataType, TensorShape
from kerncheck.fixtures import uniform
from kerncheck.framework import UsageError, validate
from kerncheck.framework.checks.outputs import fill_with_poison

HEADS = {
    "cpu": "void k(int *x, int *y)",
    "opencl": "kernel void k(global int *x, global int *y)",
    "gles": """#version 310 es
        layout(local_size_x = 1) in;
        layout(std430, binding = 0) coherent buffer X { int x[]; };
        layout(std430, binding = 1) coherent buffer Y { int y[]; };
        void main()""",
}
X = np.arange(1, 7, dtype=np.int32).reshape(2, 3)
LARGE = 1 << 21  # elements: several pieces, and an output that is not copied


@pytest.fixture(params=HEADS)
def run(request):
    """Runs `body` once, on one backend, with two buffers of int."""
    kernel_class = importlib.import_module(f"kerncheck.backends.{request.param}").Kernel

    def run(body, x, y):
        grid = {} if request.param == "cpu" else {"global_size": 1}
        kernel_class.from_source(f"{HEADS[request.param]} {{ {body} }}", "k")(x, y, **grid)

    run.backend = request.param
    return run


def copy_rows(columns=3, x_stride=5, y_stride=4):
    loops = f"for (int r = 0; r < 2; r++) for (int c = 0; c < {columns}; c++)"
    return f"{loops} y[1 + r * {y_stride} + c] = x[2 + r * {x_stride} + c];"


def test_a_kernel_sees_strides_and_offsets(run):
    plain = output((2, 3), np.int32)
    x, y = padded(X, 2, offset=2), padded(plain, 1, offset=1)
    assert (x.element_strides, x.offset) == ((5, 1), 2)
    run(copy_rows(), x, y)
    assert validate(y, X)
    assert validate(plain, X)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (copy_rows(columns=4), r"padding of `y`: 2 element\(s\), the first at \[0, 3\]"),
        (copy_rows(columns=2), "2 of them were never written"),
        (copy_rows(x_stride=3), "3 of 6 elements differ"),
        (copy_rows() + "y[0] = 0;", "padding of `y`: .* before its offset"),
        (copy_rows() + "y[9] = 0;", "past the end of `y`"),
        ("x[5] = 0;", "padding of `x`"),
        ("x[8] = 0;", r"changed its input `x`: 1 element\(s\), the first at \[1, 1\], from 5 to 0"),
    ],
)
def test_a_fault_with_padded_arrays_is_caught(run, body, message):
    y = padded(output((2, 3), np.int32), 1, offset=1)
    with pytest.raises(AssertionError, match=message):
        run(body, padded(X, 2, offset=2), y)
        validate(y, X)


def test_a_padded_inout_is_updated_in_place(run):
    y = padded(inout(X), (1, 1))
    run("y[4] = x[0] + 10; y[0] = x[4];", y, y)
    assert y.tolist() == [[11, 2, 3], [11, 5, 6]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: padded(X, -1), "0 or more"),
        (lambda: padded(X, (1, 2, 3)), "each of the 2 axes"),
        (lambda: padded(X, 1.5), "integer"),
        (lambda: padded(X, 1, offset=-1), "offset is a number"),
        (lambda: padded(3, 1), "at least one axis"),
        (lambda: inout(padded(X, 1)), r"padded\(inout"),
        (lambda: guarded(x=padded(X, 1)[1:]).__enter__(), "pad that part anew"),
        (lambda: guarded(x=[1]).__enter__(), "needs a NumPy array"),
    ],
)
def test_a_wrong_use_of_padding_is_refused(call, message):
    with pytest.raises(UsageError, match=message):
        call()


def test_views_with_one_start_lose_no_write(run):
    y = output(3, np.int32)
    run("x[0] = 1; x[1] = 2; y[2] = 3;", y[:2], y[:3])
    assert y.tolist() == [1, 2, 3]


def test_overlapping_views_are_one_memory(run):
    b = inout(np.arange(1024, dtype=np.int32))
    run("for (int i = 0; i < 768; i++) y[i] = x[i];", b[:768], b[256:])
    assert b.tolist() == list(range(256)) * 4


def test_an_overlap_that_the_api_cannot_express_is_refused(run):
    b = inout(np.int32([1, 2, 3, 4]))
    forward_copy = "for (int i = 0; i < 3; i++) y[i] = x[i];"
    if run.backend == "cpu":
        run(forward_copy, b[:3], b[1:])
        assert b.tolist() == [1, 1, 1, 1]
    else:
        with pytest.raises(UsageError, match=r"4 bytes apart.*Pass the whole array"):
            run(forward_copy, b[:3], b[1:])
    with pytest.raises(UsageError, match="not contiguous"):
        run(forward_copy, b[::-1], b)


def test_views_that_do_not_overlap_keep_their_own_guards(run):
    b = inout(np.int32([1, 2, 3, 4]))
    run("y[1] = x[1];", b[::2], b[1::2])
    assert b.tolist() == [1, 2, 3, 3]
    with pytest.raises(AssertionError, match="past the end of `x`"):
        run("x[2] = 0;", b[:2], b[2:])


def test_the_part_of_shared_memory_that_is_only_an_input_is_checked():
    b = inout(np.int32([1, 2, 3, 4]))
    with guarded(x=np.asarray(b)[:3], y=b[1:]) as (_, y):
        y.as_array()[:] = 0
    with pytest.raises(AssertionError, match="changed its input `x`"), guarded(x=np.asarray(b)[:3], y=b[1:]) as (x, _):
        x.as_array()[0] = 9


@pytest.mark.parametrize(
    ("body", "message"),
    [
        # x[0] is 0. NVIDIA's shader compiler hangs on so large a constant index.
        (f"y[x[0] + {LARGE}] = 0;", "past the end of `y`"),
        (f"x[x[0] + {LARGE - 2}] = 7;", rf"changed its input `x`: 1 element\(s\), the first at \[{LARGE - 2}\]"),
        ("y[0] = 0;", "of them were never written"),
    ],
)
def test_large_arrays_are_checked_too(run, body, message):
    x, y = np.zeros(LARGE, np.int32), output(LARGE, np.int32)
    with pytest.raises(AssertionError, match=message):
        run(body, x, y)
        validate(y, x)


def test_a_large_output_that_a_launch_leaves_unchanged_fails(project):
    result = project.body(f"""
        from kerncheck.backends.cpu import Kernel, output
        y = output({LARGE}, np.int32)
        for count in len(y), 0:
            Kernel.from_source("void k(int *y, int n) {{ while (n--) y[n] = 0; }}", "k")(y, count)
            validate(y, np.zeros(len(y), np.int32))
    """)
    assert [failure.kind for failure in result.failures] == ["unchanged_output"]


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(
    ("shape", "distance"),
    [
        ((4, 2048), 2048),
        ((2, 100_000), 100_000),
        ((2, 40_000, 1), 40_000),
        ((3, 60, 200), 12_000),
        ((4 * 2048,), 2048),
        ((64, 256, 256), 65_536),
    ],
)
def test_a_write_one_row_or_plane_outside_is_caught(project, shape, distance, side):
    index = np.prod(shape) - 1 + distance if side > 0 else -distance
    result = project.body(f"""
        from kerncheck.backends.cpu import Kernel, scratch
        Kernel.from_source("void k(float *y, int at) {{ y[at] = 1; }}", "k")(scratch({shape}, np.float32), {index})
    """)
    assert f"at flat index {index} to {index}" in result.failures[0].text


@given(
    st.data(),
    array_shapes(min_dims=1, max_dims=4, min_side=0, max_side=4),
    st.sampled_from(["u1", "f2", "f4", "c16", "i2,f4"]),
    st.sampled_from([1, 16, 40, 1 << 20]),
)
def test_values_arrive_and_each_gap_is_guarded_however_the_buffer_is_cut(data, shape, dtype, piece_bytes):
    pads = data.draw(st.tuples(*[st.integers(0, 2)] * len(shape)))
    original = np.arange(np.prod(shape)).reshape(shape).astype(dtype)
    array = padded(inout(original), pads, data.draw(st.integers(0, 9)))
    places = array.offset + np.tensordot(array.element_strides, np.indices(shape), 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(layout, "_PIECE_BYTES", piece_bytes)
        with guarded(a=array) as (view,):
            elements = view.memory.read(view.start, view.size).view(dtype)
            assert np.array_equal(elements[places], original)
            elements[places] = original[::-1]
        assert np.array_equal(array, original[::-1])
        gap = data.draw(st.sampled_from([-1, *sorted(set(range(len(elements) + 1)) - set(places.flat))]))
        with pytest.raises(AssertionError, match=rf"flat index {gap}\b"), guarded(a=array) as (view,):
            ctypes.c_uint8.from_address(view.address + gap * array.itemsize).value ^= 1


def test_memory_is_used_again_with_new_guards():
    allocator = Allocator()
    with pytest.raises(AssertionError, match="past the end"), guarded(allocator, x=X) as (view,):
        first = view.memory
        ctypes.memset(view.address + view.size, 0, 64)
    del view
    gc.collect()
    with guarded(allocator, x=X) as (view,):
        assert view.memory is first


def test_output_reads_shapes_and_types_as_uniform_does():
    arguments = TensorShape(5, 3), DataType.F16
    drawn = uniform(np.random.default_rng(0), *arguments)
    assert (output(*arguments).shape, output(*arguments).dtype) == (drawn.shape, drawn.dtype)


PEAK = """
import resource
from kerncheck.backends.{backend} import Kernel, backend, output, padded
kernel = Kernel.from_source({source!r}, "k")

def peak_after(size):
    x = np.ones(size, np.int32)
    {arguments}
    kernel(a, b, **{grid})
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

before = peak_after(1 << 19)
print((peak_after(25_000_000) - before) / 200e6)
"""
TENSORS = (
    "a, b = (backend.tensor(TensorInfo(TensorShape(size), DataType.S32)) for _ in 'ab'); a.allocate(x); b.allocate()"
)


@pytest.mark.parametrize(
    "arguments", ["a, b = x, output(size, x.dtype)", "a, b = padded(x, 1), padded(output(size, x.dtype), 1)", TENSORS]
)
def test_a_launch_needs_at_most_twice_the_size_of_its_arrays(project, run, arguments):
    grid = {} if run.backend == "cpu" else {"global_size": 1}
    source = f"{HEADS[run.backend]} {{ y[0] = x[0]; }}"
    project.write(PEAK.format(backend=run.backend, source=source, arguments=arguments, grid=grid), "peak.py")
    assert float(project.shell([sys.executable, "peak.py"]).stdout) <= 2


def test_an_expected_error_hides_no_stray_write(project):
    result = project.body("""
        import ctypes
        from kerncheck.backends import guarded, output
        with expect_raises(ValueError), guarded(y=output(4, np.uint8)) as (y,):
            ctypes.memset(y.address, 0, 64)
            raise ValueError
    """)
    assert [failure.kind for failure in result.failures] == ["out_of_bounds"]


def test_the_sanitizer_takes_all_that_was_sent_for_initialised(project, needs):
    needs(shutil.which("oclgrind"), "Oclgrind")
    project.write("""
        from kerncheck.backends.opencl import Kernel, inout, output, padded
        last = Kernel.from_source("kernel void k(global const int *x, global int *y, int n) { *y = x[n]; }", "k")

        @test_case("T", dataset=make("Size", [512, 600_000]))
        def _(size):
            x, y = np.arange(size, dtype=np.int32), output(1, np.int32)
            last(padded(x, 0, offset=3), y, size + 2, global_size=1)
            expect_equal(y[0], size - 1)
            last(shared := inout(x), shared[256:], size - 1, global_size=1)
            expect_equal(shared[256], size - 1)
    """)
    run = project.cli("run", "suite.py", "--sanitize", "--strict")
    assert run.returncode == 0, run.stdout


@pytest.mark.parametrize("size", [0, 1, 4099, 10_000])
def test_an_integers_poison_does_not_depend_on_its_layout(size):
    dense, strided = np.zeros(size, np.int16), np.zeros(2 * size, np.int16)[::2]
    for array in dense, strided:
        fill_with_poison(array, seed=5)
    assert np.array_equal(dense, strided)


def test_the_pool_hands_out_each_allocation_once_and_keeps_few_bytes():
    pool, allocator = MemoryPool(), Allocator()
    pool.give_back(memory := allocator.allocate(100))
    assert (pool.take(99), pool.take(100), pool.take(100)) == (None, memory, None)
    sizes = range(500_000, 500_100)
    for size in sizes:
        pool.give_back(allocator.allocate(size))
    assert 0 < sum(size for size in sizes if pool.take(size)) < 10_000_000
