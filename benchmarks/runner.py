"""The runner's own cost, beside pytest."""

import itertools
import shutil
import tempfile
from pathlib import Path

from measure import command, median_seconds, row, typical
from playwright.sync_api import sync_playwright

from kerncheck.framework import combine, make
from kerncheck.framework.declare.pairwise import pairwise_rows
from kerncheck.framework.model.enums import Outcome
from kerncheck.framework.model.records import Result
from kerncheck.framework.reports.groups import group_failures

SUITE = """
from kerncheck.framework import *

@test_case("Case", DatasetMode.ALL, make("A", range({rows} // 1000)) * make("B", range(1000)))
def _(a, b):
    expect(a + b == b + a)
"""
PYTEST = """
import pytest

@pytest.mark.parametrize("a", range(100))
@pytest.mark.parametrize("b", range(1000))
def test_case(a, b):
    assert a + b == b + a
"""


def trivial(folder):
    (folder / "suite.py").write_text(SUITE.format(rows=100_000))
    (folder / "test_peer.py").write_text(PYTEST)
    peer = command(folder, "pytest", "-q", "test_peer.py")  # in one process, since xdist only slows it down here
    for label, options in ("with default options", []), ("in one process", ["--jobs=0"]):
        ours = typical(folder, "kerncheck", "run", "suite.py", *options)
        row(f"100,000 trivial cases {label}", f"{ours}; pytest {peer}: {peer.seconds / ours.seconds:.0f} times")


def million(folder):
    (folder / "suite.py").write_text(SUITE.format(rows=1_000_000))
    row("1,000,000 cases with JUnit", command(folder, "kerncheck", "run", "suite.py", "--junit-file=out.xml"))


def two_workers(folder):
    (folder / "suite.py").write_text(SUITE.format(rows=1000).replace("a + b == b + a", "sum(range(1_000_000))"))
    one, two = (command(folder, "kerncheck", "run", "suite.py", f"--jobs={jobs}").seconds for jobs in (1, 2))
    row("1,000 CPU-bound cases", f"{one:.1f} s with 1 worker, {two:.1f} s with 2: {one / two:.2f} times")


def grouping(folder):
    results = []
    for a, b, c, d in itertools.product(range(100), range(1, 101), "xy", range(5)):
        status = Outcome.FAILED if (b % 8 and c == "x") or (a > 90 and d == 2) else Outcome.SUCCESS
        results.append(Result(0, "T", status, row={"A": str(a), "B": str(b), "C": c, "D": str(d)}))
    row("Grouping 100,000 results", f"{median_seconds(lambda: list(group_failures(results, ['T'])), 3):.2f} s")


def pairwise(folder):
    table = combine(*(make(column, range(10)) for column in "ABCDEF"))
    seconds = median_seconds(lambda: pairwise_rows(table), 3)
    row("Pairwise rows of six columns of ten", f"{len(pairwise_rows(table))} rows in {seconds:.2f} s")


def page(folder):
    (folder / "suite.py").write_text(SUITE.format(rows=100_000).replace("a + b == b + a", "b % 10"))
    command(folder, "kerncheck", "run", "suite.py", "--html-file=page.html", exit_code=1)
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        seconds = median_seconds(lambda: tab.goto((folder / "page.html").as_uri()), 3)
    row("Opening the page of 100,000 cases, 10,000 failed", f"{seconds:.2f} s")


def one_row(folder):
    (folder / "suite.py").write_text(SUITE.format(rows=10**9))
    for label, jobs in ("in one process", 0), ("in a worker", 1):
        usage = typical(folder, "kerncheck", "run", "suite.py", "--filter-id=987654321", f"--jobs={jobs}")
        row(f"One row of 10^9 {label}", usage)


if __name__ == "__main__":
    for benchmark in trivial, million, two_workers, one_row, grouping, pairwise, page:
        with tempfile.TemporaryDirectory() as name:
            benchmark(Path(name))
