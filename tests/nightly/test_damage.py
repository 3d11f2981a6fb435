"""Whatever is wrong with a file or an option, the answer is a message, and never a pass."""

import copy
import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

SUITE = """
@test_case("Wrong", dataset=combine(make("N", range(2)), make("Shape", [(2, 3)])))
def _(n, shape):
    validate(np.eye(3) + n, np.eye(3), AbsoluteTolerance(0.1))
test_case("Timed", fixture=Fixture())(lambda: validate(np.zeros(2), np.zeros(2)))
test_case("Skipped")(lambda: skip("No."))
"""
ODD = [None, True, 0, -1, 7, 2**70, 1e-320, 1e308, -1e308, float("nan"), "", "x", "0/0", "@", "\0", "\ud800", "--help"]
ODD += ["SUCCESS", "FAILED", "SKIPPED", "s", "0001-01-01T00:00+09:00", [], [[]], ["x"], [0], {}, {"x": "y"}, [{}]]
OUTPUTS = "--json-file=out.json", "--junit-file=out.xml", "--html-file=out.html", "--tolerances"
COMMANDS = [
    ("report", "bad", *OUTPUTS, "--write-baseline=known.txt", "--compare=good", "--max-slowdown=10"),
    ("report", "good", "--compare=bad", "--max-slowdown=10"),
    ("report", "bad", "good", "--history", "--log-level=all", *OUTPUTS),
    ("report", "bad", "good", *OUTPUTS),
]


def places_in(value, path=()):
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value[:5]):
            yield (*path, key)
            yield from places_in(item, (*path, key))


def damaged(lines, place, action, odd):
    lines = parent = copy.deepcopy(lines)
    *outer, key = place
    for step in outer:
        parent = parent[step]
    old = parent.pop(key) if action != "change" else None
    if action == "change":
        parent[key] = odd
    elif action == "rename" and isinstance(parent, dict):
        parent[str(odd)] = old
    return "".join(f"{json.dumps(line)}\n" for line in lines)


@pytest.fixture
def lines(project):
    project.write(SUITE)
    project.cli(
        "run", "suite.py", "--seed=1", "--results=good", "--instruments=wall_clock", "--iterations=5", "--stress"
    )
    return list(map(json.loads, Path("good").read_text().splitlines()))


@pytest.mark.slow
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data(), st.sampled_from(["change", "change", "rename", "drop"]), st.sampled_from(ODD))
def test_no_damage_gives_a_traceback_or_hides_the_failure(command, lines, data, action, odd):
    Path("bad").write_text(damaged(lines, data.draw(st.sampled_from(list(places_in(lines)))), action, odd))
    Path("known.txt").write_text("")
    for arguments in COMMANDS:
        assert command(*arguments).exit_code in (1, 2)


@pytest.mark.parametrize(
    ("old", "new"), [('{"N": "1"}', '{"Y": "1"}'), ('"FAILED"', '"SUCCESS"'), ('"id": 1', '"id": -1')]
)
def test_a_damaged_record_makes_its_case_missing(store, report, old, new):
    store("all", ".F")
    Path("all").write_text(Path("all").read_text().replace(old, new))
    run = report("all")
    assert (run.exit_code, "1 selected case(s) have no result" in run.output) == (1, True)


def test_a_damaged_header_does_not_take_its_run_away_in_silence(store, report):
    store("all", ".")
    store("all", "F", seed=2)
    Path("all").write_text(Path("all").read_text().replace('"seed": 2', '"seed": "2"'))
    assert report("all").exit_code == 1


@pytest.mark.parametrize("blank", ["", " "])
@pytest.mark.parametrize("key", ["device", "baseline", "require-backend", "exclude", "filter", "pythonpath", "paths"])
def test_an_empty_option_is_refused(project, command, key, blank):
    runs = [command("run", blank if key == "paths" else f"--{key}={blank}", "--junit-file=junit.xml")]
    assert 'errors="1"' in Path("junit.xml").read_text()
    project.write(f'[tool.kerncheck]\n{key} = "{blank}"', "pyproject.toml")
    for run in *runs, command("run"):
        assert (run.exit_code, "is empty" in run.output) == (2, True)


@pytest.mark.slow
def test_pytest_refuses_an_empty_device(project):
    run = project.shell("pytest --kerncheck --kerncheck-device=")
    assert (run.returncode, "--kerncheck-device is empty" in run.stdout) == (4, True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("suite.py", b"assert 1\0"),
        ("suite.py", b"assert '\xff'"),
        ("pyproject.toml", b'[tool.kerncheck]\npythonpath = "\\u0000"'),
        ("pyproject.toml", b'[tool.kerncheck]\npythonpath = "' + b"x" * 300 + b'"'),
    ],
    ids=["nul", "encoding", "nul in a path", "long path"],
)
def test_a_bad_file_gets_a_message(project, name, content):
    project.write("")
    Path(name).write_bytes(content)
    run = project.cli("list", "suite.py")
    assert (run.returncode, "Traceback" in run.stdout, "compile(" in run.stdout) == (2, False, False)


@pytest.mark.slow
def test_last_failed_does_not_pass_over_a_damaged_record(project, store):
    store("all", "FF")
    Path("all").write_text(Path("all").read_text().replace('"id": 1', '"id": null'))
    run = project.cli("run", "--last-failed", "--results=all")
    assert (run.returncode, "may have been failures" in run.stdout) == (2, True)


@pytest.mark.parametrize(
    ("old", "new"),
    [('"threads": 1', '"threads": 0'), ('"iterations": 1', '"iterations": -1'), ('"timeout": 300.0', '"timeout": NaN')],
)
def test_last_failed_takes_no_value_that_its_flag_would_refuse(store, command, old, new):
    store("all", "F")
    Path("all").write_text(Path("all").read_text().replace(old, new))
    run = command("list", "--last-failed", "--results=all")
    assert (run.exit_code, "the options in the results file are damaged" in run.output) == (2, True)


@pytest.mark.parametrize("key", ["backends", "label", "sanitize", "exclude"])
def test_a_garbled_key_is_damage(store, report, key):
    store("all", ".", label="a")
    Path("all").write_text(Path("all").read_text().replace(f'"{key}"', f'"{key}x"'))
    run = report("all")
    assert (run.exit_code != 0, "damaged line" in run.output or "no header that is whole" in run.output) == (True, True)
