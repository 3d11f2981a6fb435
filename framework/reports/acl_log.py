"""What `--log-level` prints: ACL's lines, a case at a time."""

from ..enums import FAILING, LogLevel, Outcome
from ..records import Header, Result
from .console import error_messages
from .measurements import as_acl_prints
from .screen import Screen


def header_entries(header: Header) -> dict[str, str]:
    return {
        "Version": f"kerncheck {header.version}",
        "CommandLine": header.command_line,
        "Seed": str(header.seed),
        **({"Label": header.label} if header.label else {}),
        "Paths": header.paths,
        **{f"Device {backend}": device for backend, device in header.devices.items()},
        "Iterations": str(header.settings["iterations"]),
        "Threads": str(header.settings["threads"]),
        "Dataset mode": header.selection["mode"].upper(),
    }


def infos(result: Result) -> list[str]:
    return [f"{result.status}: {result.reason}"] if result.reason else []


class AclLog:
    def __init__(self, screen: Screen, header: Header, level: LogLevel, rerun: bool) -> None:
        self._screen = screen
        self._header = header
        self._level = level
        self._rerun = rerun

    def print_header(self) -> None:
        if self._level >= LogLevel.CONFIG:
            for key, value in header_entries(self._header).items():
                self._screen.line(f"{key} = {value}", "blue")

    def print_case(self, result: Result) -> None:
        screen, level = self._screen, self._level
        if result.status is Outcome.DISABLED:
            return
        if level >= LogLevel.TESTS:
            screen.line(f"Running [{result.id}] '{result.title}'", "green")
        levels = [failure.level for failure in result.failures] + [LogLevel.ERRORS]
        messages = [
            text for text, shown_from in zip(error_messages(result), levels, strict=False) if level >= shown_from
        ]
        for message in messages:
            screen.line(f"{'ERROR' if result.status in FAILING else 'EXPECTED ERROR'}: {message}", "red")
        if level >= LogLevel.ERRORS:
            for remark in result.weak:
                screen.line(f"WEAK: {remark}", "yellow")
        if level >= LogLevel.DEBUG:
            for message in infos(result):
                screen.line(f"INFO: {message}", "red")
        if level >= LogLevel.MEASUREMENTS:
            for key, measurement in sorted(result.measurements.items()):
                screen.line(f"{key}:    {as_acl_prints(measurement)}", "yellow", indent=2)
        if self._rerun and result.status in FAILING and level >= LogLevel.ERRORS:
            screen.line(f"Rerun: {result.rerun_command}", "cyan")
