"""Spread each case's samples over time, so that a busy moment of the machine cannot spoil them all."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from ..enums import Outcome
from ..records import Result
from ..run.executor import Executor, ResultStream
from ..settings import Settings

_MOST_PASSES = 5
_FEWEST_SAMPLES_A_PASS = 2  # each pass costs a warm-up
_BLOCK = 100  # cases; their results are written when their last pass ends


def run_in_passes(executor: Executor, ids: Sequence[int], settings: Settings) -> ResultStream:
    passes = max(1, min(_MOST_PASSES, settings.iterations // _FEWEST_SAMPLES_A_PASS))
    for start in range(0, len(ids), _BLOCK):
        going, so_far = list(ids[start : start + _BLOCK]), dict[int, Result]()
        for number in range(passes):
            share = replace(settings, iterations=len(range(number, settings.iterations, passes)))
            with closing(executor.run(going, share)) as results:
                for result in results:
                    if earlier := so_far.pop(result.id, None):
                        _add_earlier(result, earlier)
                    if result.status is Outcome.SUCCESS and number < passes - 1:
                        so_far[result.id] = result
                    else:
                        yield result
            going = sorted(so_far)


def _add_earlier(result: Result, earlier: Result) -> None:
    result.seconds += earlier.seconds
    for key, measurement in result.measurements.items():
        if key in earlier.measurements:
            measurement.raw[:0] = earlier.measurements[key].raw
