"""This checkout beside release 0.2.0, from start to exit. The two take turns, since the machine's speed drifts.

Arguments choose parts: `starter`, `bundled`, `shared` or `mutate`.
"""

import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from itertools import groupby
from pathlib import Path

from measure import SCRIPTS, command, in_turns, row
from mutation import OPERATORS, ROOT

RELEASE = "bb8f0d0"
OURS = SCRIPTS / "kerncheck"


def install_release(folder):
    """With the same dependencies as this checkout."""
    freeze = [sys.executable, "-m", "pip", "freeze", "--exclude-editable"]
    (pins := folder / "pins.txt").write_bytes(subprocess.run(freeze, capture_output=True, check=True).stdout)
    subprocess.run([sys.executable, "-m", "venv", folder / "release"], check=True)
    pip = folder / "release/bin/pip"
    subprocess.run([pip, "install", "--quiet", "--constraint", pins, f"git+file://{ROOT}@{RELEASE}"], check=True)
    return folder / "release/bin/kerncheck"


def compare_runs(folder, release, work, repeats, ours=(), theirs=()):
    """With conditions and without. Each program gets its own further arguments."""
    for title, our_flags, their_flags in (work, [], ["--stress"]), ("The same, plainly", ["--no-stress"], []):
        commands = [OURS, "run", *ours, *our_flags], [release, "run", *theirs, *their_flags]
        new, old = in_turns(folder, [[*each, "--seed=1"] for each in commands], repeats)
        row(title, f"{new:.2f} s", f"{old:.2f} s", f"{old / new:.2f}")


def shared_cases(folder, programs):
    """For each program, the flag that selects the bundled cases that all of them have."""
    listings = (subprocess.check_output([program, "list"], cwd=folder, text=True) for program in programs)
    ids = [{name: number for number, name in re.findall(r"^\[(\d+).*?\] (.*)", text, re.M)} for text in listings]
    names = set.intersection(*map(set, ids))
    return [[f"--filter-id={ranges(sorted(int(own[name]) for name in names))}"] for own in ids]


def ranges(numbers):
    """As in 1-3,7-7."""
    runs = ([number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
    return ",".join(f"{run[0]}-{run[-1]}" for run in runs)


def mutate(folder, program, *flags):
    """The seconds, and the mutants that were caught."""
    arguments = "mutate", f"--filter={OPERATORS}", "--seed=1", "--json-file=out.json", *flags
    seconds = command(folder, program, *arguments).seconds
    mutants = json.loads((folder / "out.json").read_text())["mutants"]
    caught = Counter((Path(each["file"]).name, each["before"], each["after"]) for each in mutants if each["caught_by"])
    return seconds, caught


def compare_mutation(folder, release):
    for title, our_flags, their_flags in ("`mutate`", [], ["--stress"]), ("The same, plainly", ["--no-stress"], []):
        (ours, our_caught), (theirs, their_caught) = (
            mutate(folder, OURS, *our_flags),
            mutate(folder, release, *their_flags),
        )
        times = f"{ours:.0f} s, {our_caught.total()} caught", f"{theirs:.0f} s, {their_caught.total()} caught"
        row(title, *times, f"{theirs / ours:.2f}")
        for mutant in their_caught - our_caught:
            print("Only the release catches", mutant)


def main(folder, parts):
    release = install_release(folder)
    if "starter" in parts:
        command(folder, OURS, "new", "softmax", "--contract=softmax")
        compare_runs(folder, release, "The softmax contract's starter", 15, ["softmax"], ["softmax"])
    if "bundled" in parts:
        compare_runs(folder, release, "The bundled suites", 3)
    if "shared" in parts:
        compare_runs(folder, release, "Their cases that both have", 3, *shared_cases(folder, [OURS, release]))
    if "mutate" in parts:
        compare_mutation(folder, release)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name), sys.argv[1:] or ["starter", "bundled", "shared", "mutate"])
