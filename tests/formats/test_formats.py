"""Files that a release has written. They are never edited, and every later release must read them whole."""

import json
from pathlib import Path

import pytest

from kerncheck.framework.stored.baseline import Baseline
from kerncheck.framework.stored.results import Results

SAMPLES = Path(__file__).parent


@pytest.mark.parametrize("version", ["1", "2"])
def test_a_format_is_read_whole(version):
    path = SAMPLES / version / "results.jsonl"
    with Results([path]) as results:
        lines = [results.header.to_line(), *(result.to_line() for result in results)]
        assert results.gaps == []
    assert list(map(json.loads, lines)) == list(map(json.loads, path.read_bytes().splitlines()))
    assert Baseline(SAMPLES / version / "baseline.txt").entry_for("Copy@Size=3").comment == "the last element"


def test_every_report_can_be_made_from_format_1(project):
    path = SAMPLES / "1/results.jsonl"
    files = [f"--{kind}-file=report.{kind}" for kind in ("json", "junit", "html", "pretty")]
    run = project.cli("report", path, *files, "--tolerances", f"--compare={path}")
    assert "(1 passed, 1 expected failures, 1 failed, 1 crashed, 0 disabled)" in run.stdout
    assert all("Copy" in report.read_text() for report in project.folder.glob("report.*"))
    assert (run.returncode, len(list(project.folder.glob("report.*")))) == (1, 4)


def test_format_2_keeps_its_weak_checks_and_its_gate(project):
    run = project.cli("report", SAMPLES / "2/results.jsonl")
    assert "WEAK Undefined: 1 case(s)" in run.stdout
    assert "--strict: 1 case(s) have a weak check." in run.stdout
    assert run.returncode == 1
