"""One record of a run's options, and what follows from it. Conditions are among its defaults."""

import re
from dataclasses import replace

import pytest

from kerncheck.framework.cli.command import from_options
from kerncheck.framework.cli.main import compare, main, run
from kerncheck.framework.model.records import Header, Selected
from kerncheck.framework.model.settings import RULES, Configuration
from kerncheck.framework.results.lines import first_header

UNUSUAL = Configuration(
    paths=("a.py", "b c"),
    seed=2**70,
    devices=("x", "y=z"),
    pythonpath=("lib",),
    overrides=("N=3",),
    sanitize=True,
    stress=False,
    under=("tiny", "wide"),
    iterations=4,
    instruments="wall_clock",
    configure_only=True,
    threads=2,
    timeout=0.25,
    precision="tf32",
    math="fast",
    compares=True,
)
OF_RUN = tuple(option.name for option in run.params if option.name in RULES)
SUITE = """
from kerncheck.fixtures import uniform
test_case("Offset")(lambda rng: validate(np.minimum(x := uniform(rng, 9, np.float32), 100), x))
test_case("Special")(lambda rng: expect(np.isfinite(uniform(rng, 90, np.float32)).all()))
test_case("Good")(lambda rng: expect(uniform(rng, 9, np.float32).size == 9))
test_case("Idle")(lambda: expect(True))
"""


def test_the_unusual_configuration_has_no_default():
    assert [name for name, rule in RULES.items() if getattr(UNUSUAL, name) == rule.default] == []


@pytest.mark.parametrize("settings", [UNUSUAL, Configuration(), Configuration(spelt_out=OF_RUN)])
def test_a_configuration_survives_its_rerun_line_and_its_header(tmp_path, settings):
    command = main.commands[settings.command]
    options = command.make_context(command.name, settings.rerun_arguments()).params
    assert from_options(Configuration, {**options, "compares": command is compare}) == settings
    header = Header(settings, Selected(count=0, suites="s"), {}, "kerncheck run", "0.3.0", "now", max_skipped=0)
    (tmp_path / "r").write_bytes(header.to_line())
    assert first_header(tmp_path / "r") == header


def test_the_flags_have_the_defaults_of_the_record():
    assert from_options(Configuration, run.make_context("run", ["--seed=0"]).params) == Configuration()


@pytest.mark.parametrize(
    ("change", "is_as_harsh"),
    [({"stress": False}, False), ({"under": ("wide",)}, True), ({"seed": 1}, False), ({"timeout": 1.0}, True)],
)
def test_which_run_is_as_harsh_as_the_default(change, is_as_harsh):
    assert replace(Configuration(), **change).is_as_harsh_as(Configuration()) == is_as_harsh


@pytest.fixture
def suite(project):
    project.write(SUITE)
    return project


@pytest.mark.parametrize(
    ("table", "flags", "case", "rerun"),
    [
        ("", "", "Offset", ""),
        ("", "--stress --under=again", "Offset", ""),
        ("", "--under=special --under=again", "Special", "--under=special"),
        ("", "--no-stress --under=offset --under=tiny", "Offset", "--no-stress --under=offset"),
        ("stress = false", "--stress", "Offset", "--stress"),
        ("sanitize = true\ntimeout = 50", "--no-sanitize --timeout=300", "Offset", "--no-sanitize --timeout=300"),
    ],
)
def test_a_rerun_line_is_short_and_fails_alike(suite, table, flags, case, rerun):
    suite.write(f"[tool.kerncheck]\njobs = 0\n{table}", "pyproject.toml")
    output = suite.shell(f"kerncheck run suite.py --seed=1 --filter={case} {flags}").stdout
    (command,) = re.findall("Rerun: (.*)", output)
    assert command.split() == f"kerncheck run suite.py --seed=1 {rerun} --case={case}".split()
    assert f"fails under `{case.lower()}`" in suite.shell(command).stdout


@pytest.mark.slow
@pytest.mark.parametrize("command", ["kerncheck run --", "kerncheck shrink --", "pytest --kerncheck --kerncheck-"])
def test_conditions_are_tried_unless_they_are_turned_off(suite, command):
    suite.write('[tool.kerncheck]\npaths = ["suite.py"]', "pyproject.toml")
    assert [suite.shell(command + flag).returncode for flag in ("seed=1", "no-stress")] == [1, 0]
    suite.write('[tool.kerncheck]\npaths = ["suite.py"]\nstress = false', "pyproject.toml")
    assert [suite.shell(command + flag).returncode for flag in ("seed=1", "stress")] == [0, 1]


COUNTS = "Cases under each condition: ties 1, offset 1, tiny 1."


@pytest.mark.parametrize(
    ("flags", "starts"),
    [
        ("--filter=Good|Idle", [COUNTS]),
        ("--filter=Idle", ["No case ran under a condition."]),
        ("--filter=Good --no-stress", []),
        ("--filter=Good --under=fenced", [COUNTS, "No case ran under `fenced` ("]),
        ("--filter=Good --log-level=debug", [COUNTS, "No case ran under `configs` ("]),
    ],
)
def test_a_green_run_has_one_line_on_conditions_unless_more_is_asked_for(suite, flags, starts):
    done = suite.cli("run", "suite.py", "--strict", "--jobs=0", *flags.split())
    lines = done.stdout.partition("second(s)\n")[2].splitlines()
    assert (done.returncode, len(lines)) == (0, len(starts))
    assert all(map(str.startswith, lines, starts))


def test_a_measured_case_meets_its_conditions_once(project):
    project.write("""
        from kerncheck.fixtures import uniform
        @test_case("T", not_under={"ties": "why", "tiny": "why"})
        def _(rng):
            print("harsh" if uniform(rng, 9, np.float32).max() > 100 else "plain")
            expect(True)
    """)
    output = project.cli("run", "suite.py", "--jobs=0", "--instruments=wall_clock", "--iterations=10").stdout
    assert (output.count("harsh\n"), project.stored()[1][0]["conditions"]) == (1, ["offset"])
