"""Runs on several devices and under several seeds."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from junitparser import JUnitXml

from kerncheck.framework.commands.matrix import seeds_from
from kerncheck.framework.results.reader import Results

SUITE = """
from kerncheck.backends.opencl import backend

@test_case("Device", dataset=make("N", range(4)))
def _(n):
    backend.require_device()
    expect(not (n == 1 and "PoCL" in backend.device.name))

@test_case("Seed", dataset=make("N", range(4)))
def _(n, rng):
    if os.path.exists("stop") and n == 2 and "PoCL" in backend.device.name:
        os.kill(os.getppid(), 9)
    expect(n < 3 or rng.random() > 0.3)
"""
INTEL = "Intel(R) OpenCL"  # on an Intel processor, PoCL's device also has "Intel" in its name
MATRIX = "run", "suite.py", f"--device={INTEL.lower()}", "--device=pocl", "--seed=1", "--seeds=3"
UNLUCKY = seeds_from(1, 3)[1]
FAILURES = {
    *(("Device@N=1", "PoCL", seed) for seed in seeds_from(1, 3)),
    *(("Seed@N=3", device, UNLUCKY) for device in (INTEL, "PoCL")),
}


@pytest.fixture(autouse=True)
def _suite(project):
    project.write(SUITE)


def runtime_of(result):
    (runtime,) = (name for name in (INTEL, "PoCL") if name in result.devices["opencl"])
    return runtime


def records(project, name=".kerncheck/last.jsonl"):
    with Results([project.folder / name]) as results:
        assert results.gaps == []
        return [(result.name, runtime_of(result), result.header.seed, result.status) for result in results]


def failures(project):
    return {tuple(identity) for *identity, status in records(project) if status == "FAILED"}


@pytest.mark.parametrize("jobs", [0, 2])
def test_every_device_runs_under_every_seed(project, jobs):
    run = project.cli(*MATRIX, f"--jobs={jobs}")
    assert (run.returncode, len(set(records(project))), failures(project)) == (1, 48, FAILURES)
    assert "Device: 3 of 24 failed; fails only on PoCL; on all 3 seeds" in run.stdout
    assert f"all with N=3; on all 2 devices; on 1 of 3 seeds ({UNLUCKY})" in run.stdout
    assert f"On {INTEL}: 23 passed, 1 failed.\nOn PoCL: 20 passed, 4 failed." in run.stdout
    for command in re.findall("Rerun: (.*)", run.stdout):
        assert "Executed 1 test(s) (0 passed" in project.shell(command).stdout


def test_reports_name_each_result_once(project):
    project.cli(*MATRIX, "--label=<abc>", "--junit-file=junit.xml", "--json-file=all.json")
    names = [case.name for suite in JUnitXml.fromfile("junit.xml") for case in suite]
    assert len(set(names)) == 48
    assert "Device@N=1 [PoCL, seed 1, <abc>]" in names
    tests = json.loads((project.folder / "all.json").read_text())["tests"]
    assert (len(tests), tests["Device@N=1 [PoCL, seed 1]"]["seed"]) == (48, 1)


@pytest.mark.slow
def test_last_failed_repeats_each_failure_with_its_own_seed_and_device(project):
    for device, seed in (INTEL, 1), ("pocl", 1), (INTEL, UNLUCKY):
        project.cli("run", "suite.py", f"--device={device}", f"--seed={seed}")
        project.shell("cat .kerncheck/last.jsonl >> joined.jsonl")
    project.shell("cp joined.jsonl .kerncheck/last.jsonl")
    for _ in range(2):
        assert project.cli("run", "--last-failed").returncode == 1
        assert set(records(project)) == {("Device@N=1", "PoCL", 1, "FAILED"), ("Seed@N=3", INTEL, UNLUCKY, "FAILED")}


@pytest.mark.slow
@pytest.mark.parametrize("flag", [f"--device={INTEL}", "--seed=2"])
def test_a_run_elsewhere_settles_no_failure(project, flag):
    project.cli("run", "suite.py", "--device=pocl", "--seed=1")
    project.cli("run", "--last-failed", flag)
    project.cli("run", "--last-failed")
    assert ("Device@N=1", "PoCL", 1) in failures(project)


def test_a_finished_file_that_loses_lines_is_incomplete_and_blames_no_other_device(project):
    project.cli(*MATRIX)
    lines = (project.folder / ".kerncheck/last.jsonl").read_text().splitlines(keepends=True)
    for index, line in enumerate(lines[1:], start=1):
        project.write("".join(lines[:index]), "cut.jsonl")
        with Results([project.folder / "cut.jsonl"]) as results:
            assert results.gaps
        project.write("".join([*lines[:index], line[20:], *lines[index + 1 :]]), "damaged.jsonl")
        with Results([project.folder / "damaged.jsonl"]) as results:
            assert not any(r.status == "FAILED" and r.title.startswith("Device@N=1 [Intel") for r in results)


@pytest.mark.slow
def test_a_killed_matrix_is_incomplete_until_it_is_resumed(project):
    stop = project.write("", "stop")
    assert project.cli(*MATRIX, "--jobs=1").returncode == -9
    stop.unlink()
    assert f"8 selected case(s) have no result on PoCL with seed {UNLUCKY}" in project.cli("report").stdout
    assert project.cli(*MATRIX[:-1], "--resume").returncode == 2
    assert project.cli(*MATRIX, "--resume").returncode == 1
    assert (len(records(project)), failures(project)) == (48, FAILURES)
    assert "is complete, so no case runs" in project.cli(*MATRIX, "--resume").stdout


def test_the_rerun_of_an_unexpected_pass_carries_the_reports_baseline(project):
    project.write(f"fail:expectation [device={INTEL}] Device@N=1", "known.txt")
    project.cli("run", "suite.py", f"--device={INTEL}", "--filter=Device")
    (command,) = re.findall("Rerun: (.*)", project.cli("report", "--baseline=known.txt").stdout)
    assert "UNEXPECTED_PASS" in project.shell(command).stdout


def test_a_skip_is_only_for_its_device(project):
    project.write("skip [device=pocl] Device", "known.txt")
    run = project.cli(*MATRIX[:-1], "--baseline=known.txt")
    assert f"On {INTEL}: 8 passed.\nOn PoCL: 4 passed, 4 skipped." in run.stdout


@pytest.mark.slow
def test_a_slip_in_the_last_device_is_found_before_any_case(project):
    run = project.cli(*MATRIX, "--device=nonsense")
    assert (run.returncode, "nonsense" in run.stdout, "Executed" in run.stdout) == (2, True, False)


@pytest.mark.parametrize("command", ["shrink", "mutate"])
def test_other_commands_refuse_two_devices(project, command):
    run = project.cli(command, *MATRIX[1:4])
    assert (run.returncode, "Only `kerncheck run` takes several devices" in run.stdout) == (2, True)


@given(st.integers(0, 2**64 - 1), st.integers(1, 30))
def test_seeds_are_distinct_and_follow_from_the_first(first, count):
    seeds = seeds_from(first, count)
    assert (len(set(seeds)), seeds[0]) == (count, first)
    assert seeds_from(first, count + 1)[:-1] == seeds
