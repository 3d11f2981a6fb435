import os
import sys
from pathlib import Path

import pytest

from kerncheck.framework.case.backend import Backend, Device
from kerncheck.framework.model.errors import MachineError, Skipped


class Pretend(Backend):
    name, advice = "pretend", "Install it."

    def __init__(self, *devices):
        self.devices = devices

    def list_devices(self):
        return list(self.devices)

    def open(self, device):
        self.opened = device

    def probe(self):
        if "broken" in self.opened.name:
            raise RuntimeError("unknown target CPU")


@pytest.mark.parametrize(
    ("devices", "default"),
    [
        ([Device("cpu"), Device("gpu", is_gpu=True)], "gpu"),
        ([Device("broken cpu"), Device("cpu"), Device("broken gpu", is_gpu=True)], "cpu"),
    ],
)
def test_the_default_is_a_gpu_and_else_a_device_that_works(devices, default):
    backend = Pretend(*devices)
    backend.require_device()
    assert backend.device.name == default


def test_with_no_device_a_case_is_skipped_with_advice():
    with pytest.raises(Skipped, match="Install it"):
        Pretend().require_device()


def test_a_broken_device_is_an_error_with_the_probe_s_traceback():
    with pytest.raises(MachineError, match=r"(?s)broken is listed, but fails: unknown target CPU.*line \d+, in probe"):
        Pretend(Device("broken")).require_device()


def test_a_case_runs_under_each_wrapper_until_one_fails(project):
    source = """
        from kerncheck.backends.cpu import backend
        type(backend).wrappers = lambda self: [["env", "TOOL=first"], ["env", "TOOL=second"]]

        @test_case("Case", DatasetMode.ALL, make("Fails", ["nowhere", "first", "second", "dies"]))
        def _(fails):
            print("under", os.environ["TOOL"])
            with open(fails, "a") as log:
                print(os.environ["TOOL"], file=log)
            if fails == "dies":
                os.abort()
            expect(fails != os.environ["TOOL"])
    """
    project.cli("run", project.write(source))
    records = project.stored()[1]
    assert [record["status"] for record in records] == ["SUCCESS", "FAILED", "FAILED", "CRASHED"]
    assert records[2]["output"] == "under second"
    tools = [(project.folder / name).read_text().split() for name in ("nowhere", "first", "second")]
    assert tools == [["first", "second"], ["first"], ["first", "second"]]


def test_optional_backends_import_nothing_until_they_are_used(project):
    code = "import sys, kerncheck.backends.cuda, kerncheck.backends.pytorch as p; p.Function(len); print(*sys.modules)"
    assert not {"torch", "triton", "cuda"} & set(project.shell(["python", "-c", code]).stdout.split())


@pytest.mark.parametrize(("backend", "library"), [("pytorch", "torch"), ("cuda", "cuda")])
def test_an_optional_backend_without_its_library_is_skipped_with_advice(project, backend, library):
    source = f"""
        sys.modules["{library}"] = None
        from kerncheck.backends.{backend} import backend
        test_case("Case")(lambda: backend.require_device())
    """
    done = project.cli("run", project.write(source))
    assert f"pip install '.[{backend}]'" in done.stdout
    assert project.statuses() == {"Case": "SKIPPED"}


def test_a_broken_device_is_exit_2_only_for_the_cases_that_need_it(project):
    project.write("""
        from kerncheck.backends.cpu import Kernel
        test_case("Host")(lambda: expect(True))
        test_case("Device")(lambda: expect(Kernel.from_source("int k(void) { return 1; }", "k")()))
    """)
    compiler = project.write("#!/bin/sh\necho no licence >&2; exit 1", "bin/cc")
    compiler.chmod(0o755)
    env = {"PATH": f"{compiler.parent}:{Path(sys.executable).parent}:{os.environ['PATH']}"}
    assert project.cli("run", "suite.py", "--filter=Host", env=env).returncode == 0
    done = project.cli("run", "suite.py", env=env)
    assert (done.returncode, "no licence" in done.stdout) == (2, True)
    assert project.statuses() == {"Host": "SUCCESS", "Device": "CRASHED"}
