from datetime import UTC, datetime, timedelta

import pytest

from kerncheck.framework.enums import Outcome
from kerncheck.framework.records import Failure, Header, Result
from kerncheck.framework.settings import Settings

OUTCOMES = {".": Outcome.SUCCESS, "F": Outcome.FAILED, "C": Outcome.CRASHED, "r": Outcome.FLAKY, "s": Outcome.SKIPPED}


@pytest.fixture
def store(project):
    """Append a run to a file. `cases` has a letter of OUTCOMES for each case of the suite, or a space for no result."""

    def append(
        name, cases, *, device="Alpha", asked=True, seed=1, shard=None, day=0, hour=2, label="", suites="s", **settings
    ):
        index, count = map(int, (shard or "1/1").split("/"))
        ids = range(index - 1, len(cases), count)
        selection = {"paths": ["suite.py"], "mode": "precommit", "cases": [], "shard": shard, "suites": suites}
        header = Header(
            seed=seed,
            selection={**selection, "count": len(ids)},
            devices={"opencl": f"{device} (CPU; {day})"},
            settings=Settings(**settings).recorded(),
            rerun=["suite.py", f"--seed={seed}", *([f"--device={device.lower()}"] if asked else [])],
            command_line="kerncheck run suite.py",
            version="0.1.0",
            started=(datetime(2026, 3, 1, hour, tzinfo=UTC) + timedelta(days=day)).isoformat(),
            label=label,
        )
        with (project.folder / name).open("ab") as file:
            file.write(header.to_line())
            for n in ids:
                if status := OUTCOMES.get(cases[n]):
                    failures = [Failure("mismatch", "It differs.")] if cases[n] in "FCr" else []
                    file.write(Result(n, f"T@N={n}", status, row={"N": str(n)}, failures=failures).to_line())

    return append
