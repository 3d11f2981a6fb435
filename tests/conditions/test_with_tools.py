"""Conditions, through the commands and reports."""

import json
import re

import pytest

from kerncheck.framework.model.records import Result
from kerncheck.framework.reports.tally import ConditionCounts

SUITE = """
from kerncheck.fixtures import uniform

@test_case("Sum", DatasetMode.ALL, make("Size", [3, 40, 900]), {options})
def _(size, rng):
    x = uniform(rng, size, np.float32)
    wrong = (size > 10 and x[0] > 500) or (size == 3 and 0 < np.abs(x).max() < 1e-30)
    validate(x + np.float32(wrong), x)
"""


@pytest.fixture
def suite(project):
    project.write(SUITE.format(options=""))
    return project


def test_with_no_stress_nothing_runs_again(suite):
    output = suite.cli("run", "suite.py", "--no-stress")
    assert (output.returncode, "condition" in output.stdout) == (0, False)


def test_groups_and_the_summary_name_the_conditions(suite):
    output = suite.cli("run", "suite.py").stdout
    assert re.findall(r"^Sum: (.*)", output, re.M) == ["under `offset`, all 2 failed", "under `tiny`, 1 of 1 failed"]
    assert output.endswith("\nCases under each condition: ties 3, offset 3, tiny 3.\n")


def test_a_condition_that_applies_to_no_case_says_why(suite):
    assert suite.cli("run", "suite.py", "--under=in_place").stdout.splitlines()[-1] == (
        "No case ran under `in_place` "
        "(it needs a passing case that gives a kernel an output and an input of one shape and type)."
    )


def test_each_obstacle_is_told_once():
    counts = ConditionCounts(["unaligned", "fenced", "dirty", "tiny"])
    everywhere = {"unaligned": "no way.", "fenced": "no way."}
    counts.add(Result(0, "A", "SUCCESS", conditions=["dirty"], obstacles={**everywhere, "tiny": "one"}))
    counts.add(Result(1, "B", "SUCCESS", obstacles={**everywhere, "dirty": "not here", "tiny": "another"}))
    assert counts.lines() == [
        "Cases under each condition: dirty 1.",
        "No case ran under `unaligned`, `fenced` (no way).",
        "`tiny` could not apply to 1 case(s): one.",
        "`dirty` could not apply to 1 case(s): not here.",
        "`tiny` could not apply to 1 case(s): another.",
    ]


def test_a_rerun_line_fails_under_the_same_condition(suite):
    command = re.search(r"Rerun: (.*)", suite.cli("run", "suite.py", "--html-file=a.html").stdout)[1]
    assert "fails under `offset`" in suite.shell(command).stdout
    assert json.dumps(command) in (suite.folder / "a.html").read_text()


def test_last_failed_keeps_the_conditions(suite):
    suite.cli("run", "suite.py", "--no-stress", "--under=tiny")
    assert "fails under `tiny`" in suite.cli("run", "--last-failed").stdout


def test_a_failure_whose_condition_was_left_out_is_not_fixed(suite):
    suite.cli("run", "suite.py", "--results=old")
    suite.cli("run", "suite.py", "--no-stress")
    output = suite.cli("report", "--compare=old").stdout
    assert ("No longer run: 3" in output, "Fixed" in output) == (True, False)


def test_resume_refuses_other_conditions(suite):
    suite.cli("run", "suite.py", "--no-stress")
    assert "it has stress False, not True" in suite.cli("run", "suite.py", "--resume").stdout


@pytest.mark.slow
def test_stress_is_a_project_key(suite):
    suite.write('[tool.kerncheck]\npaths = ["suite.py"]\nstress = false', "pyproject.toml")
    commands = "kerncheck run", "kerncheck run --stress", "pytest --kerncheck"
    assert [suite.shell(command).returncode for command in commands] == [0, 1, 0]


@pytest.mark.parametrize(("flags", "failed"), [("", 3), ("--kerncheck-no-stress --kerncheck-under=offset", 2)])
def test_pytest_takes_the_flags(suite, flags, failed):
    output = suite.shell(f"pytest --kerncheck {flags} suite.py").stdout
    assert f"{failed} failed" in output
    assert "fails under `offset`" in suite.shell(re.findall(r"Rerun: (.*)", output)[-1]).stdout
    assert "Cases under each condition" in output


@pytest.mark.parametrize(
    ("options", "flags", "failing"),
    [
        ('under=["tiny"]', {"stress": False}, [["tiny"], [], []]),
        ('not_under={"offset": "why"}', {"under": ("offset",)}, [["tiny"], [], []]),
    ],
)
def test_a_test_settles_its_own_conditions(project, options, flags, failing):
    assert [result.failing_conditions for result in project.execute(SUITE.format(options=options), **flags)] == failing


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ('under="tiny"', "under takes a list of conditions"),
        ('under=["tinny"]', "there is no condition 'tinny'. Choose from"),
        ('not_under=["tiny"]', "not_under takes a reason for each condition"),
        ('not_under={"tiny": ""}', "not_under takes a reason for each condition"),
        ('under=["tiny"], not_under={"tiny": "why"}', "tiny is both in under and in not_under"),
    ],
)
def test_a_slip_in_a_tests_conditions_is_refused(project, options, words):
    project.write(SUITE.format(options=options))
    output = project.cli("run", "suite.py")
    assert (output.returncode, words in output.stdout) == (2, True)


def test_a_test_that_no_condition_changes_is_not_weak(project):
    project.write("""
        from kerncheck.fixtures import uniform
        @test_case("Idle")
        def _(rng): expect(rng.random() < 2)
        @test_case("Partly", DatasetMode.ALL, make("Size", [0, 1]))
        def _(size, rng): expect(uniform(rng, size, np.float32).size == size)
    """)
    output = project.cli("run", "suite.py", "--strict")
    assert (output.returncode, "WEAK" in output.stdout) == (0, False)


def test_shrink_keeps_to_the_condition(suite):
    output = suite.cli("shrink", "suite.py", "--case=Sum@Size=900").stdout
    assert "Smallest failure of Sum: Size=11" in output
    assert "fails under `offset`" in suite.shell(re.findall(r"Rerun: (.*)", output)[-1]).stdout


@pytest.mark.slow
def test_a_baseline_entry_speaks_only_of_its_condition(suite):
    suite.cli("run", "suite.py", "--no-stress", "--under=offset")
    suite.cli("report", "--write-baseline=known.txt")
    assert "fail:mismatch [under=offset] Sum@Size=40\n" in (suite.folder / "known.txt").read_text()
    choices = ["--no-stress"], ["--no-stress", "--under=offset"], []
    runs = [suite.cli("run", "suite.py", "--baseline=known.txt", *flags) for flags in choices]
    assert [run.returncode for run in runs] == [0, 0, 1]


@pytest.mark.parametrize(
    ("entry", "statuses"),
    [
        ("fail [under=ties] Sum@Size=3", ["FAILED", "FAILED", "FAILED"]),
        ("fail:mismatch [under=tiny, offset] Sum", ["EXPECTED_FAILURE"] * 3),
    ],
)
def test_a_baseline_entry_covers_the_conditions_that_it_names(suite, entry, statuses):
    suite.write(entry, "known.txt")
    suite.cli("run", "suite.py", "--baseline=known.txt")
    assert list(suite.statuses().values()) == statuses


def test_a_mended_failure_under_a_condition_is_news(suite):
    suite.write("fail [under=ties] Sum@Size=3", "known.txt")
    suite.cli("run", "suite.py", "--no-stress", "--under=ties", "--baseline=known.txt")
    assert suite.statuses()["Sum@Size=3"] == "UNEXPECTED_PASS"


@pytest.mark.slow
def test_conditions_catch_mutants(project):
    project.write(
        "void top(const float *x, int *y, int n)\n{\n    int best = 0;\n    for (int i = 1; i < n; i++)\n"
        "        if (x[i] > x[best])\n            best = i;\n    *y = best;\n}\n",
        "top.c",
    )
    project.write("""
        from kerncheck.backends.cpu import Kernel, output
        from kerncheck.fixtures import uniform
        @test_case("Top", DatasetMode.ALL, make("Size", [2, 3, 60, 61]))
        def _(size, rng):
            x, y = uniform(rng, size, np.float32), output(1, np.int32)
            Kernel("top.c", "top")(x, y, size)
            validate(y, tracked(x).argmax(keepdims=True))
    """)
    plain, stressed = (project.cli("mutate", "suite.py", "--seed=1", *flags).stdout for flags in (["--no-stress"], []))
    assert ("top.c:5" in plain, "top.c:5" in stressed) == (True, False)
