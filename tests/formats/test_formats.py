"""Files that a release has written. They are never edited, and every later release must read them whole."""

import json
import math
from pathlib import Path

import pytest

from kerncheck.framework.model.settings import Configuration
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
    read, stored = (list(map(json.loads, each)) for each in (lines, path.read_bytes().splitlines()))
    for header in read:
        if header.get("plain_by_default"):  # what its `rerun` meant then takes one more flag now
            header["rerun"].remove("--no-stress")
    assert holds(read, stored)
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


def test_format_3_has_its_whole_configuration():
    with Results([SAMPLES / "3/results.jsonl"]) as results:
        header = results.header
        reruns = [result.rerun_command for result in results if result.status == "FAILED"]
    asked = Configuration(("suite.py",), 1, ("cpu:0",), under=("tiny", "wide"), threads=2, timeout=60)
    assert (header.settings, header.baseline, header.strict, header.max_skipped) == (asked, "baseline.txt", True, 1)
    assert reruns == [
        "kerncheck run suite.py --seed=1 --device=cpu:0 --no-sanitize --threads=2 --timeout=60 "
        "--baseline=baseline.txt --case=Exp"
    ]


def test_every_report_can_be_made_from_format_3(project):
    path = SAMPLES / "3/results.jsonl"
    files = [f"--{kind}-file=report.{kind}" for kind in ("json", "junit", "html", "pretty")]
    run = project.cli("report", path, *files, "--tolerances", "--history", f"--compare={path}")
    assert "Executed 5 test(s) (2 passed, 1 expected failures, 1 failed, 0 crashed, 0 disabled)" in run.stdout
    assert ["under `offset`" in report.read_text() for report in project.folder.glob("report.*")] == [True] * 4
    assert run.returncode == 1


def format_2_file(folder, header=(), record=()):
    stored = json.loads((SAMPLES / "2/conditions.jsonl").read_text().splitlines()[0]) | dict(header)
    result = {"id": 0, "name": "T", "status": "SUCCESS", "seconds": 0.0} | dict(record)
    (path := folder / "results.jsonl").write_text(f"{json.dumps(stored)}\n{json.dumps(result)}\n")
    return path


def test_what_format_2_had_only_in_its_rerun_line_is_understood(tmp_path):
    rerun = ["suite.py", "--seed=1", "--device=a=b", "--device=c", "--pythonpath=lib", "--set=N=2", "--sanitize"]
    rerun += ["--stress", "--under=wide", "--iterations=3", "--threads=2", "--timeout=0.5", "--baseline=known"]
    with Results([format_2_file(tmp_path, {"rerun": [*rerun, "--strict"]})]) as results:
        header = results.header
    assert (header.rerun, header.strict) == (rerun, True)
    assert (header.settings.devices, header.settings.timeout, header.baseline) == (("a=b", "c"), 0.5, "known")


def test_a_stored_test_that_launched_nothing_is_no_longer_weak(project):
    weak = [{"kind": "not_stressed", "text": "--stress did nothing for this test.", "where": ""}]
    run = project.cli("report", format_2_file(project.folder, {"strict": True}, {"weak": weak}))
    assert (run.returncode, "WEAK" in run.stdout) == (0, False)


@pytest.mark.parametrize("number", [math.inf, math.nan])
def test_what_only_python_takes_for_json_is_read(project, number):
    failure = {"kind": "mismatch", "text": "a byte \udc80 of a path", "picture": {"range": [-math.inf, number]}}
    record = {"status": "FAILED", "failures": [failure], "tolerances": [{"tolerance": "exact", "usage": number}]}
    path = format_2_file(project.folder, {"label": "\ud800"}, record)
    with Results([path]) as results:
        (result,) = results
        assert (results.gaps, results.header.label, result.failures[0].text) == ([], "\ud800", failure["text"])
    assert repr(result.tolerances[0].usage) == repr(number)
    run = project.cli("report", path, "--tolerances", "--html-file=a.html")
    assert (run.returncode, "1 failed" in run.stdout, "Traceback" in run.stdout) == (1, True, False)
