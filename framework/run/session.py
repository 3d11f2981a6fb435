"""A whole run: collect, select, execute, store, report."""

import shlex
import sys
import time
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from ..backend import connect_backends
from ..declare.collect import collect
from ..enums import FAILING
from ..errors import UsageError
from ..records import Header
from ..reports.files import check_writable
from ..reports.outputs import Outputs
from ..reports.tally import INTERRUPTED
from ..settings import Settings
from .execute import execute
from .results_file import Results, writing_results
from .selection import Selection


def run_session(settings: Settings, selection: Selection, outputs: Outputs, results: Path, stop_on_error: bool) -> int:
    """Returns the exit code."""
    if sys.flags.optimize:
        raise UsageError("Python's -O flag removes every assert, so cases would pass unchecked. Unset PYTHONOPTIMIZE.")
    started = time.monotonic()
    check_writable({"--results": results, **outputs.files()})
    catalog = collect(settings.paths)
    ids = selection.ids(catalog)
    header = Header(
        seed=settings.seed,
        selection={"paths": settings.paths, **asdict(selection), "count": len(ids), "suites": catalog.fingerprint()},
        devices=connect_backends(settings),
        settings={"iterations": settings.iterations, "threads": settings.threads},
        rerun=settings.rerun_arguments(),
        command_line=shlex.join(["kerncheck", *sys.argv[1:]]),
        version=version("kerncheck"),
        started=datetime.now(UTC).isoformat(timespec="seconds"),
    )
    interrupted = False
    with writing_results(results, header) as file, outputs.live(header, ids) as show:
        try:
            for case_id in ids:
                result = execute(catalog.case(case_id), settings)
                file.write(result.to_line())
                show(result)
                if stop_on_error and result.status in FAILING:
                    break
        except KeyboardInterrupt:
            interrupted = True
    exit_code = outputs.write(Results(results), time.monotonic() - started, after_live=True)
    return INTERRUPTED if interrupted else exit_code
