"""This checkout beside release 0.1.0, from start to exit. The two take turns, since the machine's speed drifts."""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import SCRIPTS, command, row

RELEASE = "a1d6852"
CHECKOUT = Path(__file__).parent.parent
WORKS = {
    "The RunSmall cases of `CL/PoolingLayer` and `CL/Scale`, in one process": [
        "--filter=^CL/(PoolingLayer|Scale)/.*RunSmall",
        "--jobs=0",
    ],
    "The release's starter": ["starter"],
    "`kerncheck run`, each with its own bundled suites": [],
}


def install_release(folder):
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "--quiet", f"git+file://{CHECKOUT}@{RELEASE}"], check=True)
    return folder / "bin/kerncheck"


def main(folder, release):
    command(folder, release, "new", "starter")
    for work, arguments in WORKS.items():
        turns = [
            [command(folder, program, "run", *arguments).seconds for program in (SCRIPTS / "kerncheck", release)]
            for _ in range(6)
        ][1:]  # the first warms the caches
        ours, theirs = map(statistics.median, zip(*turns, strict=True))
        row(work, f"{ours:.2f} s", f"{theirs:.2f} s", f"{theirs / ours:.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name), install_release(Path(name, "release")))
