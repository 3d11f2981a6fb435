"""The instruments, under ACL's names, and the readings of one execution of a case."""

import functools
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from .errors import UsageError
from .records import Measurement

WALL_CLOCK, DEVICE_TIMER, DEVICE_MEMORY = "wall_clock_timer", "opencl_timer", "opencl_memory_usage"
SECONDS_IN = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0}


class Readout(NamedTuple):
    title: str
    unit: str


class _Instrument(NamedTuple):
    measures: str
    title: str
    units: dict[str, str]  # by the suffix of its name


_DEVICE_UNITS = {"": "ns", "_us": "us", "_ms": "ms", "_s": "s"}
_INSTRUMENTS = {
    WALL_CLOCK: _Instrument(WALL_CLOCK, "Wall clock", {"": "us", "_ms": "ms", "_s": "s"}),
    DEVICE_TIMER: _Instrument(DEVICE_TIMER, "OpenCLTimer", _DEVICE_UNITS),
    "device_timer": _Instrument(DEVICE_TIMER, "DeviceTimer", _DEVICE_UNITS),  # the same, by a name that suits any API
    DEVICE_MEMORY: _Instrument(DEVICE_MEMORY, "OpenCLMemoryUsage", {"": "B", "_k": "KB", "_m": "MB"}),
}
_SIZE_OF = {**SECONDS_IN, "B": 1, "KB": 1e3, "MB": 1e6}
_SPELLINGS = {
    name + suffix: {instrument.measures: Readout(instrument.title, unit)}
    for name, instrument in _INSTRUMENTS.items()
    for suffix, unit in instrument.units.items()
}
_SPELLINGS |= {
    "wall_clock": _SPELLINGS[WALL_CLOCK],
    "all": _SPELLINGS[WALL_CLOCK] | _SPELLINGS[DEVICE_TIMER] | _SPELLINGS[DEVICE_MEMORY],
    "none": {},
}


@functools.cache
def units_of(text: str) -> dict[str, Readout]:
    """The instruments that `--instruments` names, each with its title and unit."""
    units: dict[str, Readout] = {}
    for word in text.lower().split(","):
        if word.strip() not in _SPELLINGS:
            raise UsageError(f"--instruments: {word.strip()!r} is not offered. Choose from {', '.join(_SPELLINGS)}.")
        units |= _SPELLINGS[word.strip()]
    return units


class Meter:
    """Readings are in seconds or bytes. They count only while the operator runs, or the body."""

    def __init__(self, instruments: str) -> None:
        self.units = units_of(instruments)
        self.is_on = False
        self.overhead = 0.0  # seconds that kernel calls have taken, with their uploads and checks
        self._readings: dict[tuple[str, str], float] = {}
        self._bytes: dict[tuple[str, str], int] = {}

    @functools.cached_property
    def buffers(self) -> WeakKeyDictionary[Any, int]:
        """The size of each buffer that the case still holds, if memory is measured."""
        return WeakKeyDictionary()

    def note_buffer(self, buffer: object, size: int) -> None:
        if DEVICE_MEMORY in self.units:
            self.buffers[buffer] = size

    def wants(self, instrument: str) -> bool:
        return self.is_on and instrument in self.units

    def add(self, instrument: str, name: str, seconds: float, bytes_moved: int = 0) -> None:
        if self.wants(instrument):
            self._readings[instrument, name] = self._readings.get((instrument, name), 0) + seconds
            self._bytes[instrument, name] = self._bytes.get((instrument, name), 0) + bytes_moved

    def add_wall_time(self, seconds: float, bytes_moved: int = 0) -> None:
        self.add(WALL_CLOCK, "Wall clock time", seconds, bytes_moved)

    def peak(self, instrument: str, name: str, value: float) -> None:
        if self.wants(instrument):
            self._readings[instrument, name] = max(self._readings.get((instrument, name), 0), value)

    def append_to(self, measurements: dict[str, Measurement]) -> None:
        for (instrument, name), value in self._readings.items():
            title, unit = self.units[instrument]
            measurement = measurements.setdefault(
                f"{title}/{name}", Measurement(unit, [], self._bytes.get((instrument, name), 0))
            )
            measurement.raw.append(float(f"{value / _SIZE_OF[unit]:.10g}"))
