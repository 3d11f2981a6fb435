"""Modes, log levels, and the outcomes of a case and of a command."""

from enum import Enum, IntEnum, StrEnum, auto


class DatasetMode(Enum):
    """When a case runs, and which cases a run takes."""

    DISABLED = 0
    PRECOMMIT = 1
    NIGHTLY = 2
    ALL = 3

    def selects(self, declared: "DatasetMode") -> bool:
        return self is declared or bool(self.value & declared.value)


class LogLevel(IntEnum):
    """How much a run prints. Each level includes those before it, and none changes a result."""

    NONE = 0
    CONFIG = 1
    TESTS = 2
    ERRORS = 3
    DEBUG = 4
    MEASUREMENTS = 5
    ALL = 6


class Outcome(StrEnum):
    """The `status` of a result."""

    SUCCESS = "SUCCESS"
    EXPECTED_FAILURE = "EXPECTED_FAILURE"
    SKIPPED = "SKIPPED"
    DISABLED = "DISABLED"
    FLAKY = "FLAKY"
    FAILED = "FAILED"
    CRASHED = "CRASHED"
    TIMEOUT = "TIMEOUT"
    UNEXPECTED_PASS = "UNEXPECTED_PASS"


BROKEN = frozenset({Outcome.FAILED, Outcome.CRASHED, Outcome.TIMEOUT})
FAILING = BROKEN | {Outcome.UNEXPECTED_PASS}
NOT_RUN = frozenset({Outcome.SKIPPED, Outcome.DISABLED})


class FailureKind(StrEnum):
    """The `kind` of a failure."""

    MISMATCH = auto()
    NEVER_WRITTEN = auto()
    SHAPE = auto()
    TYPE = auto()
    OUT_OF_BOUNDS = auto()
    INPUT_CHANGED = auto()
    STRAY_ACCESS = auto()
    UNREPEATABLE = auto()
    SANITIZER = auto()
    EXPECTATION = auto()
    ASSERTION = auto()
    CHECKED_NOTHING = auto()
    BUILD = auto()
    USAGE = auto()
    MACHINE = auto()
    EXCEPTION = auto()
    DEATH = auto()
    TIMEOUT = auto()
    MORE = auto()  # these two only add to the others
    DUMP = auto()


class Weakness(StrEnum):
    """The `kind` of a weak remark: why a check is probably empty."""

    NAN_REFERENCE = auto()
    BOUNDLESS = auto()
    LOST_DATA = auto()
    UNCHANGED_OUTPUT = auto()
    SELF_COMPARISON = auto()
    EMPTY_COMPARISON = auto()
    UNUSED_EXPECTATION = auto()
    LATE_DECLARATION = auto()
    LEFT_RUNNING = auto()
    BROAD_EXCUSE = auto()
    NOT_SANITIZED = auto()
    NOT_STRESSED = auto()


class ExitCode(IntEnum):
    PASSED = 0
    FAILED = 1
    BAD_INPUT = 2
    NOTHING_RAN = 5
    INTERRUPTED = 130
