"""How a target is reached, and what happens when a kernel or the connection fails there."""

import subprocess
import time

import pytest

from kerncheck.framework.cli.project import project_targets
from kerncheck.framework.model.errors import UsageError

SUITE = """
from kerncheck.backends.cpu import Kernel, output
kernel = Kernel.from_source('''#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
void k(const unsigned char *x, unsigned char *y, int n, int fault) {
    for (int i = 0; i < n; i++) y[i] = x[i];
    printf("fault %d\\\\n", fault);
    if (fault == 1) *(volatile int *)0 = 1;
    if (fault == 2) for (;;) sleep(1);
    if (fault == 3) exit(0);
}''', "k")

def copy(fault=0, size=1024):
    x, y = np.arange(size).astype(np.uint8), output(size, np.uint8)
    kernel(x, y, size, fault)
    validate(y, x)
"""
FAULTS = f"""{SUITE}
test_case("Fault", dataset=make("Fault", [0, 1, 10, 2, 20, 3, 30]))(lambda fault: copy(fault))
"""
# It counts its connections in a file, and notes the process of the latest.
COUNTED = """#!/bin/sh
echo $$ >> connections
[ -e refuse ] && { echo "no route to the board" >&2; exit 255; }
TMPDIR="$PWD/on the board" exec "$@"
"""
# By way of `tail`, since `--resume` refuses to go on if a file that the suite has opened has changed.
CUT = "os.killpg(int(os.popen('tail -n 1 connections').read()), 15)"


def connections(board):
    return len((board.project.folder / "connections").read_text().split())


@pytest.mark.slow
@pytest.mark.parametrize("way", ["ssh", "adb"])
def test_a_crash_or_a_hang_costs_one_case_and_leaves_nothing(board, way, request):
    board.reach_by_ssh(request.getfixturevalue("ssh")) if way == "ssh" else board.reach_by_adb()
    board.project.write(FAULTS)
    run = board.run("suite.py", "--timeout=3", "--jobs=1")
    statuses = list(board.project.statuses().values())
    assert statuses == ["SUCCESS", "CRASHED", "SUCCESS", "TIMEOUT", "SUCCESS", "CRASHED", "SUCCESS"], run.stdout
    assert "Its process on board died of SIGSEGV" in run.stdout
    assert "fault 1" in run.stdout
    assert board.is_clean()


@pytest.mark.slow
def test_a_crash_costs_one_case_without_workers_too(board):
    board.project.write(FAULTS)
    board.run("suite.py", "--jobs=0", "--filter==1")
    assert list(board.project.statuses().values()) == ["CRASHED", "SUCCESS"]


@pytest.mark.slow
def test_a_crash_is_its_own_cases_whatever_that_catches(board):
    board.project.write(f"""{SUITE}
stray = Kernel.from_source('''#include <pthread.h>
#include <unistd.h>
static void *later(void *unused) {{ usleep(20000); return *(void *volatile *)0; }}
void k(int forks) {{
    pthread_t thread;
    int ends[2];
    if (!forks) pthread_create(&thread, 0, later, 0);
    else if (pipe(ends), close(ends[0]), write(ends[1], "", 1), !fork()) sleep(60), _exit(0);
}}''', "k")

@test_case("Caught", dataset=make("Then", ["passes", "skips"]))
def _(then):
    try:
        copy(1)
    except Exception:
        copy() if then == "passes" else skip("it is not supported")

test_case("Late")(lambda: (copy(), stray(0), time.sleep(1)))
test_case("Innocent")(lambda: (stray(1), copy()))
""")
    board.run("suite.py", "--jobs=1")
    expected = {
        "Caught@Then=passes": "CRASHED",
        "Caught@Then=skips": "CRASHED",
        "Late": "CRASHED",
        "Innocent": "SUCCESS",
    }
    assert board.project.statuses() == expected
    assert board.is_clean()


@pytest.mark.slow
def test_a_compiler_may_have_a_wrapper_and_options(board):
    board.reach_by(["env"], cc="env cc -fvisibility=hidden -std=c99 -Werror -D_DEFAULT_SOURCE")
    board.project.write(f"{SUITE}\ntest_case('Copy')(lambda: copy())")
    run = board.run("suite.py")
    assert run.returncode == 0, run.stdout


@pytest.mark.slow
def test_a_killed_runner_leaves_nothing(board, ssh):
    board.reach_by_ssh(ssh)
    board.project.write(f"{SUITE}\ntest_case('Hang')(lambda: (copy(), open('started', 'w'), copy(2)))")
    with board.project.start(["kerncheck", "run", "suite.py", "--device=board"]) as process:
        while process.poll() is None and not (board.project.folder / "started").exists():
            time.sleep(0.05)
        assert any(board.home.iterdir())
        process.kill()
    assert board.is_clean()


@pytest.mark.slow
def test_what_a_login_prints_is_ignored(board):
    board.reach_by_script("#!/bin/sh\nprintf 'Welcome\\r\\nR...\\377 ready'; echo tired >&2; \"$@\"; echo Goodbye\n")
    board.project.write(f"{SUITE}\ntest_case('Large')(lambda: copy(size=20_000_000))")
    assert board.run("suite.py").returncode == 0


@pytest.mark.slow
def test_a_terminal_is_refused(board, ssh):
    board.reach_by([ssh[0], "-tt", *ssh[1:]])
    board.project.write(FAULTS)
    run = board.run("suite.py")
    assert run.returncode == 2
    assert "makes a terminal" in run.stdout


@pytest.mark.slow
def test_a_compiler_for_another_machine_is_named(board, emulated):
    emulated("riscv64")
    board.reach_by(["env"], cc="riscv64-linux-gnu-gcc")
    board.project.write(FAULTS)
    run = board.run("suite.py")
    assert run.returncode == 2
    assert "`riscv64-linux-gnu-gcc` builds for that machine" in run.stdout


@pytest.mark.slow
@pytest.mark.parametrize("jobs", [0, 1])
def test_a_lost_connection_is_made_again_once(board, jobs):
    """Not even a case that swallows the error, or is expected to fail, gets a result from it."""
    board.reach_by_script(COUNTED)
    board.project.write(f"""{SUITE}
@test_case("Cut")
def _():
    if not os.path.exists("was_cut"):
        open("was_cut", "w").close()
        {CUT}
        try:
            copy()
        except BaseException:
            skip("it was swallowed")
    copy()
""")
    assert board.run("suite.py", f"--jobs={jobs}").returncode == 0
    assert (board.project.statuses(), connections(board)) == ({"Cut": "SUCCESS"}, 2)


@pytest.mark.slow
@pytest.mark.parametrize("after_the_cut", ["pass", "open('refuse', 'w').close()"])
def test_a_second_loss_ends_the_run_and_resuming_loses_nothing(board, after_the_cut):
    board.reach_by_script(COUNTED)
    board.project.write(f"""{SUITE}
@test_case("Cut", dataset=make("Number", range(6)))
def _(number):
    if number == 3 and subprocess.call(["test", "-e", "mended"]):
        {CUT}
        {after_the_cut}
    copy()
import subprocess
""")
    run = board.run("suite.py", "--jobs=1")
    assert (run.returncode, connections(board)) == (2, 2)
    assert "There is no connection to board" in run.stdout
    assert list(board.project.statuses().values()) == ["SUCCESS"] * 3
    subprocess.run("touch mended; rm -f refuse", shell=True, check=True)
    assert board.run("suite.py", "--resume").returncode == 0
    assert list(board.project.statuses().values()) == ["SUCCESS"] * 6
    assert board.is_clean()


@pytest.mark.slow
def test_killing_ssh_in_mid_run_loses_nothing(board, ssh):
    board.reach_by_ssh(ssh)
    board.project.write(f"{SUITE}\ntest_case('Many', dataset=make('Size', range(1, 2001)))(lambda size: copy(0, size))")
    results = board.project.folder / ".kerncheck/last.jsonl"
    with board.project.start(["kerncheck", "run", "suite.py", "--device=board", "--seed=1"]) as process:
        while process.poll() is None and not (results.exists() and results.stat().st_size > 30_000):
            time.sleep(0.01)
        while process.poll() is None:
            subprocess.run(["pkill", "-9", "-f", f"^ssh .*{board.home}"], check=False)
        assert process.returncode == 2
    assert 0 < len(board.project.statuses()) < 2000
    assert board.run("suite.py", "--resume").returncode == 0
    assert list(board.project.statuses().values()) == ["SUCCESS"] * 2000
    assert board.is_clean()


@pytest.mark.slow
@pytest.mark.parametrize("size", [5_000, 1_000_000], ids=["in the agent", "in a launch"])
def test_a_connection_that_fails_in_one_direction_is_no_crash(board, size):
    board.reach_by_script(f'#!/bin/sh\nstdbuf -o0 head -c {size} | "$@"\n')
    board.project.write(f"{SUITE}\ntest_case('Large')(lambda: copy(size=2_000_000))")
    run = board.run("suite.py")
    assert run.returncode == 2
    assert "There is no connection to board" in run.stdout
    assert "CRASHED" not in run.stdout


@pytest.mark.slow
def test_a_silent_connection_is_no_hang(board):
    board.reach_by_script(COUNTED)
    board.project.write(f"""{SUITE}
from kerncheck.backends.target import link
link._SECONDS_OF_SILENCE = 4

@test_case("Frozen")
def _():
    if not os.path.exists("was_frozen"):
        open("was_frozen", "w").close()
        {CUT.replace("15", "19")}
    copy()
""")
    assert board.run("suite.py", "--timeout=2").returncode == 0
    assert connections(board) == 2


@pytest.mark.slow
def test_pytest_stops_when_a_target_cannot_be_reached(board):
    board.reach_by(["false"])
    board.project.write(FAULTS)
    run = board.project.shell(["pytest", "--kerncheck", "--kerncheck-device=board", "suite.py"])
    assert run.returncode == 2
    assert "There is no connection to board" in run.stdout


@pytest.mark.slow
def test_a_target_is_left_alone_unless_it_is_named(board):
    board.reach_by_script(COUNTED)
    board.project.write(f"{SUITE}\ntest_case('Copy')(lambda: copy())")
    assert board.project.cli("run", "suite.py", "--device=cpu:0").returncode == 0
    assert board.project.cli("run", "suite.py", "--device=bo").returncode == 2
    assert not (board.project.folder / "connections").exists()
    (board.project.folder / "refuse").touch()
    assert "no route to the board" in board.project.cli("devices").stdout


@pytest.mark.slow
def test_a_built_library_takes_its_own_libraries_along(board):
    board.project.write("int inner(void) { return 5; }", "lib/inner.c")
    board.project.write("int inner(void); int outer(void) { return inner() + 1; }", "lib/outer.c")
    build = "cd lib; cc -shared inner.c -o libinner.so; cc -shared outer.c -o libouter.so -L. -linner '-Wl,-R$ORIGIN'"
    board.project.shell(build)
    board.project.write("""
        from kerncheck.backends.cpu import Kernel
        test_case("Outer")(lambda: expect(Kernel.from_library("lib/libouter.so", "int outer(void)")() == 6))
    """)
    assert board.run("suite.py").returncode == 0


@pytest.mark.slow
def test_the_clock_is_the_targets_own(board):
    board.reach_by_script('#!/bin/sh\n"$@" | while sleep 0.05; dd bs=1M count=1 status=none >$$; do '
                          "[ -s $$ ] && cat $$ || break; done\n")  # fmt: skip
    board.project.write(f"{SUITE}\ntest_case('Timed')(lambda: copy())")
    board.run("suite.py", "--instruments=wall_clock_timer_ms", "--no-stress", "--iterations=3")
    (measurement,) = board.project.stored()[1][0]["measurements"].values()
    assert 0 < min(measurement["raw"]) < 40


@pytest.mark.slow
def test_the_sanitizers_run_on_a_target(board):
    board.project.write(f"""{SUITE}
test_case("Stray")(lambda: kernel(np.zeros(8, np.uint8), output(16, np.uint8), 9, 0))
""")
    assert "1 byte(s) at byte 8 of `x`, which has 8" in board.run("suite.py", "--sanitize").stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("backend", "text", "grid"),
    [
        ("cpu", "void k(int *x, int *y) { *y = *x; }", None),
        ("opencl", "kernel void k(global int *x, global int *y) { local int t[9]; t[*x] = 3; *y = t[3]; }", 1),
    ],
)
def test_a_launch_makes_one_round_trip(board, backend, text, grid):
    board.project.write(f"""
        from unittest import mock
        from kerncheck.backends.{backend} import Kernel, output
        from kerncheck.backends.target.link import Link
        kernel = Kernel.from_source({text!r}, "k")

        @test_case("Trips")
        def _():
            for _ in "building", "built":
                with mock.patch.object(Link, "exchange", autospec=True, side_effect=Link.exchange) as exchange:
                    kernel(x := np.int32([3]), y := output(1, np.int32), global_size={grid})
                validate(y, x)
            expect_equal(exchange.call_count, 1)
    """)
    run = board.run("suite.py")
    assert run.returncode == 0, run.stdout


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[tool.kerncheck]\ntargets = 'board'", "each target needs a table"),
        ("[tool.kerncheck.targets]\nrun = ['ssh', 'b']", "each target needs a table"),
        ("[tool.kerncheck.targets.b]\ncc = 'cc'", "needs a command for run"),
        ("[tool.kerncheck.targets.b]\nrun = ['ssh', 1]", "needs a command for run"),
        ("[tool.kerncheck.targets.b]\nrun = 'ssh b'\ncc = '\"cc'", "needs a command for cc"),
        ("[tool.kerncheck.targets.b]\nrun = 'ssh b'\nCC = 'cc'", "Did you mean 'cc'"),
        ("[tool.kerncheck.targets.'a:b']\nrun = 'ssh b'", "has no space or colon"),
    ],
)
def test_a_faulty_table_is_explained(project, text, message):
    project.write(text, "pyproject.toml")
    with pytest.raises(UsageError, match=message):
        project_targets()


def test_a_command_may_be_text_and_its_program_starts_at_the_project(project, monkeypatch):
    project.write("[tool.kerncheck.targets.aarch64]\nrun = \"'my tools/adb' -s 1 shell\"", "pyproject.toml")
    monkeypatch.chdir(project.write("", "below/file").parent)
    (target,) = (target for target in project_targets() if target.name == "aarch64")
    assert (target.run, target.cc) == ((str(project.folder / "my tools/adb"), "-s", "1", "shell"), ("cc",))
