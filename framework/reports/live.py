"""What is shown while cases run."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from ..enums import FAILING
from ..records import Result
from ..run.ordering import InOrder

Listener = Callable[[Result], None]


@contextmanager
def progress_bar(total: int, setback: str) -> Iterator[Callable[[bool], None]]:
    """On a terminal's standard error. Call the function after each step, with whether it was a setback."""
    from rich.console import Console  # only a terminal is worth the time that these imports take
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}", style="red")
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        task = progress.add_task("", total=total)
        setbacks = 0

        def advance(is_setback: bool) -> None:
            nonlocal setbacks
            setbacks += is_setback
            progress.update(task, advance=1, description=f"{setbacks} {setback}" if setbacks else "")

        yield advance


@contextmanager
def case_progress(total: int) -> Iterator[Listener]:
    with progress_bar(total, "failed") as advance:
        yield lambda result: advance(result.status in FAILING)


@contextmanager
def ordered(ids: Sequence[int], listener: Listener) -> Iterator[Listener]:
    """Results reach `listener` in the order of `ids`, and at the end any that are still held back."""
    queue = InOrder(ids)

    def receive(result: Result) -> None:
        for due in queue.admit(result):
            listener(due)

    try:
        yield receive
    finally:
        for result in queue.held_back():
            listener(result)
