"""How often a correct kernel fails a tracked reference.

Arguments choose parts: `formulas`, `ours`, `pytorch` or `cuda`. What fails is printed, to be looked into.
"""

import functools
import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from measure import SCRIPTS, row
from mutation import OPERATORS, ROOT

sys.path.append(str(ROOT / "tests/tracking"))
from random_formulas import IDIOMS, KINDS, ORDINARY, check, drawn_case

FORMULAS, SEEDS = 100_000, 5
FIRST_SEED = 110_000_000  # move it on after mending an alarm, so that the count is on cases not seen before
PYTORCH = ROOT / "tests/contracts/pytorch_suite.py"
CONTRACTS = {
    "ours": ["--filter=^CL/", f"--exclude={OPERATORS}"],
    "pytorch": [PYTORCH, "--device=interpreter"],
    "cuda": [PYTORCH, "--device=NVIDIA", "--exclude=quantize|integer_gemm|scaled_gemm"],
}


def alarm(kinds, ends_in_idiom, seed):
    """What a random formula has failed with, or None."""
    formula, drawn, size, rng, dtype = drawn_case(kinds, seed)
    formula = (IDIOMS[seed % len(IDIOMS)], formula) if ends_in_idiom else formula
    try:
        check(formula, drawn, size, rng, dtype)
    except AssertionError as failure:
        return f"Seed {seed}, {dtype.__name__}: {formula} on {drawn}: {failure}"
    return None


def formulas():
    for title, *choices in [
        ("Random formulas", ORDINARY, False),
        ("The same, also on extreme data", KINDS, False),
        ("The same, ending in a softmax, a norm, a ranking, a mask or a guard", KINDS, True),
    ]:
        with ProcessPoolExecutor() as pool:
            outcomes = pool.map(
                functools.partial(alarm, *choices), range(FIRST_SEED, FIRST_SEED + FORMULAS), chunksize=500
            )
            alarms = [text for text in outcomes if text]
        print(*alarms, sep="\n")
        row(title, FORMULAS, len(alarms))


def contracts(part, folder):
    statuses, failed = Counter(), Counter()
    for seed in range(FIRST_SEED, FIRST_SEED + SEEDS):
        arguments = "run", *CONTRACTS[part], "--no-stress", f"--seed={seed}"
        if subprocess.run([SCRIPTS / "kerncheck", *arguments], cwd=folder, stdout=subprocess.DEVNULL).returncode > 1:
            sys.exit(f"The run under seed {seed} has given no verdict.")
        records = map(json.loads, (folder / ".kerncheck/last.jsonl").read_text().splitlines())
        for record in (record for record in records if "status" in record):
            statuses[record["status"]] += 1
            if record["status"] != "SUCCESS":
                failed[record["status"], *re.findall(r"^[^@]*|Data\w*=\w+|Mask=\w+", record["name"])] += 1
    for kind, count in sorted(failed.items()):
        print(count, *kind)
    row(part, statuses.total(), statuses.total() - statuses["SUCCESS"])


if __name__ == "__main__":
    row("Work", "Cases", "Not passed")
    for part in sys.argv[1:] or ["formulas", "ours", "pytorch"]:
        with tempfile.TemporaryDirectory() as name:
            formulas() if part == "formulas" else contracts(part, Path(name))
