"""What a case starts belongs to it, and no case changes another."""

import pytest

HELPERS = """
import concurrent.futures as futures, ctypes, multiprocessing, threading
def wrong(_=0): validate(np.ones(2), np.zeros(2))
def right(_=0): validate(np.ones(2), np.ones(2))
def broken(_=0): raise ValueError("planted")
def false(_=0): assert _
def required(_=0): require(_)
def joined(worker): worker.start(); worker.join()
spawn = multiprocessing.get_context("spawn")
"""


def statuses(project, bodies, *options, prelude=HELPERS):
    cases = (f'@test_case("T{number}")\ndef _():\n    {body}\n' for number, body in enumerate(bodies))
    project.write(prelude + "".join(cases))
    run = project.cli("run", "suite.py", "--timeout=60", *(options or ["--jobs=1"]))
    assert "Executed" in run.stdout, run.stdout
    return dict(zip(bodies, project.statuses().values(), strict=True))


@pytest.mark.parametrize("jobs", [0, 1])
def test_what_fails_in_a_thread_or_a_child_process_fails_its_case(project, jobs):
    wanted = {
        "expect(1); joined(threading.Thread(target=broken))": "CRASHED",
        "expect(1); joined(threading.Thread(target=false))": "FAILED",
        "expect(1); joined(threading.Thread(target=skip, args=['no']))": "SKIPPED",
        "expect(1); threading.Timer(0.1, wrong).start()": "FAILED",
        "expect(1); futures.ThreadPoolExecutor().submit(broken)": "CRASHED",
        "expect(1); futures.ProcessPoolExecutor(1).map(false, [0])": "FAILED",
        "expect(1); (pool := multiprocessing.Pool(1)).map(wrong, [0])": "FAILED",
        "expect(1); (pool := multiprocessing.Pool(1)).map(required, [0])": "FAILED",
        "expect(1); (pool := multiprocessing.Pool(1)).apply_async(broken)": "CRASHED",
        "expect(1); joined(multiprocessing.Process(target=broken))": "CRASHED",
        "expect(1); joined(spawn.Process(target=wrong))": "FAILED",
        "expect(1); os.wait() if os.fork() else broken()": "FAILED",
        "expect(1); ctypes.CFUNCTYPE(None)(false)()": "FAILED",
        "(pool := multiprocessing.Pool(1)).map(right, [0])": "SUCCESS",
        "threading.Timer(0.1, right).start()": "SUCCESS",
        "expect(futures.ThreadPoolExecutor().submit(broken).exception())": "SUCCESS",
        "joined(child := multiprocessing.Process(target=broken)); expect(child.exitcode)": "SUCCESS",
        "expect(1); os.wait() if os.fork() else sys.exit(0)": "SUCCESS",
    }
    assert statuses(project, wanted, f"--jobs={jobs}") == wanted


@pytest.mark.slow
@pytest.mark.parametrize("jobs", [0, 1])
@pytest.mark.parametrize("kind", ["threading.Thread", "multiprocessing.Process"])
def test_work_that_outlives_its_case_makes_it_weak_and_spares_the_next(project, jobs, kind):
    prelude = HELPERS + "def late():\n    while not os.path.exists('go'): time.sleep(0.01)\n    wrong()\n"
    bodies = [f"expect(1); {kind}(target=late).start()", "expect(1); open('go', 'w'); time.sleep(0.5)"]
    assert set(statuses(project, bodies, f"--jobs={jobs}", prelude=prelude).values()) == {"SUCCESS"}
    assert project.stored()[1][0]["weak"][0]["kind"] == "left_running"


@pytest.mark.slow
def test_pools_that_cases_share_report_to_the_case_that_uses_them(project):
    prelude = HELPERS + "threads, processes = futures.ThreadPoolExecutor(1), multiprocessing.Pool(1)\n"
    wanted = {
        "threads.submit(right).result()": "SUCCESS",
        "expect(1); threads.submit(wrong).result()": "FAILED",
        "processes.map(right, [0])": "SUCCESS",
        "expect(1); processes.map(wrong, [0])": "FAILED",
    }
    assert statuses(project, wanted, prelude=prelude) == wanted


@pytest.mark.parametrize("jobs", [0, 1])
def test_each_case_finds_its_process_as_new(project, jobs):
    prelude = "import ctypes, io, tempfile, warnings\nhere, one = os.getcwd(), 1.0\n"
    changes = [
        "os.chdir(folder := tempfile.mkdtemp()); os.rmdir(folder)",
        "np.seterr(all='raise')",
        "warnings.simplefilter('error')",
        "os.environ['LEFT'] = '1'; del os.environ['PATH']",
        "sys.stdout.close()",
        "sys.stderr = io.StringIO()",
        "ctypes.CDLL(None).fesetround(0xC00)",
    ]
    as_new = (
        "print(np.ones(1) / 0); assert os.getcwd() == here and 'LEFT' not in os.environ and os.environ['PATH']; "
        "assert sys.stderr.fileno() == 2 and one / 10 == 0.1"
    )
    bodies = [body for change in changes for body in (f"expect(1); {change}", f"{as_new}  # after {change}")]
    seen = statuses(project, bodies, f"--jobs={jobs}", "--log-level=all", prelude=prelude)
    assert seen == dict.fromkeys(bodies, "SUCCESS")


@pytest.mark.parametrize(
    "kernel",
    [
        'Kernel.from_source("void k(void) {}", "k", options=["-ffast-math"])',
        'Kernel.from_source("void k(void) { __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040); }", "k")',
    ],
)
def test_a_kernel_that_flushes_subnormals_changes_no_verdict(project, kernel):
    compare = "validate(np.float32([0]), np.float32([1e-40]))"
    bodies = [f"{kernel}(); {compare}", compare, "assert np.float32([1e-40])[0] == 0"]
    assert set(statuses(project, bodies, prelude="from kerncheck.backends.cpu import Kernel\n").values()) == {"FAILED"}


def test_outputs_that_are_made_at_import_are_as_new_for_each_case(project):
    prelude = (
        "from kerncheck.backends.cpu import Kernel, inout, output\n"
        'add = Kernel.from_source("void k(int *y, int *sum) { *y = 7; *sum += 1; }", "k")\n'
        "y, total, computed = output(1, np.int32), inout(np.int32([0])), output(1, np.int32)\n"
        "add(computed, inout(total))\n"
    )
    wanted = {
        "add(y, total); validate([y, total], [np.int32([7]), np.int32([1])])": "SUCCESS",
        "validate(y, np.int32([7]))": "FAILED",
        "validate([total, computed], [np.int32([0]), np.int32([7])])": "SUCCESS",
    }
    assert statuses(project, wanted, prelude=prelude) == wanted


def test_a_suite_that_changes_folder_as_it_loads_keeps_it_for_its_cases(project):
    project.write("", "deep/data")
    project.write(
        'os.chdir(os.path.dirname(__file__))\ntest_case("T")(lambda: expect(os.path.exists("data")))', "deep/s.py"
    )
    assert project.cli("run", "deep/s.py").returncode == 0
    assert project.statuses() == {"T": "SUCCESS"}


def test_a_late_import_finds_the_suite_s_own_neighbour(project):
    for name in "ab":
        project.write(f"NAME = {name!r}", f"{name}/_helper.py")
        project.write(
            f"@test_case({name!r})\ndef _():\n    import _helper\n    assert _helper.NAME == {name!r}", f"{name}/s.py"
        )
    assert project.cli("run", "a", "b", "--jobs=1").returncode == 0


def test_a_quiet_exit_in_the_runner_s_own_process_is_not_green(project):
    project.write('test_case("T")(lambda: os._exit(0))')
    assert project.cli("run", "suite.py", "--jobs=0").returncode == 1
    assert project.shell("pytest --kerncheck suite.py").returncode == 1
