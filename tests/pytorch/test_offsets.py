"""Offsets in 32 bits: which kernels get the remark, and which do not."""

import importlib.util
import textwrap
from pathlib import Path

import pytest

from kerncheck.framework.case.launch_context import LaunchContext

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("offsets")]

CASES = Path(__file__).with_name("offset_cases.py")
MODULE = """import triton
import triton.language as tl

@triton.jit
def times(a, b):
    return a * b

@triton.jit
def kernel(described, x, slots, stride, strides, cols, rows, heads, depth, BLOCK: tl.constexpr):
    pid, col = tl.program_id(0), tl.arange(0, BLOCK)
{}
    tl.store(at + col, 1.0, mask=col < cols)
"""


def remarks_on(body, folder):
    """`body` makes the pointer `at`, and starts on line 11. BLOCK, `cols` and `stride` all equal a stride of `x`."""
    import torch
    from triton.tools.tensor_descriptor import TensorDescriptor

    from kerncheck.backends.pytorch.offsets import check_offsets

    (path := folder / "é.py").write_text(MODULE.format(textwrap.indent(body, "    ")))
    module = importlib.util.module_from_spec(spec := importlib.util.spec_from_file_location("kernels", path))
    spec.loader.exec_module(module)
    x, slots, remarks = torch.zeros(20, 16), torch.zeros(4, dtype=torch.int32), []
    arguments = TensorDescriptor.from_tensor(x, [16, 16]), x, slots, 16, x.stride(), 16, 5, 2, 8
    context = LaunchContext(remark=lambda kind, text, where: remarks.append((text, where)))
    check_offsets(module.kernel, arguments, {"BLOCK": 16, "grid": (4,), "num_warps": 2}, context)
    return remarks


@pytest.mark.parametrize(
    ("body", "index", "line"),
    [
        ("at = x + pid * stride", "a program id", 11),
        ("at = x + strides[0] * pid", "a program id", 11),
        ("at = x + (pid * stride).to(tl.int64)", "a program id", 11),
        ("at = x + (pid * BLOCK + col) * stride", "a program id", 11),
        ("at = x + pid * (heads * depth)", "a program id", 11),
        ("at = x + times(pid, stride)", "a program id", 6),
        ("tl.assume(stride > 0)\nat = x + pid * stride", "a program id", 12),
        ("if pid >= rows:\n    return\nat = x + pid * stride", "a program id", 13),
        ("at = x\nfor row in range(pid, rows):\n    at = x + row * stride", "a program id", 13),
        ("at = x\nwhile pid < rows:\n    at = x + pid * stride\n    pid += 2", "a program id", 13),
        ("at = x + tl.load(slots + pid) * stride", "a loaded index", 11),
        ("at = x + tl.load(slots + pid) * cols", "a loaded index", 11),
        ("at = x + tl.load(slots + col, mask=col < 4, other=0) * BLOCK", "a loaded index", 11),
        ("at = x + (tl.max(tl.load(slots + col)) + pid) * stride", "a loaded index", 11),
        ("a, b = 0, 1\nif pid > 2:\n    a, b = pid, tl.load(slots)\nat = x + b * cols + a", "a loaded index", 14),
        ("at, a = x, 0\nfor i in range(rows):\n    at += a * cols\n    a = tl.load(slots + i)", "a loaded index", 13),
    ],
)
def test_a_narrow_product_is_found_with_its_line(tmp_path, body, index, line):
    ((text, where),) = remarks_on(body, tmp_path)
    assert f"kernel multiplies {index} by a stride in 32 bits" in text
    assert where.endswith(f"é.py:{line}")


@pytest.mark.parametrize(
    "body",
    [
        "at = x + pid.to(tl.int64) * stride",
        "at = x + pid * stride.to(tl.int64)",
        "at = x + tl.load(slots + pid).to(tl.int64) * stride",
        "at = x + pid * BLOCK",
        "at = x + pid * cols",
        "at = x + pid * strides[1]",
        "at = x + (pid * depth).to(tl.int64) * stride",
        "at = x + (tl.load(slots) & 15) * stride",
        "at = x + col * stride",
        "at = x\ntl.store(slots, pid * stride)",
        "at = x\nfor row in range(tl.load(slots)):\n    at = x + row * stride",
        "at = x + pid * stride + tl.arange(0, 3)",  # which does not compile
    ],
)
def test_wide_offsets_and_plain_limits_get_no_remark(tmp_path, body):
    assert remarks_on(body, tmp_path) == []


def test_a_run_remarks_on_the_narrow_twin_and_passes_both(records_of, device):
    records = records_of(CASES, f"--device={device}", "--jobs=1")
    assert {record["status"] for record in records.values()} == {"SUCCESS"}
    assert not records["Wide"].get("weak")
    (remark,) = records["Narrow"]["weak"]
    assert remark["kind"] == "narrow_offset"
    assert remark["where"].endswith("offset_cases.py:18")
    assert "`values = tl.load(table + slot * stride + col, mask=col < cols)`" in remark["text"]
