"""Odd terminals, damaged files, and projects that have grown."""

import fnmatch
import json
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kerncheck.framework import make
from kerncheck.framework.declare.collect import collect
from kerncheck.framework.results.baseline import Baseline

GOOD = 'test_case("Good")(lambda: expect(True))\n'


@pytest.mark.parametrize("command", ["run suite.py", "run suite.py --log-level=all", "list suite.py"])
def test_a_terminal_that_takes_few_characters(project, command):
    project.write('test_case("a ≥ b")(lambda: expect(print("≥") is None and 0))')
    run = project.shell(f"kerncheck {command}", {"PYTHONIOENCODING": "latin-1"})
    assert "a \\u2265 b" in run.stdout
    assert "Traceback" not in run.stdout


@pytest.mark.parametrize("closing", [">&-", "2>&-", "<&- >&- 2>&-"])
def test_a_closed_standard_stream(project, closing):
    project.write(GOOD)
    assert project.shell(f"kerncheck run suite.py {closing}").returncode == 0
    assert project.statuses() == {"Good": "SUCCESS"}


@pytest.mark.parametrize(
    ("line", "change", "exit_code"),
    [
        (1, {"seconds": None}, 1),
        (1, {"seconds": float("nan")}, 1),
        (1, {"row": {"N": None}}, 1),
        (1, {"failures": [{"kind": "mismatch", "text": 5}]}, 1),
        (1, {"measurements": {"Wall clock/x": {"unit": "us", "raw": None}}}, 1),
        (0, {"settings": {}}, 2),
        (0, {"selection": None}, 2),
        (0, {"rerun": [1]}, 2),
    ],
)
def test_a_value_of_the_wrong_type_is_damage(project, line, change, exit_code):
    project.write(GOOD)
    project.cli("run", "suite.py")
    header, records = project.stored()
    lines = [header, *records]
    lines[line] |= change
    Path("r.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    run = project.cli("report", "r.jsonl", "--junit-file=out.xml", "--html-file=out.html")
    assert "Traceback" not in run.stdout
    assert run.returncode == exit_code


def test_a_scale_for_each_channel_prints_in_a_name(project):
    project.write('test_case("T", dataset=make("Q", QuantizationInfo((0.5, 2), 0)))(lambda q: expect(q))')
    assert project.cli("run", "suite.py").returncode == 0
    assert list(project.statuses()) == ["T@Q=Scale:0.5,2~Offset:0"]


def test_a_value_that_cannot_print_is_an_error_at_its_test(project):
    project.write('class Odd: __str__ = lambda self: 1 / 0\ntest_case("T", dataset=make("V", Odd()))(lambda v: 0)')
    run = project.cli("run", "suite.py")
    assert "suite.py:3 could not be loaded" in run.stdout
    assert "framework/" not in run.stdout


def test_characters_that_reorder_a_line_are_spelt_out(project):
    project.write('test_case("T")(lambda: expect_fail("a\\u202eb\\u2066c"))')
    assert "a\\u202eb\\u2066c" in project.cli("run", "suite.py").stdout


def test_400_folders_do_not_pile_up_on_the_import_path(project):
    for number in range(400):
        project.write(f"NAME = 'T{number}'", f"{number}/_name.py")
        project.write("from _name import NAME\ntest_case(NAME)(lambda: 0)", f"{number}/suite.py")
    before = len(sys.path)
    assert len(collect(["."])) == 400
    assert len(sys.path) == before + 1


@pytest.mark.slow
def test_a_table_that_is_built_in_a_long_loop():
    rows = make("N", [0])
    for number in range(1, 3000):
        rows = rows + make("N", [number % 2000])
    for _ in range(1000):
        rows = rows.filter(lambda n: n != 7)
    assert len(rows) == 2998
    assert rows.row(2997).unique_labels == ("999#2",)


def test_thousands_of_patterns_are_not_all_tried_for_each_case(tmp_path, monkeypatch):
    from kerncheck.framework.results import baseline as wildcards

    (tmp_path / "b").write_text("".join(f"fail Suite/*@Size={number}:*  # {number}\n" for number in range(4000)))
    baseline, tried, matches = Baseline(tmp_path / "b"), [], wildcards._matches
    monkeypatch.setattr(wildcards, "_matches", lambda *pair: tried.append(pair) or matches(*pair))
    assert baseline.entry_for("Suite/Test@Size=1234:Type=F32", {}).comment == "1234"
    assert len(tried) < 10


@given(st.lists(st.text("ab*", max_size=16).map(lambda text: f"{text}*" if "*" not in text else text)), st.text("ab"))
def test_wildcards_agree_with_fnmatch(patterns, name):
    from kerncheck.framework.results.baseline import Wildcards

    wanted = [index for index, pattern in enumerate(patterns) if fnmatch.fnmatchcase(name, pattern)]
    assert Wildcards(patterns).matching(name) == wanted


def test_pythonpath_lets_a_suite_import_a_sibling_package(project):
    project.write("ANSWER = 1", "src/mine/__init__.py")
    project.write('import mine\ntest_case("T")(lambda: expect(mine.ANSWER))', "suites/s.py")
    project.write("[tool.kerncheck]\npaths = ['suites']\npythonpath = ['src']", "pyproject.toml")
    for command in "cd suites; kerncheck run", "pytest --kerncheck":
        assert project.shell(command).returncode == 0


@pytest.mark.parametrize(
    ("rows", "valid", "smallest"),
    [
        ('make("A", [4, 64, 100, 256]) * make("B", 3)', "a % 4 == 0 and b == 3", "A=68 B=3"),
        ('make("A", [2, 512]) * make("B", 3)', "a.bit_count() == 1", "A=128 B=3"),
        ('make("A", [3, 101]) * make("B", 3)', "a % 2 == 1", "A=65 B=3"),
        ('table(["A", "B"], [(5, 5), (102, 102)])', "a == b", "A=65 B=65"),
        ('table(["A", "B"], [(6, 2), (99, 3), (200, 5)])', "a % b == 0", "A=65 B=1"),
        ('make("A", 400) * make("B", 1)', "a % 4 == 0", "A=80 B=1"),
    ],
)
def test_shrink_keeps_what_all_rows_have_in_common(project, rows, valid, smallest):
    project.write(f'test_case("T", dataset={rows})(lambda a, b: expect({valid} and a <= 64))')
    run = project.cli("shrink", "suite.py")
    assert f"Smallest failure of T: {smallest}\n" in run.stdout
    assert "Smallest declared row that fails: T@A=" in run.stdout
