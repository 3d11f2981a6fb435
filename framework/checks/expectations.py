"""Checks of single values. A soft check records its failure and lets the case go on; a hard one ends the case."""

import ast
import functools
import inspect
import io
import re
import sys
import traceback
from collections.abc import AsyncGenerator, Coroutine, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import NoReturn

from ..case import attempt, relay
from ..host.places import format_error
from ..model.enums import FailureKind, LogLevel
from ..model.errors import CaseEnded, MachineError, Skipped, UsageError
from ..model.records import Failure
from .call_site import CallSite, shown
from .harsh_data import note_variables
from .outputs import DeviceTensor


def expect(condition: object, level: LogLevel = LogLevel.ERRORS) -> bool:
    """Fail softly unless `condition` is true. `level` decides when the failure is printed, never the result."""
    _count("expect", level, condition)
    if not condition:
        site = CallSite.of_caller()
        _fail(site, site.condition("Expectation '{}' failed."), level)
    return bool(condition)


def expect_equal(left: object, right: object, level: LogLevel = LogLevel.ERRORS) -> bool:
    """Fail softly unless `left == right`. Raises UsageError for arrays, which `validate` compares."""
    _count("expect_equal", level, left, right)
    return _expect_relation(bool(left == right), left, "==", right, level)


def expect_not_equal(left: object, right: object, level: LogLevel = LogLevel.ERRORS) -> bool:
    """Fail softly unless `left != right`. Raises UsageError for arrays."""
    _count("expect_not_equal", level, left, right)
    return _expect_relation(bool(left != right), left, "!=", right, level)


def expect_fail(message: str, level: LogLevel = LogLevel.ERRORS) -> None:
    """Fail softly, with this message."""
    _count("expect_fail", level)
    _fail(CallSite.of_caller(), f"Expectation '{message}' failed.", level)


def expect_raises(
    exception: type[Exception] = Exception, level: LogLevel = LogLevel.ERRORS, *, match: str = ""
) -> AbstractContextManager[None]:
    """Fail softly unless the `with` block raises `exception`, with the regex `match` found in its text.

    A UsageError or a BuildError counts only if it is asked for: by its class, or by a `match`.
    """
    _check_level("expect_raises", level)
    if not (isinstance(exception, type) and issubclass(exception, Exception)):
        raise UsageError(f"Name one class, as in `with expect_raises(ValueError):`; got {exception!r}.")
    return _expect_outcome(_unentered_site(), level, exception, match)


def expect_no_raise(level: LogLevel = LogLevel.ERRORS) -> AbstractContextManager[None]:
    """Fail softly if the `with` block raises."""
    _check_level("expect_no_raise", level)
    return _expect_outcome(_unentered_site(), level, None, "")


def require(condition: object) -> None:
    """End the case as FAILED unless `condition` is true."""
    _count("require", LogLevel.ERRORS, condition)
    if not condition:
        site = CallSite.of_caller()
        _fail(site, site.condition("Assertion '{}' failed."), LogLevel.ERRORS)
        # Pools of processes pass an Exception on to the case, and hang at anything else.
        raise AssertionError(site.statement()) if relay.is_child() else CaseEnded


def note(text: str) -> None:
    """Context that is shown with the next failure of this case."""
    attempt.active().notes.append(str(text))


def skip(reason: str) -> NoReturn:
    """End the case as SKIPPED. Failures so far still count."""
    raise Skipped(str(reason))


def check_blocks_were_entered() -> None:
    """When a case ends: an `expect_raises` or `expect_no_raise` without `with` has checked nothing."""
    for site in attempt.active().unentered:
        if site.discards_result():
            raise UsageError(f"{site.where}: `{site.statement()}` checks nothing. Write `with` before it, and a block.")
        text = "No `with` statement has used this expectation."
        attempt.fail_empty_check(FailureKind.UNUSED_EXPECTATION, text, site.where)


def _unentered_site() -> CallSite:
    """The caller's site, noted as unused until a `with` enters its block."""
    site = CallSite.of_caller()
    if attempt.is_in_case():
        attempt.active().unentered[site] = None
    return site


def _expect_relation(holds: bool, left: object, relation: str, right: object, level: LogLevel) -> bool:
    if not holds:
        site = CallSite.of_caller()
        source = f" {relation} ".join(map(ast.unparse, site.operands()[:2]))
        _fail(site, f"Expectation '{source}' failed. [{shown(left)} {relation} {shown(right)}]", level)
    return holds


@contextmanager
def _expect_outcome(site: CallSite, level: LogLevel, wanted: type[Exception] | None, match: str) -> Iterator[None]:
    attempt.active().unentered.pop(site, None)
    attempt.count_check()
    try:
        yield
    except Exception as error:
        is_wanted = wanted and isinstance(error, wanted) and re.search(match, str(error))
        is_named = match or wanted is type(error)
        if isinstance(error, MachineError) or (isinstance(error, UsageError) and not (is_wanted and is_named)):
            raise
        attempt.active().awaited.clear()  # a call that is refused writes nothing
        if not is_wanted:
            _fail(site, f"Expectation '{site.statement()}' failed.\n{format_error(error)}", level)
    else:
        if wanted:
            _fail(site, f"Expectation '{site.statement()}' failed. Nothing was raised.", level)


def _count(check: str, level: LogLevel, *operands: object) -> None:
    """Count a check, unless its operands are such that it could not mean what it says."""
    _check_level(check, level)
    for operand in operands:
        if isinstance(operand, int | type):  # a type such as np.float32 has `ndim` too
            continue
        if getattr(operand, "ndim", 0) or isinstance(operand, DeviceTensor):
            raise UsageError(f"{check} was given an array. Compare arrays with validate(target, reference).")
        if len(operands) == 1 and (kind := _always_true_kind(operand)):
            raise UsageError(f"{check} was given {kind}, which is always true. Call it, or write {check}(all(...)).")
        if check == "expect_not_equal" and _is_lazy(operand):
            raise UsageError(f"{check} was given a {type(operand).__name__}, which equals nothing. Pass list(...).")
    attempt.count_check()


def _always_true_kind(value: object) -> str | None:
    """What `value` is, if it is true whatever it would compute or holds."""
    if _is_lazy(value) or inspect.isroutine(value) or isinstance(value, functools.partial):
        return f"a {type(value).__name__}"
    if isinstance(value, list | tuple | set) and value and _is_truth(next(iter(value))):
        return f"a {type(value).__name__} of conditions"
    return None


def _is_truth(value: object) -> bool:
    return isinstance(value, bool) or str(getattr(value, "dtype", "")).endswith("bool")


def _is_lazy(value: object) -> bool:
    return isinstance(value, Iterator | Coroutine | AsyncGenerator) and not isinstance(value, io.IOBase)


def _check_level(check: str, level: LogLevel) -> None:
    if not isinstance(level, LogLevel):
        raise UsageError(f"The level of {check} is a LogLevel; got {level!r}. To add a message, call note(text) first.")


def _fail(site: CallSite, text: str, level: LogLevel) -> None:
    note_variables(traceback.walk_stack(sys._getframe()), attempt.active())
    attempt.record(Failure(FailureKind.EXPECTATION, text, site.where, level))
