"""Files that a release has written. They are never edited, and every later release must read them whole."""

import json
from pathlib import Path

from kerncheck.framework.stored.baseline import Baseline
from kerncheck.framework.stored.results import Results

SAMPLES = Path(__file__).parent


def test_format_1_is_read_whole():
    path = SAMPLES / "1/results.jsonl"
    with Results([path]) as results:
        lines = [results.header.to_line(), *(result.to_line() for result in results)]
        assert (results.gaps, results.remarks()) == ([], [])
    assert list(map(json.loads, lines)) == list(map(json.loads, path.read_bytes().splitlines()))
    assert Baseline(SAMPLES / "1/baseline.txt").entry_for("Copy@Size=3").comment == "the last element"


def test_every_report_can_be_made_from_format_1(project):
    path = SAMPLES / "1/results.jsonl"
    files = [f"--{kind}-file=report.{kind}" for kind in ("json", "junit", "html", "pretty")]
    run = project.cli("report", path, *files, "--tolerances", f"--compare={path}")
    assert "(1 passed, 1 expected failures, 1 failed, 1 crashed, 0 disabled)" in run.stdout
    assert all("Copy" in report.read_text() for report in project.folder.glob("report.*"))
    assert (run.returncode, len(list(project.folder.glob("report.*")))) == (1, 4)
