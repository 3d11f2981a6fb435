import json
import time

import pytest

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


def test_a_bad_address_is_a_clear_error(project):
    project.write(SUITE)
    run = project.cli("run", "suite.py", "--scheduler=nonsense://127.0.0.1:1")
    assert (run.returncode, "cannot reach" in run.stdout, "Traceback" in run.stdout) == (2, True, False)
