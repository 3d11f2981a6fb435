"""Checks of single values. A soft check records its failure and lets the case go on; a hard one ends the case."""

import ast
import inspect
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import NoReturn

import numpy as np

from .. import attempt
from ..enums import LogLevel
from ..errors import UsageError
from ..records import Failure
from ..tracebacks import format_error
from .call_site import CallSite, shown


def expect(condition: object, level: LogLevel = LogLevel.ERRORS) -> bool:
    """Fail softly unless `condition` is true. `level` decides when the failure is printed, never the result."""
    _count("expect", level, condition)
    if not condition:
        site = CallSite.of_caller()
        _fail(site, site.condition("Expectation '{}' failed."), level)
    return bool(condition)


def expect_equal(left: object, right: object, level: LogLevel = LogLevel.ERRORS) -> bool:
    _count("expect_equal", level, left, right)
    return _expect_relation(bool(left == right), left, "==", right, level)


def expect_not_equal(left: object, right: object, level: LogLevel = LogLevel.ERRORS) -> bool:
    _count("expect_not_equal", level, left, right)
    return _expect_relation(bool(left != right), left, "!=", right, level)


def expect_fail(message: str, level: LogLevel = LogLevel.ERRORS) -> None:
    _count("expect_fail", level)
    _fail(CallSite.of_caller(), f"Expectation '{message}' failed.", level)


def expect_raises(
    exception: type[Exception] = Exception, level: LogLevel = LogLevel.ERRORS, *, match: str = ""
) -> AbstractContextManager[None]:
    """Fail softly unless the `with` block raises `exception`, with the regex `match` found in its text."""
    if not (isinstance(exception, type) and issubclass(exception, Exception)):
        raise UsageError(f"Write `with expect_raises(ValueError):` and the call below it; got {exception!r}.")
    return _expect_outcome(CallSite.of_caller(), level, exception, match)


def expect_no_raise(level: LogLevel = LogLevel.ERRORS) -> AbstractContextManager[None]:
    """Fail softly if the `with` block raises."""
    _check_level("expect_no_raise", level)
    return _expect_outcome(CallSite.of_caller(), level, None, "")


def require(condition: object) -> None:
    """End the case as FAILED unless `condition` is true."""
    _count("require", LogLevel.ERRORS, condition)
    if not condition:
        site = CallSite.of_caller()
        _fail(site, site.condition("Assertion '{}' failed."), LogLevel.ERRORS)
        raise attempt.CaseEnded


def note(text: str) -> None:
    """Context that is shown with the next failure of this case."""
    attempt.active().notes.append(str(text))


def skip(reason: str) -> NoReturn:
    """End the case as SKIPPED. Failures so far still count."""
    raise attempt.Skipped(str(reason))


def _expect_relation(holds: bool, left: object, relation: str, right: object, level: LogLevel) -> bool:
    if not holds:
        site = CallSite.of_caller()
        source = f" {relation} ".join(map(ast.unparse, site.operands()[:2]))
        _fail(site, f"Expectation '{source}' failed. [{shown(left)} {relation} {shown(right)}]", level)
    return holds


@contextmanager
def _expect_outcome(site: CallSite, level: LogLevel, wanted: type[Exception] | None, match: str) -> Iterator[None]:
    _count("expect_raises", level)
    try:
        yield
    except Exception as error:
        if not (wanted and isinstance(error, wanted) and re.search(match, str(error))):
            _fail(site, f"Expectation '{site.statement()}' failed.\n{format_error(error)}", level)
    else:
        if wanted:
            _fail(site, f"Expectation '{site.statement()}' failed. Nothing was raised.", level)


def _count(check: str, level: LogLevel, *operands: object) -> None:
    _check_level(check, level)
    for operand in operands:
        if isinstance(operand, int):
            continue
        if getattr(operand, "ndim", 0) or hasattr(operand, "poison_seed"):
            raise UsageError(f"{check} was given an array. Compare arrays with validate(target, reference).")
        if len(operands) == 1 and (inspect.isgenerator(operand) or inspect.isroutine(operand)):
            raise UsageError(f"{check} was given a {type(operand).__name__}, which is always true. Call or all() it.")
        if len(operands) == 1 and isinstance(operand, list | tuple) and operand and _is_truth(operand[0]):
            raise UsageError(f"{check} was given a list of conditions, which is always true. Write {check}(all(...)).")
    attempt.active().checks += 1


def _is_truth(value: object) -> bool:
    return isinstance(value, bool | np.bool_)


def _check_level(check: str, level: LogLevel) -> None:
    if not isinstance(level, LogLevel):
        raise UsageError(f"The level of {check} is a LogLevel; got {level!r}. To add a message, call note(text) first.")


def _fail(site: CallSite, text: str, level: LogLevel) -> None:
    attempt.record(Failure("expectation", text, site.where, level))
