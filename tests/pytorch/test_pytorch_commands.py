import json
import shutil
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"
CASES = Path(__file__).with_name("function_cases.py")

EXTENSION = '''
import torch
from torch.utils.cpp_extension import load_inline
from kerncheck.backends.pytorch import Function

SOURCE = """#include <torch/library.h>
#include <ATen/ops/empty_like.h>
at::Tensor copied(const at::Tensor &x, int64_t count) {
    at::Tensor y = at::empty_like(x);
    std::copy_n(x.data_ptr<float>(), std::min(count, x.numel()), y.data_ptr<float>());
    if (count > x.numel()) y.data_ptr<float>()[x.numel()] = 1;
    return y;
}
TORCH_LIBRARY(mine, library) { library.def("copied(Tensor x, int count) -> Tensor"); }
TORCH_LIBRARY_IMPL(mine, CPU, library) { library.impl("copied", copied); }
"""

@test_case("Copy", DatasetMode.ALL, make("Count", [7, 8, 9]))
def _(count):
    if not hasattr(torch.ops.mine, "copied"):
        load_inline("mine", SOURCE, is_python_module=False, no_implicit_headers=True, build_directory=".")
    x = np.arange(8, dtype=np.float32)
    validate(Function(torch.ops.mine.copied)(x, count), x)
'''

WITH_A_GPU = """
from kerncheck.backends.pytorch import Function, backend
from kerncheck.framework.case.backend import Device

backend.list_devices = lambda: [Device("NVIDIA", is_gpu=True, handle=0), Device("CPU")]
test_case("Case")(lambda: expect(Function(lambda: True)()))
"""


@pytest.mark.parametrize("name", ["triton_softmax", "triton_rms_norm", "triton_matmul"])
def test_an_example_passes_its_contract(records_of, device, name):
    records = records_of(EXAMPLES / f"triton/{name}.py", f"--device={device}", "--no-stress")
    expected = {case: "SKIPPED" if "bfloat16" in case and device != "NVIDIA" else "SUCCESS" for case in records}
    assert {case: record["status"] for case, record in records.items()} == expected
    assert not any(record.get("weak") for record in records.values())


def test_the_starter_passes_and_is_timed(project, device):
    project.cli("new", "my-first", "--backend=pytorch")
    options = "--stress", "--strict", "--max-skipped=0", "--instruments=device_timer_us", f"--device={device}"
    done = project.cli("run", "my-first", *options)
    assert done.returncode == 0, done.stdout
    ((key, timing),) = project.stored()[1][0]["measurements"].items()
    assert key == ("DeviceTimer/my_first_kernel" if device == "NVIDIA" else "DeviceTimer/scale")
    assert timing["raw"][0] > 0


def test_mutate_removes_masks_also_in_helpers_and_leaves_the_file_alone(project, device):
    shutil.copy(EXAMPLES / "triton/triton_matmul.py", project.folder)
    chosen = (
        f"--device={device}",
        "--kind=mask",
        "--filter=float32:M=35:.*ALL_NEGATIVE",
        "--jobs=1",
        "--json-file=s.json",
    )
    done = project.cli("mutate", "triton_matmul.py", *chosen)
    assert done.returncode == 0, done.stdout
    mutants = json.loads((project.folder / "s.json").read_text())["mutants"]
    fates = {mutant["after"]: mutant["fate"] for mutant in mutants}
    assert fates["return tl.load(matrix + at)"] == "caught"
    assert fates["tl.store(c + row[:, None] * n + col[None, :], total)"] == "caught"
    assert (project.folder / "triton_matmul.py").read_text() == (EXAMPLES / "triton/triton_matmul.py").read_text()


def test_a_mutant_that_no_case_sees_survives_and_can_be_excused(project):
    project.cli("new", "first", "--backend=pytorch")
    chosen = "first", "--device=interpreter", "--kind=mask", "--filter=Size=63:", "--jobs=1", "--min-score=100"
    chosen += ("--no-stress",)  # or `fenced` would see it
    done = project.cli("mutate", *chosen)
    assert "first/first_triton.py:9: survived (mask)" in done.stdout
    assert done.returncode == 1
    excuse = """
        [[mutant]]
        file = "first_triton.py"
        before = "values = tl.load(x + at, mask=at < size)  # a comment"
        after = "values = tl.load(x + at)"
        reason = "For the test."
    """
    project.write(excuse, "first/equivalent-mutants.toml")
    assert project.cli("mutate", *chosen).returncode == 0


def test_what_a_cpp_extension_allocates_is_poisoned_and_guarded(project, needs):
    needs(shutil.which("g++"), "g++")
    project.write(EXTENSION)
    project.cli("run", "suite.py", "--device=interpreter", "--no-stress")
    kinds = [[failure["kind"] for failure in record.get("failures", [])] for record in project.stored()[1]]
    assert kinds == [["never_written"], [], ["out_of_bounds"]]


def test_the_interpreter_may_also_be_asked_for(project):
    done = project.cli("run", CASES, "--filter=Doubles|LeavesTail$", env={"TRITON_INTERPRET": "1"})
    assert project.statuses() == {"Wrong/LeavesTail": "FAILED", "Right/Doubles": "SUCCESS"}, done.stdout


def test_too_old_a_triton_is_named(project):
    source = """
        import triton
        triton.__version__ = "3.5.1"
        from function_cases import check_doubling, doubled
        test_case("Old")(lambda rng: check_doubling(doubled, rng))
    """
    project.write(source)
    shutil.copy(CASES, project.folder)
    done = project.cli("run", "suite.py", "--filter=Old", "--device=interpreter", "--jobs=0")
    assert "needs Triton 3.6 or later, and this is 3.5.1" in done.stdout


def test_only_a_gpu_needs_nvidias_bindings(project):
    (project.folder / "hiding/cuda").mkdir(parents=True)
    (project.folder / "hiding/cuda/__init__.py").touch()
    done = project.cli("run", CASES, "--filter=Doubles", "--device=interpreter", env={"PYTHONPATH": "hiding"})
    assert project.statuses() == {"Right/Doubles": "SUCCESS"}, done.stdout
    project.write(WITH_A_GPU)
    done = project.cli("run", "suite.py", env={"PYTHONPATH": "hiding"})
    assert "pip install cuda-bindings" in done.stdout
    assert done.returncode == 2


@pytest.mark.gpu
def test_the_sanitizer_gives_the_line_of_a_triton_kernel(records_of):
    records = records_of(CASES, "--sanitize", "--no-stress", "--filter=ReadsPastTheEnd|Doubles|LackOfMemory")
    assert records["Right/Doubles"]["status"] == records["Gpu/RecoversFromLackOfMemory"]["status"] == "SUCCESS"
    text = records["Wrong/ReadsPastTheEnd"]["failures"][0]["text"]
    assert "an out-of-bounds read" in text
    assert "values = tl.load(x + at * step, mask=at < read)" in text
