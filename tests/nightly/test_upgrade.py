"""Results from before conditions were the default, beside those of today."""

import json
from pathlib import Path

import pytest

from kerncheck.framework.reports.history import History
from kerncheck.framework.results.nights import read_nights

ONLY_SINCE_FORMAT_3 = "devices", "pythonpath", "timeout", "spelt_out"
SUITE = """
from kerncheck.fixtures import uniform
@test_case("T", dataset=make("N", range(2)))
def _(n, rng):
    expect(uniform(rng, 9, np.float32).max() <= 1 and (n or os.path.exists("mended")))
"""


def as_format_2(name):
    """Rewrite a file as release 0.2.0 would have written it."""
    lines = list(map(json.loads, Path(name).read_text().splitlines()))
    for line in lines:
        line.pop("backends", None)
        if "format_version" in line:
            settings = {key: value for key, value in line["settings"].items() if key not in ONLY_SINCE_FORMAT_3}
            rerun = [argument for argument in line["rerun"] if argument != "--no-stress"]
            rerun += ["--stress"] if settings["stress"] else []
            line |= {"format_version": 2, "version": "0.2.0", "settings": settings, "rerun": rerun}
    Path(name).write_text("".join(f"{json.dumps(line)}\n" for line in lines))


def stories():
    return {(each.where, each.marks) for each in History.of(read_nights([Path("old"), Path("new")])).stories}


PLAIN, SANITIZED, BETA = {"stress": False}, {"sanitize": True}, {"device": "Beta"}


@pytest.mark.parametrize(
    ("before", "now", "is_missing"),
    [
        ([PLAIN], [{}], False),
        ([PLAIN], [PLAIN], False),
        ([PLAIN, {}], [{}], False),
        ([PLAIN, PLAIN | SANITIZED], [{}, SANITIZED], False),
        ([PLAIN, PLAIN | SANITIZED], [{}, PLAIN | SANITIZED], False),
        ([PLAIN, PLAIN | BETA], [{}, BETA], False),
        ([PLAIN, PLAIN | BETA], [{}], True),
        ([PLAIN, PLAIN | SANITIZED], [{}], True),
        ([PLAIN, {}], [PLAIN], True),
    ],
)
@pytest.mark.parametrize("arguments", [["old", "--history"], ["--compare=old"]])
def test_a_job_that_has_got_conditions_is_still_there(store, report, before, now, is_missing, arguments):
    for day, (name, runs) in enumerate([("old", before), ("new", now)]):
        for run in runs:
            store(name, "..", day=day, **run)
    as_format_2("old")
    run = report("new", *arguments)
    assert (run.exit_code, "Incomplete" in run.output) == (int(is_missing), is_missing)


def test_a_job_that_chose_no_conditions_is_missed(store, report):
    store("old", "..", stress=False)
    store("old", "..")
    store("new", "..", day=1)
    run = report("old", "new", "--history")
    assert (run.exit_code, "with --no-stress, and the last night did not" in run.output) == (1, True)


@pytest.mark.parametrize(
    ("before", "now", "expected"),
    [
        ({"F": PLAIN}, {"F": {}}, {("on Alpha", "XX")}),
        ({".": PLAIN}, {"F": {}}, {("on Alpha", ".X")}),
        ({"F": PLAIN}, {"F": PLAIN, ".": {}}, {("on Alpha with --no-stress", "XX")}),
        ({".": PLAIN, "F": {}}, {"F": {}}, {("on Alpha", "XX")}),
        ({"F": PLAIN, ".": {}}, {".": {}}, {("on Alpha with --no-stress", "X_")}),
    ],
)
@pytest.mark.parametrize("later", [{"day": 1}, {"hour": 3}])
def test_the_history_goes_on_across_the_upgrade(store, before, now, expected, later):
    for name, runs, time in ("old", before, {}), ("new", now, later):
        for cases, settings in runs.items():
            store(name, cases, **time, **settings)
    as_format_2("old")
    assert stories() == expected


def test_each_job_is_compared_with_what_it_was(store, report):
    store("old", "F.", stress=False)
    store("old", "..", stress=False, sanitize=True)
    as_format_2("old")
    store("new", "..", day=1)
    store("new", ".F", day=1, sanitize=True)
    output = report("new", "--compare=old").output
    assert "Newly failing: 1\n  T@N=1 [--sanitize]\nFixed: 1\n  T@N=0 [default]" in output
    assert "the settings differ. Before: --no-stress. Now: default settings." in output


@pytest.fixture
def old_run(project):
    """It has stopped at its first case, which fails. Both cases would fail under `offset`."""
    project.write(SUITE)
    project.cli("run", "suite.py", "--seed=1", "--no-stress", "--stop-on-error", "--jobs=0", "--results=old")
    as_format_2("old")
    return project


def test_an_old_failure_is_rerun_without_conditions(old_run):
    assert "Rerun: kerncheck run suite.py --seed=1 --no-stress --case=T@N=0" in old_run.cli("report", "old").stdout
    Path("mended").touch()
    assert old_run.cli("run", "--last-failed", "--results=old", "--jobs=0").returncode == 0


def test_an_old_run_is_resumed_by_its_own_command(old_run):
    command = "run", "suite.py", "--resume", "--results=old", "--jobs=0"
    assert "it has stress False, not True" in old_run.cli(*command, "--stress").stdout
    for _ in range(2):  # the second finds the file in today's format
        assert old_run.cli(*command).returncode == 1
        assert old_run.statuses("old") == {"T@N=0": "FAILED", "T@N=1": "SUCCESS"}
