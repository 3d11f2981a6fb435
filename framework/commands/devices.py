"""`kerncheck devices`: try each device, and say which work."""

import sys

from ..case.backend import Backend, Device, by_preference, device_ids, load_backends, try_device
from ..model.enums import ExitCode
from ..model.errors import MachineError
from ..reports.screen import Screen


def try_devices() -> ExitCode:
    screen = Screen(sys.stdout, sys.stdout.isatty())
    any_works = False
    for backend in load_backends():
        found = device_ids(backend)
        faults = {device_id: _fault_of(backend, device) for device_id, device in found.items()}
        working = by_preference([device for device_id, device in found.items() if not faults[device_id]])
        for device_id, device in found.items():
            state = "fails" if faults[device_id] else "works, default" if device is working[0] else "works"
            screen.line(f"{device_id:<9} {state:<15} {device.name}", "red" if faults[device_id] else "green")
            if fault := faults[device_id]:
                screen.line(fault, indent=26)
        if not working:
            screen.line(f"{backend.name:<9} {'no device':<15} {backend.advice}", "yellow")
        any_works |= bool(working)
    return ExitCode.PASSED if any_works else ExitCode.BAD_INPUT


def _fault_of(backend: Backend, device: Device) -> str | None:
    """Whoever is to blame, so that the list goes on."""
    try:
        return try_device(backend, device)
    except MachineError as error:
        return str(error)
