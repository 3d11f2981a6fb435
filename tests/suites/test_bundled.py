import ast
import re
from collections import Counter
from pathlib import Path

import pytest

import kerncheck.backends
import kerncheck.suites
from kerncheck.framework.backend import load_backends
from kerncheck.framework.declare.collect import collect


@pytest.fixture(scope="module")
def cases():
    catalog = collect([])
    return [catalog.case(case_id) for case_id in range(len(catalog))]


def test_acl_s_case_names_are_kept(cases):
    names = [case.name for case in cases]
    assert len(set(names)) == len(names)
    assert set((Path(__file__).parent / "acl_case_names.txt").read_text().splitlines()) <= set(names)


@pytest.mark.parametrize(
    ("pattern", "counts"),
    [
        ("CL/PoolingLayer/Float", {"ALL": 720, "NIGHTLY": 480}),
        ("GC/PoolingLayer/Float", {"ALL": 720, "NIGHTLY": 480}),
        ("NEON/Scale/(Configuration|.*/Run)", {"ALL": 780, "NIGHTLY": 96}),
        ("CL/Scale/.*/Run", {"ALL": 600, "NIGHTLY": 96}),
        ("CL/PriorBoxLayer/Float", {"PRECOMMIT": 2, "NIGHTLY": 2}),
        ("CL/RoiPooling/.*/Small", {"ALL": 32}),
    ],
)
def test_acl_s_tables_keep_their_rows_and_modes(cases, pattern, counts):
    assert Counter(case.test.mode.name for case in cases if re.match(pattern, case.name)) == counts


@pytest.mark.parametrize(
    ("suite", "module"),
    [
        ("CL/Col2Im", "col2im"),
        ("CL/PoolingLayer", "pooling_layer"),
        ("CL/PriorBoxLayer", "prior_box_layer"),
        ("CL/RoiPooling", "roi_pooling_layer"),
        ("CL/Scale", "scale"),
    ],
)
def test_every_rule_has_a_row(cases, suite, module):
    folder = Path(kerncheck.backends.__path__[0]) / "operators"
    source = (folder / f"{module}.py").read_text() + (folder / "operator.py").read_text()
    calls = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call) and node.args]
    rules = {call.args[0].value for call in calls if ast.unparse(call.func) == "Status"}
    if module == "prior_box_layer":
        rules.remove("output_layout")  # it takes either
    assert {case.values[-1] for case in cases if case.test.name == f"{suite}/Validate"} == {None, *rules}


def test_no_case_tolerates_a_share_of_mismatches():
    for path in Path(kerncheck.suites.__path__[0]).rglob("*.py"):
        assert "tolerance_number" not in path.read_text()


def test_the_main_job_passes_from_another_folder(project):
    for backend in load_backends():
        backend.require_device()
    run = project.cli("run", "--strict", *(f"--require-backend={name}" for name in ("opencl", "gles", "cpu")))
    assert run.returncode == 0, run.stdout
    statuses = project.statuses().values()
    assert len(statuses) >= 3000
    assert set(statuses) == {"SUCCESS"}


@pytest.mark.parametrize(
    ("file", "old", "new", "pattern"),
    [
        ("prior_box_layer.cl", "if (clip)", "if (0)", "CL/PriorBoxLayer/Edges/Known"),
        ("pooling_layer.comp", "in_size + pad_after", "end", "GC/PoolingLayer/Edges/Known.*F32"),
        ("scale.c", "roundf(source)", "source", "NEON/Scale/Edges/Ties"),
    ],
)
def test_a_planted_fault_is_caught_on_each_backend(run_with_fault, file, old, new, pattern):
    assert {result.status for result in run_with_fault(file, old, new, pattern)} == {"SUCCESS", "FAILED"}
