"""The verdicts on function_cases.py, on the CPU and on a GPU."""

import re
from pathlib import Path

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("function")]

CASES = Path(__file__).with_name("function_cases.py")
ALLOCATION = r"`(empty|zeros) at \S*function_cases.py:\d+`"
FAULTS = {
    "WritesPastTheEnd": ("out_of_bounds", f"doubled wrote past the end of {ALLOCATION}: 1 element"),
    "WritesPastZeros": ("out_of_bounds", f"doubled wrote past the end of {ALLOCATION}: 1 element"),
    "WritesPastResized": ("out_of_bounds", "wrote past the end of `resize_ at "),
    "WritesPastConvertedInInference": ("out_of_bounds", "wrote past the end of `to at "),
    "LeavesTail": ("never_written", "1 of them were never written"),
    "LeavesSecondResult": ("unwritten_output", "Nothing has written to this output"),
    "LeavesTailOfIntegers": ("never_written", "4 of them were never written"),
    "LeavesTailInCustomOperator": ("never_written", "1 of them were never written"),
    "ReadsPastTheEnd": ("stray_access", "under `fenced`.* read past the end of `x`"),
    "ChangesInput": ("input_changed", r"changed its input `x`: 1 element\(s\), the first at \[3\]"),
    "ChangesInputInList": ("input_changed", r"changed its input `pair\[1\]`.* at \[0, 1\], from 1.0 to 0.0"),
    "IgnoresStride": ("mismatch", r"under `strided` \(`x` is every other element"),
    "IgnoresRowStep": ("mismatch", r'(?s)`x` is a slice of a wider tensor.*contiguous=\["x"\]\.$'),
    "IgnoresStepOfOutput": ("out_of_bounds", "`y` is a slice of a wider tensor.* wrote into the padding of `y`"),
    "IgnoresLastStrides": ("mismatch", r'(?s)`x` is a transposed view.*dense_rows=\["x"\]'),
    "IgnoresStrideOfZero": ("mismatch", "`dy` is one element expanded"),
    "PromisesUnknownName": ("usage", "contiguous names 'z', which is no argument. Choose from 'x', 'y', "),
    "ZeroesItsWeight": ("input_changed", "Scale changed its input `self.weight`: 100 element"),
    "ReplacesItsWeight": ("input_changed", "Scale replaced its parameter `self.weight`"),
    "ReadsPastItsWeight": ("stray_access", "read past the end of `self.weight`"),
    "WritesIntoGap": ("out_of_bounds", "wrote into the padding of `y`: 2 element"),
    "ReadsUnsetMemory": ("mismatch", "under `dirty`"),
    "ReadsUnsetNarrowFloats": ("mismatch", "under `dirty`"),
    "LeavesBooleans": ("never_written", "target unwritten, reference True"),
    "KeepsState": ("unrepeatable", "other bits in result 1"),
    "OverflowsFloat": ("usage", r"`narrow` of large_kernel is a float32, and cannot hold 1e\+39"),
    "DoesNotBuild": ("build", r"(?s)tl.arange\(0, 3\).*power of 2|power of 2.*tl.arange\(0, 3\)"),
    "WritesAstrayAndRaises": ("out_of_bounds", "wrote past the end"),
}


@pytest.fixture(scope="module")
def records(records_of, device):
    return records_of(CASES, "--stress", f"--device={device}")


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_caught_and_named(records, name):
    kind, words = FAULTS[name]
    failure = records[f"Wrong/{name}"]["failures"][0]
    assert failure["kind"] == kind
    assert re.search(words, failure["text"])


def test_correct_code_passes_under_all_conditions(records):
    right = [record for name, record in records.items() if name.startswith("Right/")]
    assert len(right) > 25
    assert [record for record in right if record["status"] != "SUCCESS"] == []


def test_each_argument_gets_its_own_verdict_under_strided(records):
    failures = records["Wrong/IgnoresLastStrides"]["failures"]
    assert list(dict.fromkeys(failure["argument"] for failure in failures)) == ["x", "y"]


def test_a_refusal_of_strides_is_told(records):
    assert "strided" in records["Right/Doubles"]["conditions"]
    assert "ValueError: x must be contiguous" in records["Right/RefusesStrides"]["obstacles"]["strided"]


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("LeavesWorkOnAStream", "needs CUDA"),
        ("RecoversFromLackOfMemory", "needs CUDA"),
        ("TakesBFloat16", "in bfloat16"),
        ("TakesBFloat16InTuple", "in bfloat16"),
        ("TakesBFloat16InDescriptor", "in bfloat16"),
        ("MakesBFloat16", "in bfloat16"),
        ("MakesFloat8", "in float8"),
        ("UsesLibdevice", "lacks libdevice"),
        ("UsesGluon", "cannot run Gluon"),
    ],
)
def test_what_only_a_gpu_can_do_is_skipped_on_the_cpu(records, device, name, reason):
    record = records[f"Gpu/{name}"]
    assert record["status"] == ("SUCCESS" if device == "NVIDIA" else "SKIPPED")
    assert device == "NVIDIA" or reason in record["reason"]


def test_the_summary_has_a_group_for_each_argument(project, device):
    project.write("""
        from kerncheck.backends.pytorch import Function

        def add(careless, a, b):
            a, b = (x.as_strided(x.shape, (3, 1)) if name == careless else x for name, x in (("a", a), ("b", b)))
            return a + b

        @test_case("Add", dataset=make("Careless", ["a", "b", "none"]) * make("Rows", [2, 3]))
        def _(careless, rows):
            x = np.arange(rows * 3, dtype=np.float32).reshape(rows, 3)
            validate(Function(add)(careless, x, 2 * x), 3 * x)
    """)
    shown = project.cli("run", "suite.py", f"--device={device}").stdout
    for name in "ab":
        assert f"Add: under `strided` (`{name}`), 2 of 4 failed: all with Careless={name}" in shown
