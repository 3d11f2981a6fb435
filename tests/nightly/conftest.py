import signal
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner

from kerncheck.framework.cli.main import main
from kerncheck.framework.model.enums import Outcome
from kerncheck.framework.model.records import Failure, Header, Result, Selected
from kerncheck.framework.model.settings import Configuration

OUTCOMES = {".": Outcome.SUCCESS, "F": Outcome.FAILED, "C": Outcome.CRASHED, "r": Outcome.FLAKY, "s": Outcome.SKIPPED}


@pytest.fixture
def command(project):
    """In this process, which is quick. An exception that would be a traceback is raised."""
    handler = signal.getsignal(signal.SIGTERM)
    yield lambda *arguments: CliRunner().invoke(main, arguments, catch_exceptions=False)
    signal.signal(signal.SIGTERM, handler)


@pytest.fixture
def report(command):
    return lambda *arguments: command("report", *arguments)


@pytest.fixture
def store(project):
    """Append a run to a file. `cases` has a letter of OUTCOMES for each case of the suite, or a space for no result."""

    def append(
        name,
        cases,
        *,
        device="Alpha",
        asked=True,
        seed=1,
        shard=None,
        day=0,
        hour=2,
        label="",
        suites="s",
        test="T",
        header=(),
        **settings,
    ):
        index, count = map(int, (shard or "1/1").split("/"))
        ids = range(index - 1, len(cases), count)
        text = device.lower() if asked is True else asked
        paths = ("suite.py" if test == "T" else f"{test}.py",)
        run = Header(
            settings=Configuration(paths, seed, (text,) if asked else (), **settings),
            selection=Selected(shard=shard, count=len(ids), suites=suites),
            devices={"opencl": f"{device} (GPU; {day})"},
            command_line="kerncheck run suite.py",
            version="0.3.0",
            started=(datetime(2026, 3, 1, hour, tzinfo=UTC) + timedelta(days=day)).isoformat(),
            label=label,
        )
        with (project.folder / name).open("ab") as file:
            file.write(replace(run, **dict(header)).to_line())
            for n in ids:
                if status := OUTCOMES.get(cases[n]):
                    failures = [Failure("mismatch", "It differs.")] if cases[n] in "FCr" else []
                    result = Result(n, f"{test}@N={n}", status, row={"N": str(n)}, failures=failures)
                    file.write(replace(result, backends=["opencl"]).to_line())

    return append
