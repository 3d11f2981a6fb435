"""A result counts only with the files, variables and packages that its case has read."""

from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

READER = """
import subprocess
import ops
AT_IMPORT = open("at_import.txt").read()

@test_case("T", dataset=make("N", range(2)))
def _(n):
    subprocess.run("true", env={**os.environ, "OWN": "1"})
    os.environ["SET"] = str(time.time())
    with open("log", "a") as log:
        print(os.environ["SET"], open("/proc/uptime").read(), os.getenv("SCALE"), file=log)
    expect(open("log").read() and np.loadtxt("data.txt") == 1)
"""
COUNTING = """
from pathlib import Path
import subprocess
from kerncheck.backends.cpu import Kernel
subprocess.run("date +%N > at_import.txt", shell=True)
Path("at_import.txt").read_text()

@test_case("T", dataset=make("N", range(4)))
def _(n):
    Path("count").write_text(Path("count").read_text() + ".")
    Path("own.c").write_text(f"int k(void) {{ return {n}; }}")
    subprocess.run(f"sed s/{n}/-{n}/ own.c > made.c", shell=True)
    expect((Kernel("own.c", "k")(), Kernel("made.c", "k")()) == (n, -n))
"""


@pytest.mark.parametrize("jobs", ["--jobs=0", "--jobs=2"])
def test_resume_notices_what_a_suite_reads_by_itself(project, jobs):
    project.write(READER)
    for name in "at_import.txt", "data.txt", "site-packages/ops/kernel.cl", "site-packages/ops/__init__.py":
        project.write("1", name)
    project.write("", "site-packages/other/__init__.py")
    environment = {"SCALE": "a secret", "PYTHONUSERBASE": "user", "UNREAD": "1"}
    site = project.shell("python -m site --user-site", env=environment).stdout.strip()
    project.shell(f"mkdir -p {Path(site).parent}; mv site-packages {site}")
    environment |= {"PYTHONUSERBASE": str(project.folder / "user"), "PYTHONPATH": str(project.folder / site)}

    def resumed(**changes):
        run = project.cli("run", "suite.py", "--resume", jobs, env=environment | changes)
        return run.returncode, run.stdout.partition(" has changed")[0].partition("Error: --resume: ")[2]

    assert resumed() == (0, "")
    assert "secret" not in Path(".kerncheck/last.jsonl").read_text()
    project.write("2", f"{site}/other/__init__.py")
    assert resumed(UNREAD="2") == (0, "")
    assert resumed(SCALE="2") == (2, "the variable SCALE")
    for name in "at_import.txt", "data.txt":
        project.write("2", name)
        assert resumed() == (2, name)
        project.write("1", name)
    project.write("2", f"{site}/ops/kernel.cl")
    assert resumed() == (2, "the package ops")


def test_a_suite_that_makes_its_own_files_stays_green(project):
    project.write(COUNTING)
    project.write("", "count")
    for shard in "12":
        assert project.cli("run", "suite.py", "--jobs=1", f"--shard={shard}/2", f"--results={shard}").returncode == 0
    assert project.cli("report", "1", "2").returncode == 0


@pytest.mark.parametrize("kernel", ['Kernel("k.c", "k")', 'Kernel.from_source(open("k.c").read(), "k")'])
def test_an_edit_in_mid_run_leaves_the_results_incomplete(project, kernel):
    project.write("int k(void) { return 1; }", "k.c")
    project.write(f"""
        from kerncheck.backends.cpu import Kernel
        @test_case("T", dataset=make("N", range(2)))
        def _(n):
            if n: os.system("sed -i s/1/2/ k.c")
            expect({kernel}() > 0)
    """)
    run = project.cli("run", "suite.py", "--jobs=1", "--junit-file=junit.xml")
    assert (run.returncode, "k.c was not the same" in Path("junit.xml").read_text()) == (1, True)


@pytest.mark.parametrize("entry", ["skip Bad", "fail:expectation Bad"])
def test_resume_goes_by_today_s_baseline(project, entry):
    project.write('test_case("Bad")(lambda: expect(False)); test_case("Good")(lambda: expect(True))')
    project.write(entry, "known.txt")
    command = "run", "suite.py", "--resume", "--baseline=known.txt"
    assert [project.cli(*command).returncode for _ in range(2)] == [0, 0]
    project.write("", "known.txt")
    assert [project.cli(*command).returncode, project.cli("report").returncode] == [1, 1]


def test_shards_may_be_built_by_unlike_compilers(project, tmp_path_factory):
    project.write("""
        from kerncheck.backends.cpu import Kernel
        @test_case("T", dataset=make("N", range(2)))
        def _(n): expect(Kernel.from_source("int k(void) { return 1; }", "k")() == 1)
    """)
    (compiler := tmp_path_factory.mktemp("toolchain") / "bin/cc").parent.mkdir()
    for shard in 1, 2:
        compiler.write_text(f'#!/bin/sh\n# build {shard}\nexec gcc "$@"\n')
        compiler.chmod(0o755)
        arguments = "--seed=1", f"--shard={shard}/2", f"--results={shard}.jsonl"
        assert project.cli("run", "suite.py", *arguments, env={"CC": str(compiler)}).returncode == 0
    assert project.cli("report", "1.jsonl", "2.jsonl").returncode == 0
