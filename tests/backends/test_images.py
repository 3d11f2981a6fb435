import numpy as np
import pytest

from kerncheck.backends import gles, opencl
from kerncheck.backends.opencl import image, inout, output, sampler
from kerncheck.framework import UsageError, validate
from kerncheck.framework.model.errors import Skipped

X = np.arange(3 * 5 * 4, dtype=np.float32).reshape(3, 5, 4)
SHADER = """
layout(local_size_x = 1) in;
uniform highp {kind}sampler{target} x;
layout({format}, binding = 1) writeonly uniform highp {kind}image{target} y;
void main() {{ ivec{axes} p = ivec{axes}(gl_GlobalInvocationID); {body} }}
"""


def kernel(body, parameters="read_only image2d_t x, write_only image2d_t y"):
    text = f"kernel void k({parameters}) {{ int2 p = (int2)(get_global_id(0), get_global_id(1)); {body} }}"
    return opencl.Kernel.from_source(text, "k")


def shader(body="imageStore(y, p, texelFetch(x, p, 0));", format="rgba32f", kind="", target="2D"):
    axes = 2 if target == "2D" else 3
    return gles.Kernel.from_source(SHADER.format(body=body, format=format, kind=kind, target=target, axes=axes))


@pytest.mark.parametrize(
    ("dtype", "suffix", "channels"),
    [("float32", "f", 4), ("float32", "f", 1), ("float16", "f", 4), ("int8", "i", 4), ("uint16", "ui", 4)],
)
def test_opencl_reads_and_writes_images(runtime, dtype, suffix, channels):
    x = X[..., :channels].astype(dtype)
    y = image(output(x.shape, dtype))
    kernel(f"write_image{suffix}(y, p, 2 * read_image{suffix}(x, p));")(image(x), y, global_size=(5, 3))
    assert validate(y, 2 * x)


@pytest.mark.parametrize(
    ("kind", "place", "shape"),
    [
        ("image3d_t", "(int4)(p, 1, 0)", (2, 3, 5, 4)),
        ("image2d_array_t", "(int4)(p, 1, 0)", (2, 3, 5, 4)),
        ("image1d_buffer_t", "15 + 5 * p.y + p.x", (30, 4)),
    ],
)
def test_opencl_takes_other_kinds_of_image(runtime, kind, place, shape):
    y = output(X.shape, np.float32)
    read = kernel(f"write_imagef(y, p, read_imagef(x, {place}));", f"read_only {kind} x, write_only image2d_t y")
    read(image(np.stack([-X, X]).reshape(shape)), image(y), global_size=(5, 3))
    assert validate(y, X)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({}, [0, 0, 1]), ({"filter": "linear"}, [0, 0.25, 1]), ({"addressing": "clamp"}, [0, 0, 0])],
)
def test_a_sampler_on_both_backends(settings, expected):
    x, y, z = np.uint8([[[0] * 4, [255] * 4]]), output(3, np.float32), output((1, 3, 4), np.float32)
    body = "y[p.x] = read_imagef(x, s, (float2)(p.x ? p.x == 1 ? 0.75f : 2.75f : -1, 0.5f)).x;"
    parameters = "read_only image2d_t x, sampler_t s, global float *y"
    kernel(body, parameters)(image(x, normalized=True), sampler(**settings), y, global_size=3)
    body = "imageStore(y, p, textureLod(x, vec2(float[](-1.0, 0.75, 2.75)[p.x] / 2.0, 0.5), 0.0));"
    shader(body)(image(x, normalized=True, sampler=sampler(**settings)), image(z), global_size=3)
    assert y == pytest.approx(expected, abs=0.01)
    assert z[0, :, 0] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    ("dtype", "format", "kind", "target", "shape"),
    [
        ("float32", "rgba32f", "", "2D", (3, 5, 4)),
        ("float32", "r32f", "", "3D", (4, 3, 5, 1)),
        ("float32", "rgba32f", "", "3D", (3, 1, 5, 4)),
        ("float16", "rgba16f", "", "3D", (3, 1, 5, 4)),
        ("int8", "rgba8i", "i", "2DArray", (3, 1, 5, 4)),
        ("uint8", "rgba8", "", "2D", (3, 5, 4)),
        ("uint32", "rgba32ui", "u", "2D", (5, 3, 4)),
    ],
)
def test_a_shader_reads_and_writes_images(dtype, format, kind, target, shape):
    x, y, normalized = X.reshape(shape).astype(dtype), output(shape, dtype), format == "rgba8"
    images = (image(array, normalized=normalized) for array in (x, y))
    shader(format=format, kind=kind, target=target)(*images, global_size=shape[-2::-1])
    assert validate(y, x)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("backend", ["opencl", "gles"])
def test_a_texel_that_is_left_out_is_never_written(backend, dtype):
    x, y = X.astype(dtype), output(X.shape, dtype)
    copy = (
        shader(format=f"rgba{dtype[-2:]}f") if backend == "gles" else kernel("write_imagef(y, p, read_imagef(x, p));")
    )
    copy(image(x), image(y), global_size=(4, 3))
    with pytest.raises(AssertionError, match="12 of them were never written"):
        validate(y, x)


@pytest.mark.parametrize("backend", ["opencl", "gles"])
def test_a_changed_input_image_is_caught(backend):
    copy = shader() if backend == "gles" else kernel("write_imagef(y, p, read_imagef(x, p));")
    copy(image(X), image(updated := inout(-X)), global_size=(5, 3))
    assert validate(updated, X)
    with pytest.raises(AssertionError, match="changed its input `y`"):
        copy(image(X), image(-X), global_size=(5, 3))


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        (lambda: X, r"needs image\(array\), and got ndarray"),
        (lambda: image(X[None]), r"needs the shape \(height, width, channels\)"),
        (lambda: image(X)[1:], "a part or a copy"),
        (lambda: image(X[..., :3]), "1, 2 or 4 channels"),
        (lambda: image(X.astype(np.float64)), "An image holds float32"),
        (lambda: image(X.astype(">f4")), "An image holds float32"),
        (lambda: image(X, normalized=True), "integers of 8 or 16 bits"),
        (lambda: image(X, sampler=sampler("wrap")), "addressing is one of"),
        (lambda: image(X.astype(np.uint8)), "cannot take an image of rgba8ui. Integers stand for floats"),
    ],
)
def test_a_wrong_image_is_explained(argument, message):
    with pytest.raises(UsageError, match=message):
        shader()(argument(), image(output(X.shape, np.float32)), global_size=1)


def test_an_image_must_have_the_format_of_its_layout():
    with pytest.raises(UsageError, match=r"`layout\(rgba32f\) image2D y` cannot take an image of rgba16f"):
        shader()(image(X), image(output(X.shape, np.float16)), global_size=1)


def test_an_image_beyond_the_device_is_skipped():
    wide = image(np.zeros((1, 300_000, 1), np.float32))
    for copy in shader(), kernel("write_imagef(y, p, read_imagef(x, p));"):
        with pytest.raises(Skipped, match="of at most"):
            copy(wide, image(output(X.shape, np.float32)), global_size=1)


@pytest.mark.slow
def test_conditions_and_the_sanitizer_take_images(project):
    project.write('''
        from kerncheck.backends.opencl import *
        from kerncheck.fixtures import uniform
        kernel = Kernel.from_source("""kernel void k(read_only image2d_t x, write_only image2d_t y) {
            int2 p = (int2)(get_global_id(0), get_global_id(1));
            write_imagef(y, p, fabs(read_imagef(x, p)));
        }""", "k")

        @test_case("T", dataset=make("Spare", [0, 1]))
        def _(spare, rng):
            x, y = uniform(rng, (3, 5, 4), np.float32), output((3, 5, 4), np.float32)
            kernel(image(x), image(y), global_size=(5, 3 + spare))
            validate(y, abs(tracked(x)))
    ''')
    assert project.cli("run", "suite.py", "--filter=Spare=0", "--stress", "--under=again", "--strict").returncode == 0
    run = project.cli("run", "suite.py", "--sanitize")
    assert list(project.statuses().values()) == ["SUCCESS", "FAILED"], run.stdout


@pytest.mark.parametrize(
    ("kind", "shape", "place", "side"),
    [
        ("image2d_t", (3, 5, 4), (5, 0), "past its last column"),
        ("image2d_t", (3, 5, 1), (-1, 2), "before its first column"),
        ("image2d_t", (3, 5, 4), (0, 3), "past its last row"),
        ("image2d_t", (3, 5, 4), (4, -1), "before its first row"),
        ("image2d_array_t", (2, 3, 5, 4), (0, 0, 2), "past its last layer"),
        ("image3d_t", (2, 3, 5, 4), (0, 0, -1), "before its first layer"),
    ],
)
def test_a_write_outside_an_image_is_caught(runtime, kind, shape, place, side):
    text = f"""#pragma OPENCL EXTENSION cl_khr_3d_image_writes : enable
    void put(write_only {kind} y, int4 p) {{
        write_imagef(y, {"p.xy" if len(place) == 2 else "p"}, (float4)(get_image_width(y) + 10 * get_image_dim(y).x));
    }}
    kernel void k(write_only {kind} y, int4 p) {{ put(y, p); }}"""
    write, y = opencl.Kernel.from_source(text, "k"), inout(np.zeros(shape, np.float32))
    write(image(y), (4, 2, 1, 0), global_size=1)
    assert (y.ravel()[-1], y.sum()) == (55, 55 * shape[-1])
    with pytest.raises(AssertionError, match=f"outside the image `y`, of 5 x 3.* texels: {side}"):
        write(image(y), (*place, 0, 0)[:4], global_size=1)


def test_writing_an_image_of_a_buffer_works_or_is_skipped(runtime):
    write, y = kernel("write_imagef(y, p.x, 7.0f);", "write_only image1d_buffer_t y"), output((5, 4), np.float32)
    try:
        write(image(y), global_size=5)
    except Skipped as skipped:
        assert "PoCL 3" in str(skipped) and "PoCL" in opencl.backend.device.name
    else:
        assert (y == 7).all()


def test_a_read_write_image_asks_for_the_formats_that_one_kernel_can_read_and_write(monkeypatch):
    import pyopencl as cl

    offered, asked = cl.get_supported_image_formats, []
    monkeypatch.setattr(cl, "get_supported_image_formats", lambda *query: asked.append(query[1]) or offered(*query))
    text = "kernel void k(read_write image2d_t y) { write_imagef(y, (int2)0, 1 + read_imagef(y, (int2)0)); }"
    y = inout(X[:1, :1])
    opencl.Kernel.from_source(text, "k", options=["-cl-std=CL2.0"])(image(y), global_size=1)
    assert (asked, y.ravel().tolist()) == ([cl.mem_flags.KERNEL_READ_AND_WRITE], [1, 2, 3, 4])
