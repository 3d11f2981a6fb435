"""How often `report --compare` raises an alarm, for the same code and for a kernel with 30% more work."""

import itertools
import subprocess
import tempfile
from pathlib import Path

from measure import SCRIPTS, command, row

RUNS = 5
SUITE = """
import os
import numpy as np
from kerncheck.backends.opencl import Kernel, backend, output
from kerncheck.framework import *

SOURCE = "kernel void k(global uint *y, int n) { uint x = get_global_id(0) * 2; while (n--) x *= x + 2; *y = x; }"
kernel = Kernel.from_source(SOURCE, "k")

@test_case("Work", dataset=make("Steps", range(10_000, 20_000, 1000)))
def _(steps):
    backend.require_device()
    y, items = output(1, np.uint32), 2**20 if backend.device.is_gpu else 2**11
    kernel(y, steps * int(os.environ["PERCENT"]) // 100, global_size=items, local_size=64)
    validate(y, np.uint32([0]))
"""


def main(folder):
    (folder / "suite.py").write_text(SUITE)
    for number, percent in itertools.product(range(RUNS), (100, 130)):
        options = ["--seed=1", "--instruments=opencl_timer", "--iterations=20", f"--results={percent}-{number}"]
        command(folder, "kerncheck", "run", "suite.py", *options, env={"PERCENT": str(percent)})
    for label, percent in ("The same code", 100), ("30% more work", 130):
        pairs = list(itertools.permutations(range(RUNS), 2))
        reports = ([SCRIPTS / "kerncheck", "report", f"{percent}-{new}", f"--compare=100-{old}"] for new, old in pairs)
        alarms = sum(b"Slower" in subprocess.check_output(report, cwd=folder) for report in reports)
        row(label, f"{alarms} of {len(pairs)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
