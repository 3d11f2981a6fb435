import pytest

from kerncheck.framework.backend import Backend, Device
from kerncheck.framework.errors import Skipped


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


def test_with_no_working_device_a_case_is_skipped_with_advice():
    with pytest.raises(Skipped, match=r"broken is listed, but fails: unknown target CPU\. Install it\."):
        Pretend(Device("broken")).require_device()
