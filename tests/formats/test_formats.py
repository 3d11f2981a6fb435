"""Files that a release has written. They are never edited, and every later release must read them whole."""

import json
from pathlib import Path

import pytest

from kerncheck.framework.results.baseline import Baseline
from kerncheck.framework.results.reader import Results

SAMPLES = Path(__file__).parent


def holds(read, stored):
    """A later format may add keys."""
    if isinstance(stored, dict):
        return all(key in read and holds(read[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(read) == len(stored) and all(map(holds, read, stored))
    return read == stored


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("*/*.jsonl")))
def test_a_format_is_read_whole(path):
    with Results([path]) as results:
        lines = []
        for header in results.headers:
            lines += [header.to_line(), *(result.to_line() for result in results if result.header is header)]
        assert results.gaps == []
    assert holds(list(map(json.loads, lines)), list(map(json.loads, path.read_bytes().splitlines())))
    assert Baseline(path.with_name("baseline.txt")).entry_for("Copy@Size=3", {}).comment == "the last element"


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


def test_what_format_1_said_in_words_is_understood(tmp_path):
    header = (SAMPLES / "1/results.jsonl").read_text().splitlines()[0]
    record = {"id": 0, "name": "T", "status": "SUCCESS", "seconds": 0.0}
    record |= {"reason": "Only configured: nothing was run or compared.", "tolerances": [{"tolerance": "exact"}]}
    (path := tmp_path / "results.jsonl").write_text(f"{header}\n{json.dumps(record)}\n")
    with Results([path]) as [result]:
        assert result.only_configured
        assert result.tolerances[0].exact
