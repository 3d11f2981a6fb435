"""Declare cases, and check results."""

from typing import TYPE_CHECKING

__all__ = [
    "AbsoluteTolerance",
    "Backend",
    "BuildError",
    "Dataset",
    "DatasetMode",
    "Device",
    "Fixture",
    "LogLevel",
    "RelativeTolerance",
    "Tolerance",
    "UlpTolerance",
    "UsageError",
    "combine",
    "concat",
    "expect",
    "expect_equal",
    "expect_fail",
    "expect_no_raise",
    "expect_not_equal",
    "expect_raises",
    "make",
    "note",
    "require",
    "skip",
    "table",
    "test_case",
    "test_suite",
    "tracked",
    "validate",
    "zip",
]

if TYPE_CHECKING:
    from ._api import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        # Importing on demand keeps NumPy out of `kerncheck --help`.
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from . import _api

        return getattr(_api, name)

    def __dir__() -> list[str]:
        return __all__
