import dis
import inspect
import re
import sys
from collections import Counter
from pathlib import Path

import pytest

from kerncheck.backends import cpu, opencl
from kerncheck.core import PriorBoxLayerInfo
from kerncheck.framework.case.backend import backend_named
from kerncheck.framework.commands.mutate.mutants import apply_excuses, excuses_in, mutants_of
from kerncheck.framework.declare.collect import collect
from kerncheck.framework.execute.case import execute
from kerncheck.framework.model.mutation import Trace, UsedText
from kerncheck.framework.model.settings import Settings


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


def lines_run_by(work):
    """As (code, line)."""
    lines, outer = set(), sys.gettrace()

    def trace(frame, event, argument):
        lines.add((frame.f_code, frame.f_lineno))
        return trace

    sys.settrace(trace)
    try:
        work()
    finally:
        sys.settrace(outer)
    return lines


@pytest.mark.parametrize(
    ("suite", "operator"),
    [
        ("CL/Col2Im", opencl.CLCol2Im),
        ("CL/PoolingLayer", opencl.CLPoolingLayer),
        ("CL/PriorBoxLayer", opencl.CLPriorBoxLayer),
        ("CL/RoiPooling", opencl.CLROIPoolingLayer),
        ("CL/Scale", opencl.CLScale),
        ("NEON/Scale", cpu.NEScale),
    ],
)
def test_a_validate_table_reaches_every_rule_of_its_operator(cases, suite, operator):
    rows = [case for case in cases if case.test.name.startswith(f"{suite}/Validate")]
    reached = lines_run_by(lambda: [execute(case, Settings()) for case in rows])
    code = inspect.unwrap(operator.validate).__code__
    yields = {step.positions.lineno for step in dis.get_instructions(code) if step.opname == "YIELD_VALUE"}
    assert len(yields) > 3
    assert {line for line in yields if (code, line) not in reached} == set()


def test_a_fault_in_the_aspect_ratios_is_caught(cases, monkeypatch):
    ratios = PriorBoxLayerInfo.expanded_aspect_ratios.fget
    faulty = property(lambda info: [7 * ratio if ratio < 1 else ratio for ratio in ratios(info)])
    monkeypatch.setattr(PriorBoxLayerInfo, "expanded_aspect_ratios", faulty)
    rows = [case for case in cases if re.match("CL/PriorBoxLayer/Float/.*/RunSmall", case.name)]
    assert {execute(case, Settings()).status for case in rows} == {"FAILED"}


@pytest.mark.slow
def test_the_main_job_passes_from_another_folder(project):
    names = "opencl", "gles", "cpu"
    for name in names:
        backend_named(name, "the test").require_device()
    run = project.cli("run", "--strict", "--no-stress", *(f"--require-backend={name}" for name in names))
    assert run.returncode == 0, run.stdout
    statuses = project.statuses().values()
    assert len(statuses) >= 3000
    assert set(statuses) == {"SUCCESS"}
    tolerances = {use["tolerance"] for record in project.stored()[1] for use in record.get("tolerances", [])}
    assert [name for name in tolerances if "but for" in name] == []  # no case lets a share of its elements differ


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


def test_each_excuse_of_the_bundled_suites_matches_one_mutant(cases):
    excuses = excuses_in(case.test.declared_in for case in cases)
    texts = [UsedText(str(file), 1, file.read_text(), [0]) for file in {excuse.file for excuse in excuses}]
    mutants = mutants_of({"build": Trace("any", "none", (), texts)})
    assert apply_excuses(excuses, mutants, [text.file for text in texts]) == []
    assert sum(bool(mutant.reason) for mutant in mutants) == len(excuses) > 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("suite", "place", "flag"),
    [("CL/Col2Im/Edges", "col2im.cl:17", "--under=fenced"), ("NEON/Scale/Edges/Types", "scale.c:81", "--sanitize")],
)
def test_a_mutant_that_only_reads_astray_is_not_excused_but_caught(project, suite, place, flag):
    arguments = "mutate", f"--filter=^{suite}", f"--only={place}", "--kind=comparison", "--min-score=100", "--seed=1"
    assert [project.cli(*arguments, "--no-stress", *flags).returncode for flags in ([], [flag])] == [1, 0]
