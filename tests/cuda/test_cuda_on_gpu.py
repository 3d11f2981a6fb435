import json
import re
import shutil
from pathlib import Path

import pytest

from kerncheck.backends.nvidia.driver import Gpu

pytestmark = pytest.mark.gpu

CASES = Path(__file__).with_name("cuda_cases.py")
EXAMPLES = Path(__file__).parents[2] / "examples/cuda"


def check_verdicts(records, faults):
    for name, (kind, words) in faults.items():
        failure = records[f"Wrong/{name}"]["failures"][0]
        assert failure["kind"] == kind, failure
        assert re.search(words, failure["text"], re.DOTALL), failure
    assert {record["status"] for name, record in records.items() if name.startswith("Right/")} == {"SUCCESS"}


def test_faults_are_named_and_a_lost_device_costs_one_case(records_of):
    faults = {
        "WritesPastTheEnd": ("out_of_bounds", "wrote past the end of `y`: 1 element"),
        "LeavesTail": ("never_written", "1 of them were never written"),
        "ReadsPastTheEnd": ("stray_access", "under `fenced`.* read past the end of `x`"),
        "ChangesInput": ("input_changed", r"changed its input `x`.* at \[3\]"),
        "ReadsUnsetSharedMemory": ("mismatch", "target .*e\\+33"),
        "UsesIllegalAddress": ("stray_access", "far_away used an illegal address"),
    }
    check_verdicts(records_of(CASES, "--stress", "--jobs=1"), faults)


def test_wgmma_and_tensor_maps_run(records_of):
    if Gpu(0).architecture != "sm_90":
        pytest.skip("only Hopper has wgmma")
    records = records_of(CASES, "--stress", "--filter=Hopper/")
    assert records.pop("Hopper/LeavesRow")["failures"][0]["kind"] == "never_written"
    assert [record["status"] for record in records.values()] == ["SUCCESS"] * 3, records


def test_each_build_has_its_own_options(project):
    """Only with a driver does NVRTC have a cache of its own."""
    source = """
        from kerncheck.backends.cuda import Kernel, inout

        @test_case("Halves", DatasetMode.ALL, table(["Flushes", "Half"], [("false", 2.0**-127), ("true", 0.0)]))
        def _(flushes, half):
            y = inout(np.array([2.0**-126], np.float32))
            text = "__global__ void k(float *y, float factor) { *y *= factor; }"
            Kernel.from_source(text, "k", options=[f"--ftz {flushes}"])(y, 0.5, global_size=1)
            expect_equal(float(y[0]), half)
    """
    done = project.cli("run", project.write(source), "--jobs=1", "--max-skipped=0")
    assert done.returncode == 0, done.stdout


def test_without_workers_later_cases_name_the_one_that_stopped_the_gpu(project):
    assert project.cli("run", CASES, "--jobs=0", "--filter=UsesIllegalAddress|Right/Twice").returncode == 2
    (failure,) = project.stored()[1][-1]["failures"]
    assert failure["kind"] == "machine"
    assert "The case Wrong/UsesIllegalAddress has stopped the GPU" in failure["text"]


def test_the_sanitizer_gives_kind_and_line(records_of):
    faults = {
        "WritesPastTheEnd": ("sanitizer", r"out-of-bounds write.*faulty.cu:9: y\[i\] = 2"),
        "ReadsPastTheEnd": ("sanitizer", r"out-of-bounds read.*faulty.cu:7: float value"),
        "LacksBarrier": ("sanitizer", r"data race \(is a barrier missing\?\).*faulty.cu:17: staged"),
        "SyncsOutsideMask": ("sanitizer", r"a barrier that is used wrongly.*faulty.cu:\d+: __syncwarp"),
        "ReadsUnsetHeap": ("sanitizer", r"memory that nothing has written.*faulty.cu:\d+: \*y = fminf"),
    }
    records = records_of(CASES, "--sanitize", "--no-stress")
    check_verdicts(records, faults)
    assert not records["Right/Twice"].get("weak")


def test_a_sanitizer_that_cannot_watch_is_no_pass(project):
    done = project.cli("run", CASES, "--sanitize", "--no-stress", "--jobs=0", "--filter=Right/Twice")
    assert "compute-sanitizer has not started this process" in done.stdout
    assert done.returncode == 2


def test_the_examples_pass_their_contracts(project):
    done = project.cli("run", EXAMPLES, "--stress", "--strict", "--max-skipped=0")
    assert done.returncode == 0, done.stdout


def test_the_starter_passes_is_timed_and_catches_its_mutants(project):
    project.cli("new", "first", "--backend=cuda")
    done = project.cli("run", "first", "--stress", "--strict", "--max-skipped=0", "--instruments=device_timer_us")
    assert done.returncode == 0, done.stdout
    assert project.stored()[1][0]["measurements"]["DeviceTimer/first_kernel"]["raw"][0] > 0
    done = project.cli("mutate", "first", "--min-score=90")
    assert done.returncode == 0, done.stdout


def test_mutate_catches_each_missing_barrier_under_the_sanitizer(project):
    shutil.copytree(EXAMPLES, project.folder / "cuda")
    chosen = (
        "--filter=Gemm.*float32:M=35:.*ALL_NEGATIVE",
        "--kind=barrier",
        "--sanitize",
        "--no-stress",
        "--json-file=s.json",
    )
    done = project.cli("mutate", "cuda", *chosen)
    mutants = json.loads((project.folder / "s.json").read_text())["mutants"]
    assert [mutant["fate"] for mutant in mutants] == ["caught", "caught"], done.stdout
