import textwrap

import pytest

from kerncheck.backends.pytorch.mutating import faults_in


def mutants(body, kind):
    """The function is indented, as one in a class is, and follows text that is not ASCII."""
    text = textwrap.indent(f'@triton.jit\ndef k(x, n: int = 4):\n    "é"; {body}\n', "    ")
    changed = [fault.planted_in(text) for fault in faults_in(text) if fault.kind == kind]
    return [" ".join(each.partition("; ")[2].split()) for each in changed]


@pytest.mark.parametrize(
    ("body", "kind", "expected"),
    [
        ("v = tl.load(x, mask=m, other=0, volatile=True)", "mask", ["v = tl.load(x, volatile=True)"]),
        ("tl.store(x,\n        v, m)", "mask", ["tl.store(x, v )"]),
        ("v = tl.load(x, boundary_check=(0,))", "mask", ["v = tl.load(x)"]),
        ("m = (a < b) & c", "mask", ["m = c", "m = (a < b)"]),
        ("v = tl.where(m, a + b, c) * d", "mask", ["v = (a + b) * d"]),
        ("m = (a) <= b", "comparison", ["m = (a) < b"]),
        ("v = (a  # < a comment\n        // b)", "operator", ["v = (a # < a comment * b)"]),
        ("v += a", "operator", ["v -= a"]),
        ("v = a - b", "term", ["v = a"]),
        ("v = a * 1e-5 + 2", "constant", ["v = a * 2e-05 + 2", "v = a * 1e-5 + 3"]),
        ("v = tl.maximum(a, -float('inf'))", "start", ["v = tl.maximum(a, 0.0)"]),
        ("v = tl.maximum(a, b)", "min-max", ["v = tl.minimum(a, b)"]),
        ("v = a.to(tl.float32)", "narrowing", ["v = a.to(tl.float16)"]),
        ("v = tl.cdiv(a, b)", "rounding", ["v = ((a) // (b))"]),
        ("v = tl.clamp(a, b, c)", "clamp", ["v = (a)"]),
        ("tl.debug_barrier()", "barrier", ["pass"]),
        ("tl.static_assert(n < 4)", "comparison", []),
    ],
)
def test_each_kind_of_fault(body, kind, expected):
    assert mutants(body, kind) == expected
