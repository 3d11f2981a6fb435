import json
import random
import time
from pathlib import Path

import pytest

from kerncheck.framework.model.enums import Outcome
from kerncheck.framework.model.records import Measurement, Result
from kerncheck.framework.reports.comparison import compare_runs

WALL = "Wall clock/Wall clock time"
STEPS = """
log = lambda step: print(step, file=open("steps", "a"))

class Steps(Fixture):
    def configure(self): log("configure"); time.sleep(0.001)
    def run(self): log("run"); time.sleep(0.002); return 1
    def compute_reference(self): time.sleep(0.004); return int(os.environ.get("ANSWER", 1))
    def teardown(self): log("teardown")

@test_case("T", fixture=Steps())
def _(fixture):
    time.sleep(0.008)
    validate(fixture.target, fixture.reference)
"""
KERNEL = """
from kerncheck.backends.opencl import Kernel, inout
twice = Kernel.from_source("kernel void twice(global int *x) { x[get_global_id(0)] *= 2; }", "twice")

@test_case("T", dataset=make("Size", [1000, 2000]))
def _(size):
    print(os.getpid(), file=open("pids", "a"))
    twice(x := inout(np.ones(size, np.int32)), global_size=size)
    validate(x, np.full(size, 2, np.int32))
"""


def test_only_the_operator_is_timed_after_a_warm_up(project, monkeypatch):
    slept = []
    monkeypatch.setattr(time, "sleep", slept.append)
    monkeypatch.setattr(time, "perf_counter", lambda: sum(slept))
    (result,) = project.execute(STEPS, instruments="wall_clock_timer_ms", iterations=3)
    assert result.measurements == {WALL: Measurement("ms", [2, 2, 2])}
    assert Path("steps").read_text().count("run") == 4


def test_a_measured_case_is_still_validated(project):
    project.write(STEPS)
    assert project.cli("run", "suite.py", "--instruments=all", env={"ANSWER": "2"}).returncode == 1
    assert "measurements" not in project.stored()[1][0]


def test_a_kernel_call_is_measured_by_one_worker_and_its_samples_are_kept(project):
    project.write(KERNEL)
    options = "--instruments=wall_clock,OpenCL_timer_us,opencl_memory_usage_k", "--iterations=7", "--jobs=2"
    run = project.cli("run", "suite.py", *options, "--json-file=out.json")
    found = json.loads(Path("out.json").read_text())["tests"]["T@Size=2000"]["measurements"]
    assert {key: (entry["unit"], len(entry["raw"]), entry["bytes"]) for key, entry in found.items()} == {
        WALL: ("us", 7, 8000),
        "OpenCLTimer/twice": ("us", 7, 8000),
        "OpenCLMemoryUsage/Max in use": ("KB", 7, 0),
    }
    assert found["OpenCLMemoryUsage/Max in use"]["raw"] == [8] * 7
    assert all(
        0 < device < wall for device, wall in zip(found["OpenCLTimer/twice"]["raw"], found[WALL]["raw"], strict=True)
    )
    assert (len(set(Path("pids").read_text().split())), run.stdout.count("GB/s")) == (1, 4)
    assert f"  {WALL}:    AVG=" in project.cli("report", "--log-level=measurements").stdout


@pytest.mark.parametrize("name", ["mali", "pmu_k", "wall_clock_timer_k", ""])
def test_an_instrument_that_is_not_offered_is_refused(project, name):
    run = project.cli("run", f"--instruments=wall_clock,{name}")
    assert (run.returncode, f"{name!r} is not offered" in run.stdout) == (2, True)


def test_configure_only_runs_nothing_and_says_so(project):
    project.write(STEPS)
    run = project.cli("run", "suite.py", "--configure-only", f"--baseline={project.write('fail T', 'known')}")
    assert (run.returncode, Path("steps").read_text().split()) == (0, ["configure", "teardown"])
    assert "neither run nor compared" in run.stdout


def timed_run(seed, cases, slower=()):
    """Each case drifts a little from run to run, and a tenth of the samples are disturbed."""
    chance, results = random.Random(seed), []
    for number in range(cases):
        typical = (number + 1) * chance.gauss(1, 0.015) * (1.3 if number in slower else 1)
        raw = [typical * chance.gauss(1, 0.02) * (3 if chance.random() < 0.1 else 1) for _ in range(20)]
        results.append(Result(number, f"T{number}", Outcome.SUCCESS, measurements={WALL: Measurement("ms", raw)}))
    return results


@pytest.mark.parametrize("cases", [1, 300])
def test_noise_raises_no_alarm_and_30_percent_does(cases):
    for seed in range(5):
        old = timed_run(seed, cases)
        found = compare_runs(timed_run(seed + 100, cases), old)
        assert (found.timings, found.slower, found.faster) == (cases, [], [])
        assert [change.name for change in compare_runs(timed_run(seed + 100, cases, [0]), old).slower] == ["T0"]
        assert len(compare_runs(old, timed_run(seed + 100, cases, range(cases))).faster) == cases


@pytest.mark.slow
def test_compare_lists_the_news_and_gates_on_a_slowdown(project):
    project.write('test_case("T", dataset=make("N", range(4)))(lambda n: expect(str(n) != os.environ["BAD"]))')
    for name, bad, milliseconds in ("old", "0", 10), ("new", "1", 10), ("slow", "", 13):
        project.cli("run", "suite.py", f"--results={name}", "--seed=1", env={"BAD": bad})
        header, records = project.stored(name)
        header["devices"] = {"opencl": name}
        records[3]["measurements"] = {WALL: {"unit": "ms", "raw": [milliseconds] * 5}}
        Path(name).write_text("".join(f"{json.dumps(line)}\n" for line in (header, *records)))
    text = project.cli("report", "new", "--compare=old").stdout
    for part in "Newly failing: 1\n  T@N=1", "Fixed: 1\n  T@N=0", "the devices differ":
        assert part in text
    for percent, exit_code in (20, 1), (40, 0):
        run = project.cli("report", "slow", "--compare=old", f"--max-slowdown={percent}", "--junit-file=junit.xml")
        assert (run.returncode, "T@N=3: +30%" in run.stdout) == (exit_code, True)
        assert Path("junit.xml").read_text().count("<failure ") == exit_code
    project.cli("run", "suite.py", env={"BAD": ""})
    assert project.cli("report", "--compare=old", "--max-slowdown=20").returncode == 2


def test_many_slowdowns_do_not_pass_for_noise():
    found = compare_runs(timed_run(1, 20, slower=range(10)), timed_run(2, 20))
    assert sorted(change.name for change in found.slower) == [f"T{number}" for number in range(10)]


def test_a_launch_during_set_up_is_not_taken_off_the_operator_s_time(project):
    (result,) = project.execute(
        """
        from kerncheck.backends.cpu import Kernel
        class Launching(Fixture):
            def setup(self): Kernel.from_source("void k(int n) {}", "k")(1)
            def run(self): pass
        test_case("T", fixture=Launching())(lambda: expect(True))
        """,
        instruments="wall_clock",
    )
    assert result.measurements[WALL].raw[0] > 0
