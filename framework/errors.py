"""Errors that are shown as a message, with no traceback."""


class UsageError(Exception):
    """Something that the user can mend. The text names the cause and the fix."""

    kind = "usage"  # of the failure, if it ends a case


class NothingToRun(Exception):
    """The text says why."""
