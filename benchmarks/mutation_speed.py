"""`kerncheck mutate` beside the first release's, on the kernels that both have and the kinds that both plant."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import command, row
from mutation import OPERATORS, ROOT

RELEASE = "a1d6852"
KINDS = ["comparison", "operator", "constant", "min-max", "axis", "rounding", "clamp", "statement", "barrier"]
SELECTIONS = {
    "OpenCL": [f"--filter={OPERATORS}"],
    "C": ["--filter=^NEON"],
    "GLES": ["--filter=^GC"],
    "One small kernel": ["suite"],
}


def install_release(folder):
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True, check=True).stdout
    subprocess.run(["tar", "x", "-C", folder], input=archive, check=True)
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", folder / "site", folder], check=True
    )
    (folder / "examples/matmul").rename(folder / "suite")


def mutate(folder, arguments, env):
    """The seconds, and whether each mutant that compiled was caught."""
    seconds = command(folder, "kerncheck", "mutate", *arguments, "--seed=1", "--json-file=out.json", env=env).seconds
    mutants = json.loads((folder / "out.json").read_text())["mutants"]
    tried = [mutant for mutant in mutants if mutant["fate"] not in ("invalid", "never_built", "not_reached")]
    return seconds, [bool(mutant["caught_by"]) for mutant in tried]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        install_release(folder := Path(name))
        for title, selection in SELECTIONS.items():
            before, theirs = mutate(folder, selection, {"PYTHONPATH": str(folder / "site")})
            now, ours = mutate(folder, [*selection, *(f"--kind={kind}" for kind in KINDS)], {})
            counts = (f"{sum(caught)} of {len(caught)}" for caught in (theirs, ours))
            row(title, f"{before:.0f} s", f"{now:.0f} s", f"{before / now:.1f}", *counts)
