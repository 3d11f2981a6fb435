import shutil
import subprocess

from kerncheck.framework import Backend, Device


class ShellBackend(Backend):
    name = "shell"
    advice = "Install a POSIX shell."

    def list_devices(self):
        return [Device(name, handle=path) for name in ("dash", "bash") if (path := shutil.which(name))]

    def open(self, device):
        self._shell = device.handle

    def probe(self):
        if self._evaluate("41 + 1") != 42:
            raise RuntimeError("it cannot add")

    def compute(self, expression):
        self.require_device()
        return self._evaluate(expression)

    def _evaluate(self, expression):
        return int(subprocess.check_output([self._shell, "-c", 'echo "$(($1))"', "shell", expression]))


backend = ShellBackend()
