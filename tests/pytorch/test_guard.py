"""`pytest --kerncheck-guard` on tests that know nothing of kerncheck."""

import re
import shutil
from pathlib import Path

import pytest
from junitparser import JUnitXml

pytestmark = pytest.mark.slow

FAULTS = {
    "writes_past_the_end": r"test_own.py:\d+: The kernel double_kernel wrote past the end of `y`: 1 element",
    "writes_past_the_end_backward": "double_kernel wrote past the end of `y`",
    "leaves_an_element": "(?s)poison in `empty`.*Mismatched elements: 1 / 100.*A NaN there is poison",
    "reads_unset_memory": "under `dirty`",
    "second_configuration": r"under `configs` \(copy_kernel runs untuned, with block=32",
    "reads_past_the_end": "(?s)under `fenced`.*double_kernel read past the end of `x`",
}

EXTENSION = r'''
import pytest, torch
from torch.utils.cpp_extension import load_inline

SOURCE = """#include <torch/csrc/utils/pybind.h>
#include <ATen/ops/empty_like.h>
at::Tensor copied(const at::Tensor &x, int64_t read, int64_t written) {
    at::Tensor y = at::empty_like(x);
    volatile float last = x.data_ptr<float>()[read - 1];
    for (int64_t at = 0; at < written; at++) y.data_ptr<float>()[at] = at < x.numel() ? x.data_ptr<float>()[at] : 0;
    return y;
}
at::Tensor rest(const at::Tensor &x) { return x.slice(0, 1); }
PYBIND11_MODULE(mine, module) { module.def("copied", copied); module.def("rest", rest); }
"""
mine = load_inline("mine", SOURCE, no_implicit_headers=True, build_directory=".")
copied, x = mine.copied, torch.rand(48)

def test_right(): assert torch.equal(copied(x, 48, 48), x)
def test_view(): assert mine.rest(x).data_ptr() == x[1:].data_ptr()
def test_reads(): assert torch.equal(copied(x, 49, 48), x)
def test_writes(): assert torch.equal(copied(x[:47].clone(), 47, 48), x[:47])
def test_leaves(): assert not (copied(x, 48, 47).isnan().any() and torch._C._len_torch_dispatch_stack())
'''


def run_pytest(project, *options, device="interpreter"):
    """Its output, and the text of each test's failure."""
    env = {"TRITON_INTERPRET": "1"} if device == "interpreter" else {}
    done = project.shell(["pytest", "--junitxml=report.xml", "-p", "no:cacheprovider", *options], env)
    cases = [case for suite in JUnitXml.fromfile(str(project.folder / "report.xml")) for case in suite if case.name]
    failures = {case.name: "" for case in cases}
    for case in cases:
        failures[case.name] += "".join(result.text or "" for result in case.result)
    return done, failures


@pytest.fixture
def own_tests(project):
    shutil.copy(Path(__file__).with_name("guarded_project.py"), project.folder / "test_own.py")
    return project


def test_they_pass_without_the_guard(own_tests, device):
    done, _ = run_pytest(own_tests, "--strict-markers", device=device)
    assert done.returncode == 0, done.stdout
    assert "kerncheck guard" not in done.stdout


@pytest.mark.parametrize("workers", [[], ["-n", "2"]], ids=["alone", "xdist"])
def test_each_fault_is_found_and_no_other_test_fails(own_tests, device, workers):
    done, failures = run_pytest(own_tests, "--kerncheck-guard", *workers, device=device)
    assert done.returncode == 1
    assert {name for name, text in failures.items() if text} == {f"test_wrong_{name}" for name in FAULTS}, done.stdout
    for name, words in FAULTS.items():
        assert re.search(words, failures[f"test_wrong_{name}"]), done.stdout
    assert re.search(r"1[45] of 17 test\(s\) guarded", done.stdout)
    assert "test_right_but_only_once is not guarded" in done.stdout


def test_a_condition_can_be_left_out(own_tests):
    done, _ = run_pytest(own_tests, "--kerncheck-guard", "--kerncheck-not-under=fenced", "-k", "reads_past")
    assert done.returncode == 0, done.stdout


def test_an_extension_is_guarded(project):
    (project.folder / "test_own.py").write_text(EXTENSION)
    done, failures = run_pytest(project, "--kerncheck-guard")
    assert not failures["test_right"] and not failures["test_view"], done.stdout
    assert "mine.copied read past the end of `argument 1`" in failures["test_reads"]
    assert "mine.copied wrote past the end of `empty_like" in failures["test_writes"]
    assert "poison in `empty`" in failures["test_leaves"]


SHARING = """
import pytest, torch
from test_own import DEVICE, doubled

@pytest.fixture(scope="module")
def log(): return []

@pytest.fixture(scope="module")
def ready(): return doubled(torch.ones(9, device=DEVICE))

def test_in_parts(subtests, seen=[]):
    seen.append(1)
    for size in 3, 4:
        with subtests.test(size=size):
            assert doubled(torch.ones(size, device=DEVICE)).sum() == 2 * size * len(seen)

def test_launches_in_a_fixture(ready): assert ready.sum() == 18
def test_logs(log): log.append(doubled(torch.ones(9, device=DEVICE)))
def test_counts_on_the_log(log): assert len(log) == 1
"""


def test_it_tells_what_running_again_cannot_do_and_keeps_its_subtests_to_itself(own_tests):
    (own_tests.folder / "test_sharing.py").write_text(SHARING)
    done, _ = run_pytest(own_tests, "--kerncheck-guard", "-v", "--strict-markers", "test_sharing.py")
    assert "1 failed, 3 passed, 2 subtests passed" in done.stdout, done.stdout
    assert "test_launches_in_a_fixture is not guarded" in done.stdout
    assert "run test_sharing.py::test_logs several times, which shares the fixture log" in done.stdout


def test_it_says_if_it_has_guarded_nothing_and_imports_no_pytorch(project):
    (project.folder / "test_own.py").write_text("import sys\ndef test_plain(): assert 'torch' not in sys.modules\n")
    done, _ = run_pytest(project, "--kerncheck-guard")
    assert done.returncode == 0
    assert "0 of 1 test(s) guarded; 0 failed by the guard. It follows" in done.stdout
