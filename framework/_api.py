"""Where each name of `kerncheck.framework` is defined."""

from .case.backend import Backend, Device
from .checks.expectations import (
    expect,
    expect_equal,
    expect_fail,
    expect_no_raise,
    expect_not_equal,
    expect_raises,
    note,
    require,
    skip,
)
from .checks.tolerance import AbsoluteTolerance, RelativeTolerance, Tolerance, UlpTolerance
from .checks.tracking import tracked
from .checks.validation import validate
from .declare.dataset import Dataset
from .declare.suite import Fixture, test_case, test_suite
from .declare.tables import combine, concat, make, table, zip
from .model.enums import DatasetMode, LogLevel
from .model.errors import BuildError, UsageError
