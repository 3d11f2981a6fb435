"""Nothing that was declared or reported disappears, or goes stale, in silence."""

import fcntl
import itertools
from pathlib import Path

import pytest
from junitparser import JUnitXml

GOOD = 'test_case("Good")(lambda: expect(True))\n'
BAD = 'test_case("Bad")(lambda: expect(False))\n'


@pytest.mark.parametrize(("file", "statement"), [("_edge_cases.py", "import _edge_cases"), ("__init__.py", "")])
def test_the_cases_of_a_file_that_no_folder_selects_run_with_the_suite_that_imports_it(project, file, statement):
    project.write(BAD, f"suites/{file}")
    project.write(f"{statement}\n{GOOD}", "suites/s.py")
    assert project.cli("run", "suites").returncode == 1
    assert project.statuses() == {"Good": "SUCCESS", "Bad": "FAILED"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "statement", ["import other", "exec(compile(open('other.py').read(), 'other.py', 'exec'), {})"]
)
def test_cases_that_are_imported_and_not_selected_are_named(project, statement):
    project.write(BAD, "other.py")
    project.write(f"{statement}\n{GOOD}")
    for command in (
        "kerncheck run suite.py",
        "kerncheck report",
        "kerncheck list suite.py",
        "pytest --kerncheck suite.py",
    ):
        assert "Left out: 1 test(s) of other.py" in project.shell(command).stdout


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 2])
def test_pytest_runs_the_project_s_paths_with_its_filters_baseline_and_gates(project, workers):
    project.write("def test_plain(): pass", "tests/test_plain.py")
    project.write(GOOD + BAD + BAD.replace("Bad", "Known") + BAD.replace("Bad", "Slow"), "suites/s.py")
    project.write("fail Known", "known")
    table = (
        "[tool.pytest.ini_options]\ntestpaths = ['tests']\n[tool.kerncheck]\npaths = ['suites']\nbaseline = 'known'\n"
    )
    project.write(table + "exclude = ['Slow']", "pyproject.toml")
    assert "1 failed, 2 passed, 1 xfailed" in project.shell(f"pytest --kerncheck -n{workers}").stdout
    project.write(GOOD, "suites/s.py")
    project.write(table + "strict = true\nsanitize = true", "pyproject.toml")
    run = project.shell(f"pytest --kerncheck -n{workers}")
    assert "WEAK Good" in run.stdout
    assert (run.returncode, "--strict: 1 case(s) have a weak check." in run.stdout) == (1, True)


@pytest.mark.parametrize("name", ["suite.py", "test_suite.py"])
def test_asserts_count_as_they_run_under_pytest(project, name):
    project.write('@test_case("T", dataset=make("N", [0, 1]))\ndef _(n):\n    for _ in range(n): assert n', name)
    run = project.shell(f"pytest --kerncheck {name}")
    assert "1 failed, 1 passed" in run.stdout
    assert "checked nothing" in run.stdout


@pytest.mark.parametrize("narrowing", ["--stop-on-error", "--filter=N=0", "--case=T@N=0"])
def test_a_failure_stands_until_its_case_has_run_again(project, narrowing):
    project.write('test_case("T", dataset=make("N", range(3)))(lambda n: expect(os.path.exists(f"mended{n}")))')
    project.cli("run", "suite.py")
    project.cli("run", "--last-failed", narrowing)
    Path("mended0").touch()
    assert project.cli("run", "--last-failed").returncode == 1
    assert list(project.statuses().values()) == ["SUCCESS", "FAILED", "FAILED"]


KERNEL_SUITE = """
import _reference
from kerncheck.backends.{backend} import Kernel, output
kernel = Kernel("k.txt", "k", include_dirs=["first", "second"])

@test_case("T", dataset=make("N", range(2)))
def _(n):
    kernel(y := output(1, np.int32), **{grid})
    if n and os.path.exists("stop"):
        while "T@N=0" not in open(".kerncheck/last.jsonl").read(): time.sleep(0.01)
        os.kill(os.getppid(), 9)
        time.sleep(60)
    validate(y, np.int32([_reference.ANSWER]))
"""


def test_resume_refuses_after_an_edit_to_source_that_the_suite_reads_itself(project):
    project.write("""
        from pathlib import Path
        from kerncheck.backends.cpu import Kernel
        one, two = (Kernel.from_source(Path("k.c").read_text().replace("N", n), "k") for n in "12")
        test_case("T")(lambda: expect((one(), two()) == (1, 2)))
    """)
    project.write("int k(void) { return N; }", "k.c")
    assert [project.cli("run", "suite.py", *more).returncode for more in ([], ["--resume"])] == [0, 0]
    project.write("int k(void) { return -N; }", "k.c")
    run = project.cli("run", "suite.py", "--resume")
    assert (run.returncode, "--resume: k.c has changed" in run.stdout) == (2, True)


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["cpu", "opencl"])
def test_resume_refuses_after_any_edit_and_names_the_file(project, backend):
    head = "void k(int *y)" if backend == "cpu" else "kernel void k(global int *y)"
    project.write(f'#include "n.h"\n{head} {{ *y = N; }}\n', "k.txt")
    project.write("#define N 1\n", "second/n.h")
    project.write("ANSWER = 1\n", "_reference.py")
    project.write(KERNEL_SUITE.format(backend=backend, grid={} if backend == "cpu" else {"global_size": 1}))
    stop = project.write("", "stop")
    assert project.cli("run", "suite.py", "--jobs=1").returncode == -9
    stop.unlink()
    for name in "k.txt", "second/n.h", "_reference.py", "first/n.h":
        before = Path(name).read_text() if Path(name).exists() else None
        project.write("\n", name)
        run = project.cli("run", "suite.py", "--resume")
        assert f"--resume: {name} has changed" in run.stdout
        assert run.returncode == 2
        Path(name).unlink() if before is None else Path(name).write_text(before)
    assert (
        project.shell("cd second; kerncheck run ../suite.py --resume --results=../.kerncheck/last.jsonl").returncode
        == 0
    )


def test_resume_goes_on_though_the_suite_generates_its_kernels(project):
    project.write("""
        import pathlib, tempfile
        from kerncheck.backends.cpu import Kernel
        @test_case("T")
        def _():
            with tempfile.TemporaryDirectory() as folder:
                (path := pathlib.Path(folder, "k.c")).write_text('#include "stdint.h"\\nvoid k(void) {}')
                expect(Kernel(path, "k")() is None)
    """)
    assert [project.cli("run", "suite.py", "--resume").returncode for _ in range(2)] == [0, 0]


REPORTS = ["--junit-file=out.xml", "--json-file=out.json", "--html-file=out.html", "--pretty-file=out.txt"]


@pytest.mark.slow
@pytest.mark.parametrize(("source", "option"), [("def (", "--jobs=1"), (GOOD, "--device=abacus")])
def test_no_report_outlives_a_run_that_cannot_start_and_the_failures_are_still_known(project, source, option):
    project.write(GOOD + BAD)
    project.cli("run", "suite.py", *REPORTS)
    project.write(source)
    for _ in range(2):
        assert project.cli("run", "suite.py", option, *REPORTS).returncode == 2
    for report in project.folder.glob("out.*"):
        assert "Good" not in report.read_text()
    assert JUnitXml.fromfile("out.xml").errors == 1
    assert "ended before the first case" in project.cli("report").stdout
    project.write(GOOD + BAD)
    project.cli("run", "--last-failed")
    assert project.statuses() == {"Bad": "FAILED"}


@pytest.mark.parametrize("option", ["--log-level=all", "--log-format=json", "--seed=1"])
def test_a_run_whose_reader_leaves_still_ends_and_reports(project, option):
    project.write('test_case("T", dataset=make("N", range(3000)))(lambda n: expect(n < 2999))')
    run = project.shell(f"(kerncheck run suite.py --junit-file=out.xml {option}; echo $? > code) | true")
    assert "Traceback" not in run.stdout
    assert (Path("code").read_text(), JUnitXml.fromfile("out.xml").failures) == ("1\n", 1)


@pytest.mark.parametrize("command", [["run"], ["run", "--jobs=0"], ["list"], ["mutate"], ["shrink"]])
@pytest.mark.parametrize(
    ("fault", "cause"), [("import ctypes; ctypes.string_at(0)", "SIGSEGV"), ("os._exit(0)", "code 0")]
)
def test_a_crash_at_import_names_the_file(project, command, fault, cause):
    project.write(GOOD, "a.py")
    project.write(fault, "b.py")
    run = project.cli(*command, ".")
    assert "b.py could not be loaded" in run.stdout
    assert cause in run.stdout
    assert run.returncode == 2


@pytest.mark.slow
def test_a_hang_at_import_is_ended_and_shown(project):
    project.write("time.sleep(100)")
    run = project.cli("run", "suite.py", "--timeout=1")
    assert "suite.py could not be loaded. It was ended after 15 s" in run.stdout
    assert "suite.py:2" in run.stdout
    assert run.returncode == 2


def test_skip_at_import_skips_the_file_s_cases(project):
    project.write(GOOD, "a.py")
    project.write(f'skip("no licence")\n{BAD}', "b.py")
    project.write(f'{BAD}skip("no licence")', "c.py")
    run = project.cli("run", ".")
    assert "SKIPPED 2 case(s): no licence" in run.stdout
    assert project.statuses() == {"Good": "SUCCESS", "b": "SKIPPED", "Bad": "SKIPPED"}


@pytest.mark.parametrize(
    "table", ["tools.kerncheck", "tool.KernCheck", "kerncheck", "tool.kern-check", "tool.kernchek"]
)
def test_a_misspelt_table_is_an_error(project, table):
    project.write(f"[{table}]\npaths = ['suites']", "pyproject.toml")
    run = project.cli("list")
    assert f"would not read [{table}]" in run.stdout
    assert run.returncode == 2


@pytest.mark.slow
def test_other_tables_that_mention_kerncheck_are_no_slip_and_the_header_says_what_runs(project):
    project.write("[tool.poetry.dependencies]\nkerncheck = {path = '.'}\n[tool.kerncheck-extras]", "pyproject.toml")
    project.write(GOOD, "my suite.py")
    assert "Paths = the bundled suites\n" in project.cli("run", "--filter=Negative$").stdout
    assert "Paths = 'my suite.py'\n" in project.cli("run", "my suite.py").stdout


@pytest.mark.parametrize("narrowing", ["--filter=D=1", "--exclude=A=0.*C=1", "--filter-id=20-150"])
def test_pairwise_covers_all_pairs_of_the_selected_rows(project, narrowing):
    project.write('test_case("T", dataset=combine(*(make(c, range(4)) for c in "ABCD")))(lambda **row: expect(True))')

    def rows(*flags):
        return [line.split("@")[1].split(":") for line in project.cli("list", "suite.py", *flags).stdout.splitlines()]

    def pairs(rows):
        return {pair for row in rows for pair in itertools.combinations(row, 2)}

    chosen, selected = rows(narrowing, "--pairwise"), rows(narrowing)
    assert pairs(chosen) == pairs(selected)
    assert len(chosen) < len(selected) / 2


@pytest.mark.parametrize(
    ("table", "option"), [("strikt = true", "--seed=1"), ("", "--filter=("), ("", "--last-failed")]
)
def test_no_report_outlives_a_run_that_is_refused(project, table, option):
    project.write(GOOD)
    project.write('[tool.kerncheck]\njunit-file = "out.xml"', "pyproject.toml")
    assert project.cli("run", "suite.py").returncode == 0
    project.write(f'[tool.kerncheck]\n{table}\njunit-file = "out.xml"', "pyproject.toml")
    assert project.cli("run", "suite.py", option).returncode != 0
    assert JUnitXml.fromfile("out.xml").errors == 1


def test_resume_with_other_paths_blames_no_file(project):
    project.write(f"import _beside\n{GOOD}", "mine/suite.py")
    project.write("", "mine/_beside.py")
    project.write(GOOD, "other/suite.py")
    project.cli("run", "mine")
    run = project.cli("run", "other", "--resume")
    assert (run.returncode, "is from another selection: it ran mine, not other." in run.stdout) == (2, True)


def test_resume_refuses_other_build_options(project):
    project.write(f"import kerncheck.backends.cpu\n{GOOD}")
    project.cli("run", "suite.py")
    assert "the variable CC has changed" in project.cli("run", "suite.py", "--resume", env={"CC": "cc -DV=2"}).stdout


@pytest.mark.slow
def test_a_case_that_is_only_configured_settles_no_failure(project):
    project.write('test_case("T", fixture=Fixture())(lambda: expect(False))')
    options = [["suite.py"], ["--last-failed", "--configure-only"], ["--last-failed"]]
    assert [project.cli("run", *arguments).returncode for arguments in options] == [1, 1, 1]


def test_last_failed_keeps_the_baseline(project):
    project.write(GOOD)
    project.write("fail Good", "known.txt")
    project.cli("run", "suite.py", "--baseline=known.txt")
    project.cli("run", "--last-failed")
    assert project.statuses() == {"Good": "UNEXPECTED_PASS"}


def test_last_failed_goes_on_without_a_case_that_is_gone(project):
    project.write(BAD + BAD.replace("Bad", "Gone"))
    project.cli("run", "suite.py")
    project.write(BAD)
    assert "1 earlier failure(s) did not run again" in project.cli("run", "--last-failed").stdout
    assert project.statuses() == {"Bad": "FAILED"}
    project.write(BAD.replace("False", "True"))
    assert project.cli("run", "--last-failed").returncode == 1


@pytest.mark.slow
def test_shards_share_out_the_last_failures(project):
    project.write('test_case("T", dataset=make("N", range(2)))(lambda n: expect(os.path.exists("mended")))')
    project.shell("kerncheck run suite.py --results=1; cp 1 2; touch mended")
    assert [project.cli("run", "--last-failed", f"--results={n}", f"--shard={n}/2").returncode for n in "12"] == [0, 0]
    assert [project.cli("report", *files).returncode for files in ("12", "1")] == [0, 1]


@pytest.mark.slow
def test_the_failures_of_a_second_run_count_until_they_are_mended_or_a_new_run_starts(project):
    project.write(GOOD)
    project.write('test_case("Bad")(lambda: expect(os.path.exists("mended")))', "bad.py")
    project.cli("run", "suite.py")
    with Path(".kerncheck/last.jsonl").open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        project.cli("run", "bad.py")
    (second,) = map(str, Path(".kerncheck").glob("run-*.jsonl"))
    for command, code in (["report"], 1), (["run", "--last-failed"], 5):
        run = project.cli(*command)
        assert (run.returncode, second in run.stdout) == (code, True)
    failing = Path(second).read_text()
    project.shell(f"touch mended; kerncheck run --last-failed --results={second}")
    assert project.cli("report").returncode == 0
    Path(second).write_text(failing)
    assert project.shell("kerncheck run suite.py && kerncheck report").returncode == 0
    assert Path(second).read_text() == failing


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "second", "is_settled"),
    [
        ("--sanitize", "--no-sanitize", False),
        ("--under=tiny", "--no-stress", False),
        ("--under=wide", "--under=tiny", False),
        ("--iterations=3", "--iterations=2", False),
        ("--threads=2", "--threads=1", False),
        ("--timeout=50", "--timeout=60", False),
        ("--set=N=2", "--set=N=3", False),
        ("--strict", "--no-strict", False),
        ("--no-stress --under=tiny --iterations=2", "--stress --iterations=3 --timeout=60 --seed=1", True),
    ],
)
def test_a_pass_with_laxer_flags_settles_no_failure(project, first, second, is_settled):
    project.write('test_case("T", dataset=make("N", [1]))(lambda n: expect(os.path.exists("passes")))')
    run = "kerncheck run --jobs=0 --case=T@N=1"
    project.shell(f"{run} suite.py --seed=1 {first}")
    Path("passes").touch()
    for _ in range(1 if is_settled else 2):  # the second reads what the first has kept
        done = project.shell(f"{run} --last-failed {second}")
        assert (done.returncode, "still has them" in done.stdout) == (int(not is_settled), not is_settled)
    Path("passes").unlink()
    assert project.shell(f"{run} --last-failed").returncode == (5 if is_settled else 1)
    if not is_settled:
        header = project.stored()[0]
        assert header.get("strict") if first == "--strict" else first in header["rerun"]
