import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from junitparser import Error, Failure, JUnitXml, Skipped

from kerncheck.framework.declare.selection import Selection
from kerncheck.framework.model.enums import Outcome
from kerncheck.framework.model.errors import UsageError
from kerncheck.framework.model.records import Result
from kerncheck.framework.results.baseline import Baseline, extend_baseline

SUITE = """
with test_suite("S"):
    @test_case("T", dataset=make("N", range(7)))
    def _(n):
        if n == 5:
            skip("not <today>")
        print("\\x1b[31m\\x00 ]]> é")
        expect(1 / (n - 3) != -0.5)
"""


@given(st.integers(0, 200), st.integers(1, 12))
def test_shards_are_even_disjoint_and_complete(count, shards):
    parts = [Selection(shard=f"{index + 1}/{shards}").share(range(count)) for index in range(shards)]
    assert sorted(case_id for part in parts for case_id in part) == list(range(count))
    assert max(map(len, parts)) - min(map(len, parts)) <= 1


@pytest.mark.parametrize("text", ["0/2", "3/2", "1", "a/b", "1/0", ""])
def test_a_bad_shard_is_refused(text):
    with pytest.raises(UsageError, match="I/N"):
        Selection(shard=text)


@pytest.mark.slow
def test_merged_shards_report_as_one_run(project):
    project.write(SUITE)
    whole = project.cli("run", "suite.py", "--seed=1", "--json-file=whole.json")
    for index in 1, 2:
        project.cli("run", "suite.py", "--seed=1", f"--shard={index}/2", f"--results={index}.jsonl")
    merged = project.cli("report", "2.jsonl", "1.jsonl", "--json-file=merged.json")
    assert (merged.returncode, merged.stdout.splitlines()[:-2]) == (1, whole.stdout.splitlines()[:-2])
    names = [list(json.loads(Path(name).read_text())["tests"]) for name in ("whole.json", "merged.json")]
    assert names[0] == names[1]


@pytest.mark.slow
def test_a_missing_shard_or_case_is_not_green(project):
    project.write('test_case("T", dataset=make("N", range(6)))(lambda n: expect(True))')
    for index in 1, 2:
        assert project.cli("run", "suite.py", f"--shard={index}/2", f"--results={index}.jsonl").returncode == 0
    assert project.cli("report", "1.jsonl", "2.jsonl").returncode == 0
    assert project.shell("cat ?.jsonl > all.txt; kerncheck report all.txt").returncode == 0
    run = project.cli("report", "1.jsonl", "1.jsonl", "--junit-file=out.xml")
    assert (run.returncode, "shard 2/2 are missing" in run.stdout, JUnitXml.fromfile("out.xml").errors) == (1, True, 1)
    run = project.shell("sed -i 3s/id/di/ 2.jsonl; kerncheck report ?.jsonl")
    assert (run.returncode, "1 selected case(s) have no result" in run.stdout) == (1, True)


def test_of_two_records_for_a_case_the_failure_counts(project):
    project.write('test_case("T")(lambda: expect("BREAK" not in os.environ))')
    project.cli("run", "suite.py", "--results=good.jsonl")
    project.cli("run", "suite.py", "--results=bad.jsonl", env={"BREAK": "1"})
    assert project.cli("report", "good.jsonl", "bad.jsonl", "good.jsonl").returncode == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "is empty"), (b"\xff\xfe", "no header"), (b"[1]\n", "no header"), (b'{"format_version": 99}\n', "Upgrade")],
)
def test_a_file_that_is_not_results_is_named(project, content, message):
    Path("r.jsonl").write_bytes(content)
    run = project.cli("report", "r.jsonl")
    assert (run.returncode, message in run.stdout) == (2, True)


def test_a_report_never_overwrites_its_input(project):
    project.write(SUITE)
    project.cli("run", "suite.py", "--results=r.jsonl")
    assert project.cli("report", "r.jsonl", "--json-file=r.jsonl").returncode == 2
    assert len(project.statuses("r.jsonl")) == 7


def test_junit_reads_back(project):
    project.write(SUITE)
    project.cli("run", "suite.py", "--junit-file=out.xml")
    report = JUnitXml.fromfile("out.xml")
    cases = [case for suite in report for case in suite]
    assert [(case.classname, case.name) for case in cases] == [("S.T", f"S/T@N={n}") for n in range(7)]
    assert [list(map(type, case.result)) for case in cases] == [[], [Failure], [], [Error], [], [Skipped], []]
    assert (report.tests, report.failures, report.errors) == (7, 1, 1)
    assert "\\x1b[31m\\x00 ]]> é" in cases[1].result[0].text


@pytest.mark.slow
def test_junit_stays_bounded(project):
    project.write('test_case("T", dataset=make("N", range(2500)))(lambda n: expect_fail("x" * 20_000))')
    project.cli("run", "suite.py", "--junit-file=out.xml")
    assert Path("out.xml").stat().st_size < 11_000_000
    assert JUnitXml.fromfile("out.xml").failures == 2500


@pytest.mark.slow
def test_only_news_fails_a_run_with_a_baseline(project):
    project.write(SUITE)
    project.cli("run", "suite.py")
    Path("known.txt").write_text("# mine\nfail Gone/*")
    project.cli("report", "--write-baseline=known.txt")
    assert Path("known.txt").read_text() == "# mine\nfail Gone/*\nfail:expectation S/T@N=1\ncrash:exception S/T@N=3\n"
    run = project.cli("run", "suite.py", "--baseline=known.txt")
    assert (run.returncode, "known.txt:2 matches no case" in run.stdout) == (0, True)
    assert project.cli("report").returncode == 0

    Path("other.txt").write_text("fail S/T@N=3\nfail S/T@N=0  # mended since\nskip *=6\nflaky *=1\n")
    assert project.cli("report", "--baseline=other.txt").returncode == 1
    run = project.cli("run", "suite.py", "--baseline=other.txt")
    expected = ["UNEXPECTED_PASS", "FLAKY", "SUCCESS", "CRASHED", "SUCCESS", "SKIPPED", "SKIPPED"]
    assert (list(project.statuses().values()), "other.txt:2: mended since" in run.stdout) == (expected, True)


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("\ufeff# note\r\n\r\n  FAIL\tA/B@X=[1, 2]#2   # why\r\n", "fail"),
        ("skip A/B\nfail *", "skip"),
        ("skip *[1, *\nflaky A/*#2", "flaky"),
        ('crash "A/B@X=[1, 2]#2" # quoted', "crash"),
        ("fail A/B@X=[1, 2]\nfail A/?*\nfail B*", None),
    ],
)
def test_which_entry_applies(tmp_path, text, kind):
    (tmp_path / "b").write_text(text, encoding="utf-8", newline="")
    entry = Baseline(tmp_path / "b").entry_for("A/B@X=[1, 2]#2", {})
    assert (entry and entry.kind) == kind


@pytest.mark.parametrize("line", ["A/B@X=1", "fial A", "fail", "fail # why", r'fail "a\q"'])
def test_a_bad_baseline_line_is_named(tmp_path, line):
    (tmp_path / "b").write_text(f"\n{line}\n")
    with pytest.raises(UsageError, match="b:2"):
        Baseline(tmp_path / "b")


@given(name=st.text(' #*"[]?\\@aé', min_size=1))
def test_any_name_survives_a_written_baseline(tmp_path_factory, name):
    path = tmp_path_factory.mktemp("baseline") / "b"
    assert [extend_baseline(path, [Result(0, name, Outcome.FAILED)]) for _ in range(2)] == [1, 0]
    assert Baseline(path).entry_for(name, {}).name == name
    assert Baseline(path).entry_for(f"{name}x", {}) is None


@pytest.mark.slow
def test_a_known_failure_does_not_hide_a_crash_in_another_file(project):
    project.write('test_case("T")(lambda: expect(1 / int(os.environ["N"]) < 1))')
    for divisor in "0", "1":
        project.cli("run", "suite.py", f"--results={divisor}", env={"N": divisor})
    project.write("fail T", "known")
    assert [project.cli("report", *files, "--baseline=known").returncode for files in ("01", "10", "1")] == [1, 1, 0]


@pytest.mark.parametrize(
    ("entry", "is_sanitizing", "status"),
    [
        ("fail:sanitizer T", False, "SUCCESS"),
        ("fail:mismatch,sanitizer T", False, "SUCCESS"),
        ("fail:sanitizer T", True, "UNEXPECTED_PASS"),
        ("fail:mismatch T", False, "UNEXPECTED_PASS"),
        ("fail T", False, "UNEXPECTED_PASS"),
    ],
)
def test_a_pass_is_news_only_if_the_run_could_show_the_failure(tmp_path, entry, is_sanitizing, status):
    (tmp_path / "b").write_text(entry)
    assert Baseline(tmp_path / "b").apply(Result(0, "T", Outcome.SUCCESS), {}, is_sanitizing).status == status


def test_an_entry_is_quoted_with_all_that_narrows_it(tmp_path):
    (tmp_path / "b").write_text(entry := "fail:mismatch,sanitizer [device=pocl] [under=tiny] T*")
    assert Baseline(tmp_path / "b").entry_for("T", {"opencl": "PoCL"}).reason == f"{tmp_path}/b:1: {entry}"


@pytest.mark.slow
def test_only_a_sanitized_run_refutes_a_sanitizer_s_entry(project):
    project.write('test_case("T")(lambda: expect(True))')
    project.write("fail:sanitizer T", "known")
    project.write('[tool.kerncheck]\npaths = ["suite.py"]\nbaseline = "known"', "pyproject.toml")
    assert (project.cli("run").returncode, project.statuses()) == (0, {"T": "SUCCESS"})
    assert project.shell("pytest --kerncheck").returncode == 0
    assert (project.cli("run", "--sanitize").returncode, project.statuses()) == (1, {"T": "UNEXPECTED_PASS"})
