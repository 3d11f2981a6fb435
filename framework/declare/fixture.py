"""Work that many cases share."""

from collections.abc import Callable
from typing import Any


class Fixture:
    """Subclass it, and define the steps that you need. They are called in the order below, then the body.

    The instance given to `test_case` is a template: each case works on a shallow copy.
    """

    target: Any = None
    reference: Any = None

    def _set_up_nothing(self) -> None:
        """`setup(self, <columns>, rng)` makes the inputs. Its parameters bind to the columns by name."""

    setup: Callable[..., None] = _set_up_nothing

    def configure(self) -> None:
        """Prepare the operator and its memory."""

    def run(self) -> Any:
        """Run the operator, and nothing else. The result becomes `target`."""
        return self.target

    def compute_reference(self) -> Any:
        """The result becomes `reference`."""
        return self.reference

    def teardown(self) -> None:
        """Called after the body, and also if an earlier step has raised."""
