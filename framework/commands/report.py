"""`kerncheck report`: merge results files, compare them with older ones, and write reports."""

import glob
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from ..host.files import check_writable
from ..model.errors import UsageError
from ..model.settings import DEFAULT_RESULTS
from ..reports.comparison import FEWEST_SAMPLES, Differences, compare_runs
from ..reports.outputs import Outputs
from ..results.baseline import Baseline, extend_baseline
from ..results.nights import read_nights
from ..results.reader import Results
from ..results.rounds import absences
from ..results.writer import unsettled_second_runs

_AMBIGUOUS = (
    "--compare: it is unclear which files are the older ones. Name the new ones first, as in "
    "`kerncheck report new-*.jsonl --compare old-*.jsonl`."
)


@dataclass(frozen=True)
class Report:
    """What the command has been asked for. Most fields are its flags."""

    files: tuple[Path, ...]
    last_runs: Path  # the file to read if none is named
    baseline: Path | None
    write_baseline: Path | None
    history: bool
    compare: tuple[Path, ...]
    files_after_compare: int  # that could be meant as old ones or as new ones
    max_slowdown: float | None

    def write(self, outputs: Outputs) -> int:
        """Write the reports, and return the exit code that the run would have had."""
        if self.max_slowdown is not None and not self.compare:
            raise UsageError("--max-slowdown needs older results to judge by. Name them with --compare.")
        paths, older_paths = self.files or (self.last_runs,), _expanded(self.compare)
        self._check_outputs(outputs, [*paths, *older_paths])
        outputs.withdraw()
        known, nights = self._known_failures(), read_nights(paths) if self.history else None
        with ExitStack() as stack:
            results = stack.enter_context(nights.last(known) if nights else Results(paths, known, all_shards=True))
            if not self.files and self.last_runs == DEFAULT_RESULTS:
                results.gaps += unsettled_second_runs()
            differences = None
            if older_paths:
                differences = self._compared(results, stack.enter_context(Results(older_paths, all_shards=True)))
            exit_code = outputs.write(results, differences=differences, nights=nights)
            if self.write_baseline:
                added = extend_baseline(self.write_baseline, results)
                print(f"Added {added} line(s) to {self.write_baseline}.", file=sys.stderr)
        if differences and self.max_slowdown is not None and not differences.timings:
            raise UsageError(
                "--max-slowdown: no timing is in both runs. "
                f"Give each --instruments, and --iterations={FEWEST_SAMPLES} or more."
            )
        return exit_code

    def _check_outputs(self, outputs: Outputs, inputs: Sequence[Path]) -> None:
        written = {**outputs.files(), **({"--write-baseline": self.write_baseline} if self.write_baseline else {})}
        check_writable(written, {f"the results file {path}": path for path in inputs})
        check_writable(outputs.files(), {"--baseline": self.baseline} if self.baseline else {})

    def _known_failures(self) -> Baseline | None:
        if self.baseline is None:
            return None
        is_to_be_written = self.write_baseline and self.write_baseline.resolve() == self.baseline.resolve()
        return None if is_to_be_written and not self.baseline.exists() else Baseline(self.baseline)

    def _compared(self, results: Results, older: Results) -> Differences:
        """The differences. What only the older results have becomes a gap in the new ones."""
        # `--compare OLD NEW` is clear, unless NEW could be the rest of OLD.
        if self.files_after_compare > 1 or (self.files_after_compare and older.gaps):
            raise UsageError(_AMBIGUOUS)
        is_one_to_one = all(len({run.setup for run in side.headers}) == 1 for side in (results, older))
        results.gaps += [
            f"Incomplete: the older results have {what}, and the new ones do not. Add that job's results. "
            "If it is meant to be gone, leave its file out of --compare, or compare with a later run."
            for what in absences(results.cases_by_run(), older.cases_by_run(), across_setups=is_one_to_one)
        ]
        differences = compare_runs(results, older, results.headers, older.headers)
        older_gaps = [f"In the older results: {gap}" for gap in older.gaps]
        if self.max_slowdown is None:
            differences.warnings += older_gaps
        else:
            results.gaps += older_gaps  # a case that they lack would pass as a new one, however slow it has become
        differences.older = older.header.label or older.header.started
        differences.allowed = self.max_slowdown
        return differences


def _expanded(patterns: Sequence[Path]) -> tuple[Path, ...]:
    """A shell leaves `--compare=old-*` as it is."""
    paths: list[Path] = []
    for pattern in patterns:
        matches = [] if pattern.exists() else sorted(glob.glob(str(pattern)))  # noqa: PTH207
        paths += map(Path, matches) if matches else [pattern]
    return tuple(paths)
