"""What a user does in a folder of their own."""

import importlib.util
import shutil
import sys
import types
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from kerncheck.framework import UlpTolerance, validate

EXAMPLES = Path(__file__).parent.parent / "examples"


def edit(path, old, new):
    assert old in Path(path).read_text()
    Path(path).write_text(Path(path).read_text().replace(old, new, 1))


@pytest.mark.parametrize("example", ["softmax", "matmul", "scratch_file", "opencv", "strided", "guarded"])
def test_the_examples_pass(project, example):
    run = project.cli("run", EXAMPLES / example)
    assert (run.returncode, set(project.statuses().values())) == (0, {"SUCCESS"}), run.stdout


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["opencl", "gles", "cpu"])
def test_new_writes_a_short_suite_that_passes_and_overwrites_nothing(project, needs, backend):
    next_command = project.cli("new", "my kernels é/dot-2", f"--backend={backend}").stdout.splitlines()[-1]
    suite = Path("my kernels é/dot-2/dot-2_suite.py")
    assert len(suite.read_text().splitlines()) <= 15
    run = project.shell(next_command)
    needs(run.returncode != 5, f"a {backend} device")
    assert run.returncode == 0, run.stdout
    suite.write_text("mine")
    assert (project.cli("new", suite.parent, f"--backend={backend}").returncode, suite.read_text()) == (2, "mine")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "options", "message"),
    [
        ("i < size", "i < size - 1", [], "never written"),
        ("+ 1;", "+ 1, y[size] = 0;", [], "wrote past the end of `y`"),
        ("+ 1;", "+ 1, ((global float *)x)[i] = 0;", [], "changed its input `x`"),
        ("+ 1;", "+ 1 + (x[i + 1] == 5);", ["--sanitize"], "k/k.cl:5: The sanitizer found an out-of-bounds read"),
        ("if (i < size)", "float t[2]; t[i & 1] = 1; factor *= t[~i & 1];", ["--sanitize"], "an uninitialised read"),
        ("if (i", "if (i) barrier(CLK_LOCAL_MEM_FENCE); if (i", ["--sanitize"], "k.cl:4: The sanitizer found barrier"),
    ],
)
def test_a_planted_fault_is_named(project, needs, old, new, options, message):
    needs(not options or shutil.which("oclgrind"), "Oclgrind")
    project.cli("new", "k")
    edit("k/k.cl", old, new)
    edit("k/k_suite.py", "global_size=size", "global_size=size, local_size=size")
    run = project.cli("run", "k", "--filter=Size=33", *options)
    assert (run.returncode, message in run.stdout) == (1, True), run.stdout
    rerun = next(line for line in run.stdout.splitlines() if line.startswith("Rerun: "))
    assert message in project.shell(rerun.removeprefix("Rerun: ")).stdout


@pytest.mark.slow
def test_a_missing_barrier_fails_every_case_that_it_touches_under_the_sanitizer(project, needs):
    needs(shutil.which("oclgrind"), "Oclgrind")
    shutil.copytree(EXAMPLES / "matmul", "m")
    assert project.cli("run", "m", "--sanitize", "--filter=Rows=8").returncode == 0
    edit("m/matmul.cl", "x];\n        barrier(CLK_LOCAL_MEM_FENCE);", "x];")
    run = project.cli("run", "m", "--sanitize", "--filter=Tile=8:Rows=8", "--jobs=1")
    assert list(project.statuses().values()) == ["SUCCESS"] * 6 + ["FAILED"] * 3
    for part in "a data race", "m/matmul.cl:9, work item", "m/matmul.cl:13, work item":
        assert part in run.stdout


def test_without_oclgrind_sanitize_says_how_to_get_it(project):
    run = project.cli("run", EXAMPLES / "softmax", "--sanitize", env={"PATH": str(Path(sys.executable).parent)})
    assert (run.returncode, "apt install oclgrind" in run.stdout) == (2, True)


def test_a_backend_from_another_package(project):
    shutil.copytree(EXAMPLES / "backend", "site")
    project.write("Name: shell-backend", "site/shell_backend-1.dist-info/METADATA")
    project.write(
        "[kerncheck.backends]\nshell = shell_backend:backend", "site/shell_backend-1.dist-info/entry_points.txt"
    )
    project.write('from shell_backend import backend\ntest_case("T")(lambda: expect(backend.compute("6 * 7") == 42))')
    run = project.cli("run", "suite.py", "--device=bash", "--require-backend=shell", env={"PYTHONPATH": "site"})
    assert (run.returncode, "Device shell = bash" in run.stdout) == (0, True)


@pytest.mark.slow
def test_pytorch_tensors(needs):
    needs(importlib.util.find_spec("torch"), "PyTorch")
    torch = importlib.import_module("torch")
    values = torch.tensor([1.0, -2.0, 3.0], requires_grad=True)
    assert validate(values, np.float32([1, -2, 3]), mask=values > 0)
    assert validate(values.bfloat16(), np.array([1, -2, 3], ml_dtypes.bfloat16))
    with pytest.raises(AssertionError, match=r"2 of 3 elements differ .* bfloat16"):
        validate(values.bfloat16(), torch.tensor([1.0078125, -2.5, 4]).bfloat16(), UlpTolerance(1))


def test_a_cupy_array_is_fetched_from_its_device(monkeypatch):
    class OnDevice:
        def get(self):
            return np.arange(3)

    monkeypatch.setitem(sys.modules, "cupy", types.SimpleNamespace(ndarray=OnDevice))
    with pytest.raises(AssertionError, match="1 of 3 elements differ"):
        validate(OnDevice(), np.array([0, 1, 5]))


SUITE = """
from helper import LIMIT

@test_case("T", DatasetMode.ALL, make("N", [1, [2, 3], "a::b"]))
def _(n, rng):
    skip("not yet") if n == "a::b" else expect_equal(rng.random() * (n != 1), LIMIT)

test_case("Night", DatasetMode.NIGHTLY, expected_failure="known")(lambda: expect(False))
"""


@pytest.mark.slow
def test_a_project_s_defaults_apply_from_any_folder_and_yield_to_flags(project):
    project.write(SUITE, "suites/s.py")
    project.write("LIMIT = 0", "suites/helper.py")
    table = (
        '\ufeff[tool.kerncheck]\r\npaths = "suites"\nmode = "Nightly"\nexclude = ["2"]\nresults = "r.jsonl"\nseed = 7'
    )
    project.write(table, "pyproject.toml")
    assert project.shell("cd suites && kerncheck run && kerncheck report").returncode == 0
    assert (project.stored("r.jsonl")[0]["seed"], len(project.statuses("r.jsonl"))) == (7, 3)
    assert project.cli("list", "--mode=precommit").stdout.count("\n") == 2
    assert project.cli("run", "--case=T@N=[2, 3]").returncode == 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("junit_file = 'x'", "Did you mean 'junit-file'"),
        ("jobs = 1.5", "jobs: '1.5' is not a valid integer"),
        ("mode = ['all']", "takes one value"),
        ("jobs = ", "valid TOML"),
    ],
)
def test_a_slip_in_a_project_s_table_is_an_error(project, line, message):
    project.write(f"[tool.kerncheck]\n{line}", "pyproject.toml")
    run = project.cli("list")
    assert (run.returncode, message in run.stdout, "pyproject.toml" in run.stdout) == (2, True, True)


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 2])
def test_pytest_runs_the_same_cases_on_the_same_data(project, workers):
    for folder, limit in ("a", 0), ("b", 5):
        project.write(SUITE, f"{folder}/s.py")
        project.write(f"LIMIT = {limit}", f"{folder}/helper.py")
    run = project.shell(f"pytest --kerncheck a/s.py b --kerncheck-mode=all -n{workers}")
    assert "3 failed, 1 passed, 2 skipped, 2 xfailed" in run.stdout
    lines = run.stdout.splitlines()
    rerun = next(index for index, line in enumerate(lines) if line.startswith("Rerun: "))
    assert lines[rerun - 1] in project.shell(lines[rerun].removeprefix("Rerun: ")).stdout
    assert "1 skipped" in project.shell(["pytest", "--kerncheck", "a/s.py::T[N=a::b]"]).stdout


def test_without_its_flag_the_plugin_does_nothing(project):
    project.write(SUITE)
    Path("test_light.py").write_text("import sys\ndef test(): assert not {'numpy', 'click'} & set(sys.modules)")
    assert "1 passed" in project.shell("pytest").stdout


@pytest.mark.slow
def test_the_softmax_of_the_readme_fails_under_stress_without_its_maximum(project):
    shutil.copytree(EXAMPLES / "softmax", "s")
    edit("s/softmax.cl", "largest = fmax(largest, x[i])", "largest = 0")
    assert project.cli("run", "s", "--no-stress").returncode == 0
    sentence = "passes plainly, and fails under `offset` (data near 1000): NaN where the reference is finite"
    assert sentence in project.cli("run", "s").stdout
