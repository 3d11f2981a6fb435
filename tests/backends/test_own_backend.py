"""What another package gets from a small subclass of KernelBackend."""

import inspect
import re
import shutil
from pathlib import Path

import pytest

from kerncheck import backends
from kerncheck.backends import cpu

EXAMPLE = Path(__file__).parents[2] / "examples/kernel_backend"
KERNEL = """#include "factor.h"
void k(const float *x, float *y, int n)
{
    for (int i = 0; i < n; i++)
        y[i] = FACTOR * x[i];
}
"""
SUITE = """
from plain_c_backend import Kernel
from kerncheck.backends import output

@test_case("T")
def _(rng):
    Kernel("k.c", "k")(x := rng.random(5, np.float32), y := output(5, np.float32), 5)
    validate(y, 2 * x)
"""
OWN_MEMORY_AND_ARGUMENT = """
import ctypes
from plain_c_backend import PlainC
from kerncheck import backends

class Remote(backends.Memory):
    def __init__(self, size): self.size, self.data = size, bytearray(size)
    def write(self, start, data): self.data[start : start + data.size] = data.tobytes()
    def read(self, start, size): return np.frombuffer(bytes(self.data[start : start + size]), np.uint8)

class Increment(backends.Program):
    has_grid, parameters = False, [backends.Parameter("count", "counter", "counter")]
    def run(self, launch):
        (view,) = launch.arguments
        ctypes.c_int.from_buffer(view.memory.data, view.start).value += 1

class Counter(backends.Argument):
    kind = "counter"
    def send(self, parameter, transfer):
        self.count = backends.inout(np.int32([1]))
        return transfer.upload(parameter, self.count)
    def receive(self, parameter, transfer):
        transfer.fail(f"counted to {self.count[0]}.")

class Own(PlainC):
    def allocate(self, size): return Remote(size)
    def build(self, source, name, options): return Increment()

class Kernel(backends.Kernel):
    backend = Own()

test_case("Sent")(lambda: Kernel.from_source("", "k")(Counter()))
test_case("Tensor")(lambda: expect(Kernel.backend.tensor(TensorInfo(TensorShape(2))).allocate() is None))
test_case("Wrong")(lambda: Kernel.from_source("", "k")(3))
"""


@pytest.fixture
def cli(project):
    shutil.copytree(EXAMPLE, "site")
    project.write("Name: plain-c", "site/plain_c-1.dist-info/METADATA")
    project.write(
        "[kerncheck.backends]\nplain_c = plain_c_backend:backend", "site/plain_c-1.dist-info/entry_points.txt"
    )
    project.write(KERNEL, "k.c")
    project.write("#define FACTOR 2", "factor.h")
    project.write(SUITE)
    return lambda *arguments: project.cli(*arguments, env={"PYTHONPATH": "site"})


@pytest.mark.slow
def test_it_runs_kernels_and_mutates_them(cli):
    assert "Device plain_c = cc -O0" in cli("run", "suite.py", "--require-backend=plain_c").stdout
    run = cli("mutate", "suite.py", "--min-score=100")
    assert run.returncode == 0, run.stdout
    assert "factor.h: 100.0% (1 of 1 caught)" in run.stdout


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("i < n", "i <= n", "wrote past the end of `y`"), ("i = 0", "i = 1", "never written"), ("x[i]", "z", "k.c:5")],
)
def test_it_has_the_memory_checks(project, cli, old, new, message):
    project.write(KERNEL.replace(old, new), "k.c")
    assert message in cli("run", "suite.py").stdout


def test_it_can_have_its_own_memory_and_kinds_of_argument(project, cli):
    project.write(OWN_MEMORY_AND_ARGUMENT)
    printed = cli("run", "suite.py").stdout
    assert "The kernel k counted to 2." in printed
    assert "needs an argument of the kind `counter`, and got int" in printed
    assert project.statuses()["Tensor"] == "SUCCESS"


@pytest.mark.slow
def test_a_bug_in_it_is_named_and_hides_no_other_backend(cli):
    module = Path("site/plain_c_backend.py")
    module.write_text(module.read_text().replace("probe_source", "probe_text"))
    printed = cli("devices").stdout
    assert re.search(r"(?s)plain_c:0 +fails.*Traceback.*probe_source", printed)
    assert "works, default" in printed
    assert cli("run", "suite.py").returncode == 2


@pytest.mark.parametrize("base", [backends.KernelBackend, backends.Program, backends.Memory, backends.Argument])
def test_every_name_that_a_subclass_must_leave_alone_is_in_the_manual(base):
    page = (Path(__file__).parents[2] / "docs/backends.md").read_text()
    names = {*dir(base), *(name for kind in base.__mro__ for name in inspect.get_annotations(kind))}
    own = [name for name in names if "__" not in name and name != "_abc_impl"]
    assert [name for name in own if not re.search(rf"`{name}[`(]", page)] == []


def test_a_backend_keeps_a_pool_of_its_own():
    class Pooled(type(cpu.backend)):
        def open(self, device):
            super().open(device)
            self.pool = "descriptors"

    backend = Pooled()
    backend.require_device()
    assert backend.pool == "descriptors"
