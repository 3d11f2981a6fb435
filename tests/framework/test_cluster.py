import json
import time

import pytest

pytestmark = pytest.mark.slow

SUITE = """
from pathlib import Path

@test_case("Case", DatasetMode.ALL, make("N", range(200)), timeout=3)
def _(n, rng):
    time.sleep(60 if n == 150 else 0.02)
    if n == 60 and "ON_THE_CLUSTER" in os.environ and not Path("killed").exists():
        Path("killed").touch()
        os.kill(os.getppid(), 9)
        time.sleep(1)
    if n == 20:
        os.abort()
    expect_equal(rng.random() * (n % 50 == 3), 0)
"""
MATRIX_SUITE = """
from kerncheck.backends.opencl import backend
test_case("T")(lambda rng: expect_equal(f"{rng.random()} on {backend.device.name}", ""))
"""
KERNEL_SUITE = """
from _reference import ANSWER
from kerncheck.backends.cpu import Kernel, output
test_case("T")(lambda: (Kernel("k.c", "k")(y := output(1, np.int32)), expect(y[0] == ANSWER)))
"""


@pytest.fixture
def cluster(project):
    """The address of a scheduler with two workers, on loopback."""
    local = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0", "--scheduler-file=dask.json"]
    with (project.folder / "dask.log").open("w") as log:
        processes = [project.start(["dask", "scheduler", "--port=0", *local], stdout=log)]
        for _ in range(2):
            command = ["dask", "worker", "--nthreads=1", "--no-nanny", *local]
            processes.append(project.start(command, {"ON_THE_CLUSTER": "1"}, stdout=log))
    try:
        for _ in range(600):
            if (project.folder / "dask.log").read_text().count("Registered to") == 2:
                break
            time.sleep(0.1)
        yield json.loads((project.folder / "dask.json").read_text())["address"], processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_gives_the_same_records_though_a_worker_is_killed(project, cluster):
    address, workers = cluster
    project.write(SUITE)
    runs = []
    for where in f"--scheduler={address}", "--jobs=2":
        run = project.cli("run", "suite.py", "--seed=1", where)
        assert "(194 passed, 0 expected failures, 4 failed, 2 crashed" in run.stdout
        runs.append([{**record, "seconds": 0} for record in project.stored()[1]])
    assert runs[0] == runs[1]
    assert {worker.poll() for worker in workers} == {None, -9}


def test_a_cluster_runs_the_whole_matrix(project, cluster):
    project.write(MATRIX_SUITE)
    runs = []
    for where in f"--scheduler={cluster[0]}", "--jobs=1":
        project.cli("run", "suite.py", "--device=pocl", "--device=Intel(R) OpenCL", "--seed=1", "--seeds=2", where)
        runs.append([line["failures"][0]["text"] for line in project.stored()[1] if "id" in line])
    assert runs[0] == runs[1]
    assert len(set(runs[0])) == 4


def test_a_bad_address_is_a_clear_error(project):
    project.write(SUITE)
    run = project.cli("run", "suite.py", "--scheduler=nonsense://127.0.0.1:1")
    assert (run.returncode, "cannot reach" in run.stdout, "Traceback" in run.stdout) == (2, True, False)


@pytest.mark.parametrize("edited", ["k.c", "_reference.py"])
def test_a_worker_with_another_kernel_or_reference_is_refused(project, cluster, edited):
    """The runner's folder is gone for the workers, so they use their own."""
    address, _ = cluster
    for folder in "", "runner/":
        project.write("void k(int *y) { *y = 1; }", f"{folder}k.c")
        project.write("ANSWER = 1", f"{folder}_reference.py")
        project.write(KERNEL_SUITE, f"{folder}suite.py")
    with (project.folder / "runner" / edited).open("a") as file:
        file.write("\n")
    elsewhere = "import pathlib; pathlib.Path.cwd = classmethod(lambda cls: cls('/nowhere'))"
    program = f"{elsewhere}; from kerncheck.framework.cli.main import main; main()"
    run = project.shell(f'cd runner; python -c "{program}" run suite.py --scheduler={address}')
    assert f"runner/{edited} than the runner" in run.stdout
    assert run.returncode == 2
