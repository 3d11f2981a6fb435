import numpy as np
import pytest

from kerncheck.backends.device.memory import renew_stock
from kerncheck.backends.gles import GCPoolingLayer, Kernel, backend, inout, output
from kerncheck.core import PoolingLayerInfo, PoolingType, Size2D, TensorInfo, TensorShape
from kerncheck.framework import validate
from kerncheck.framework.model.errors import Skipped, UsageError

X = np.arange(8, dtype=np.float32)


def shader(body, declarations=""):
    return Kernel.from_source(f"""// a comment may come first
        #version 310 es
        layout(local_size_x = 4) in;
        layout(std430, binding = 1) buffer X {{ float x[]; }};
        layout(std430, binding = 0) buffer Y {{ float y[]; }};
        {declarations}
        void main() {{ int i = int(gl_GlobalInvocationID.x); {body} }}
    """)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("if (i < 7) y[i] = x[i];", "1 of them were never written"),
        ("y[i] = x[i]; y[i + 8] = x[i + 8];", "wrote past the end of `y`"),
        ("y[i] = x[i]; y[i - 8] = 0.0;", "wrote before the start of `y`"),
        ("y[i] = x[i]; y[y.length()] = 0.0;", r"wrote past the end of `y`: 1 element\(s\), at flat index 8 "),
        ("y[i] = x[i]; y[x.length()] = 0.0;", "wrote past the end of `y`"),
        ("y[i] = x[i]; x[i] = 9.0;", "changed its input `x`"),
    ],
)
def test_memory_faults_are_caught(body, message):
    y = output(8, np.float32)
    with pytest.raises(AssertionError, match=message):
        shader(body)(X, y, global_size=8)
        validate(y, X)


def test_arguments_follow_the_source_even_if_unused():
    y = inout(X[:7])
    declarations = "uniform highp float unused, factor; /* uniform int no; */ uniform ivec2 shift;"
    shader("if (i < y.length()) y[i] = y[i] * factor + float(shift.y);", declarations)(
        X, y, 0, 2, (0, 1), global_size=7
    )
    assert y.tolist() == [1, 3, 5, 7, 9, 11, 13]
    with pytest.raises(UsageError, match=r"`float\[\] x`, needs float32"):
        shader("y[i] = x[i];")(np.arange(8), y, global_size=8)


def test_a_build_error_names_the_header_and_its_line(project):
    project.write("// line 1\nfloat f() { return oops; }", "f.h")
    path = project.write('#version 310 es\nlayout(local_size_x = 1) in;\n#include "f.h"\nvoid main() {}', "k.comp")
    with pytest.raises(UsageError, match=r"f\.h:2.*oops"):
        Kernel(path)(global_size=1)


def test_the_device_s_limits_are_respected(monkeypatch):
    backend.require_device()
    monkeypatch.setattr(backend.context, "most_groups", [128] * 3)
    with pytest.raises(Skipped, match="work groups"):
        shader("")(X, X, global_size=4 * 129)
    source, pooled, operator = backend.tensor(TensorInfo(TensorShape(300, 300))), backend.tensor(), GCPoolingLayer()
    operator.configure(source, pooled, PoolingLayerInfo(PoolingType.MAX, Size2D(1, 1)))
    source.allocate(np.resize(X, (300, 300)))
    pooled.allocate()
    operator.run()  # 1,407 work groups
    assert validate(pooled, source)
    monkeypatch.setattr(backend.context, "largest_block", 31)
    renew_stock(backend)
    with pytest.raises(Skipped, match="storage blocks of at most 31"):
        shader("")(X, X, global_size=8)


@pytest.mark.parametrize(
    ("length", "declarations"),
    [
        ("y.length()", ""),
        ("(y).length()", ""),
        ("LENGTH(y)", "\n#define LENGTH(array) array.length()\n"),
        ("y.length() + own(float[2](0.0, 0.0)) - 2", "int own(float y[2]) { return y.length(); }"),
    ],
)
def test_length_leaves_out_the_guard_band(length, declarations):
    y = output(7, np.float32)
    shader(f"if (i < 7) y[i] = float({length});", declarations)(X, y, global_size=8)
    assert y.tolist() == [7] * 7


@pytest.mark.parametrize(("outer", "inner"), [(1, 70_000), (300, 300), (1, 60_000), (0, 0)])
def test_loops_that_the_driver_cuts_short_skip_the_case(outer, inner):
    body = """float sum = 0.0;
        for (int a = 0; a < outer; a++) for (int b = 0; b < inner; b++) sum += x[b % 2];
        if (i < 8) { y[i] = sum; return; }"""
    count, y = shader(body, "uniform int outer, inner;"), output(8, np.float32)
    backend.require_device()
    if "llvmpipe" in backend.device.name and outer * inner > 65_535:
        with pytest.raises(Skipped, match="llvmpipe ends a shader's loops"):
            count(X, y, outer, inner, global_size=8)
        inner = 2
    count(X, y, outer, inner, global_size=8)
    assert y.tolist() == [outer * inner / 2] * 8


def test_a_device_that_cannot_be_opened_is_listed_with_its_error(monkeypatch):
    backend.require_device()
    from kerncheck.backends.gles import egl

    def refuse(display):
        raise egl.Error("out of memory")

    monkeypatch.setattr(egl, "EglContext", refuse)
    with pytest.raises(egl.Error, match="out of memory"):
        backend.open(egl.list_devices.__wrapped__()[0])
