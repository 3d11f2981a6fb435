import json
import shutil

import pytest

from kerncheck.framework.reports.history import History
from kerncheck.framework.results.nights import read_nights


def history(project):
    return History.of(read_nights(sorted(project.folder.glob("night*"), reverse=True)))


@pytest.mark.parametrize(
    ("nights", "marks", "words"),
    [
        ("..FF", "..XX", "2 of 4 night(s). Failing since 2026-03-03 02:00 (c2); last passed 2026-03-02 02:00 (c1)."),
        ("sFC", "_XX", "2 of 2 night(s). Failing since its first run, 2026-03-02 02:00 (c1)."),
        (".FF.", ".XX.", "First failed 2026-03-02 02:00 (c1), and last 2026-03-03 02:00 (c2)."),
        (".F ", ".X_", "; not run after 2026-03-02 02:00 (c1)."),
        (".F.F", ".X.X", "Looks flaky: it has changed 3 times."),
        (".r", ".x", "Looks flaky: it has passed on a retry."),
    ],
)
def test_the_story_of_a_case(project, store, nights, marks, words):
    for day, outcome in enumerate(nights):
        store(f"night{day}", f".{outcome}", day=day, label=f"c{day}", suites=f"edit {day}")
    (story,) = history(project).stories
    assert (story.cases, story.marks, story.where) == (["T@N=1"], marks, "on Alpha")
    assert story.text.endswith(words)
    assert story.is_flaky == ("flaky" in words)


def test_one_device_has_one_history_however_it_is_asked_for(project, store):
    for day, asked in enumerate(["alph", "lpha", "alpha"]):
        store(f"night{day}", "F", day=day, asked=asked)
    assert [story.marks for story in history(project).stories] == ["XXX"]


def test_a_pass_with_nothing_changed_looks_flaky(project, store):
    for day, outcome in enumerate("F."):
        store(f"night{day}", outcome, day=day, label="same")
    assert "nothing changed" in history(project).stories[0].text


def test_shards_devices_and_seeds_make_one_night(project, store):
    for day in range(2):
        for shard in "1/2", "2/2":
            for seed in 1, 2:
                store(f"night{day}-{shard[0]}", "..", day=day, shard=shard, seed=seed)
                cases = "F." if day == 0 else "FF" if seed == 2 else "F."
                store(f"night{day}-{shard[0]}", cases, day=day, shard=shard, seed=seed, device="Beta")
    stories = [(story.cases, story.where, story.marks, story.is_flaky) for story in history(project).stories]
    assert stories == [(["T@N=0"], "on Beta", "XX", False), (["T@N=1"], "on Beta", ".x", True)]


@pytest.mark.parametrize(("last", "exit_code"), [("..", 0), (".F", 1), (". ", 1)])
def test_the_last_night_decides_the_exit_code(project, store, last, exit_code):
    store("night0", "F.")
    store("night1", last, day=1, suites="edited")
    run = project.cli("report", "night1", "night0", "--history", "--json-file=out.json")
    assert (run.returncode, "History of 2 night(s)" in run.stdout) == (exit_code, True)
    assert json.loads((project.folder / "out.json").read_text())["history"]["stories"][-1]["marks"] == "X."


def test_a_baseline_hides_nothing_from_the_history(project):
    project.write("test_case('T')(lambda: expect(False))")
    project.write("fail:expectation T", "known.txt")
    project.cli("run", "suite.py", "--baseline=known.txt", "--results=night0")
    assert history(project).stories[0].marks == "X"


def test_a_copy_of_a_file_is_no_new_night(project, store):
    store("night-a", "F")
    store("night-b", ".", device="Beta")
    shutil.copy("night-b", "night-c")
    assert len(read_nights(sorted(project.folder.glob("night*"))).nights) == 1


@pytest.mark.parametrize(("label", "retried", "nights"), [("c1", ["B"], 1), ("c1", ["A", "B"], 2), ("", ["B"], 2)])
def test_a_retry_of_some_jobs_joins_their_night(project, store, label, retried, nights):
    for device in "A", "B":
        store("night", "F", device=device, label=label)
    for device in retried:
        store("night", ".", device=device, label=label, hour=3)
    assert len(read_nights([project.folder / "night"]).nights) == nights
