"""`report --history` on 30 nights of 100,000 cases, beside a loop that only parses their lines."""

import json
import tempfile
import time
from pathlib import Path

from measure import command, row

NIGHTS, CASES = 30, 100_000
SUITE = f"""
import numpy as np
from kerncheck.framework import *

@test_case("Case", DatasetMode.ALL, make("A", range({CASES} // 1000)) * make("B", range(1000)))
def _(a, b):
    validate(np.arange(1.0, 9.0), np.arange(1.0, 9.0) + (b == 0), RelativeTolerance(1e-6))
"""


def write_nights(folder):
    """Copies of one real run. In each, one case in a thousand always fails, and one more in a thousand by chance."""
    (folder / "suite.py").write_text(SUITE)
    command(folder, "kerncheck", "run", "suite.py", "--results=first", exit_code=1)
    with (folder / "first").open() as first:
        header, failure = json.loads(first.readline()), json.loads(first.readline())
    for night in range(NIGHTS):
        with (folder / "first").open() as first, (folder / f"{night}.jsonl").open("w") as file:
            first.readline()
            print(json.dumps(header | {"started": f"2026-03-{night + 1:02}T02:00:00+00:00"}), file=file)
            for number, line in enumerate(first):
                if hash((night, number)) % 1000 == 0:
                    line = json.dumps(json.loads(line) | {key: failure[key] for key in ("status", "failures")}) + "\n"
                file.write(line)
    return sorted(folder.glob("*.jsonl"))


def parsing_seconds(paths):
    started = time.perf_counter()
    for path in paths:
        with path.open() as file:
            for line in file:
                json.loads(line)
    return time.perf_counter() - started


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        paths = write_nights(Path(name))
        size = sum(path.stat().st_size for path in paths) / 1e6
        usage = command(name, "kerncheck", "report", *map(str, paths), "--history", "--html-file=out.html", exit_code=1)
        row(f"--history of {size:.0f} MB, with the page", f"{usage}; json.loads alone {parsing_seconds(paths):.3g} s")
