"""PoCL's own cache. It trusts whatever it finds there, and fails where it cannot write."""

import atexit
import fcntl
import itertools
import json
import os
import shutil
import tempfile
from pathlib import Path

from kerncheck.framework.files import trial_write

from ..device.cache import CacheEntry, cache_folder


def claim_pocl_cache() -> Path:
    """A folder for this process alone, with only whole builds in it. If our cache has no room, a temporary one."""
    try:
        folder = _first_free_folder()
    except OSError:
        folder = None
    if folder is None or trial_write(folder):
        folder = Path(tempfile.mkdtemp(prefix="kerncheck-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        return folder
    record = CacheEntry("pocl", folder.name)
    known = json.loads(record.read() or "{}")
    for build, files in _builds(folder).items():
        if known.get(build) != files:  # it is damaged, or its process was killed
            shutil.rmtree(folder / build, ignore_errors=True)
    atexit.register(lambda: record.write(json.dumps(_builds(folder)).encode()))
    return folder


def _first_free_folder() -> Path:
    """Processes that share a folder get false build failures."""
    for number in itertools.count():
        folder = cache_folder(f"pocl/{number}")
        folder.mkdir(parents=True, exist_ok=True)
        lock = os.open(folder / "lock", os.O_CREAT | os.O_RDWR)  # held until the process ends
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            break
        except BlockingIOError:
            os.close(lock)
    return folder


def _builds(folder: Path) -> dict[str, list[list[object]]]:
    """The size and time of each file, by the folder of its build."""
    builds: dict[str, list[list[object]]] = {}
    for parent, _, names in os.walk(folder):
        place = os.path.relpath(parent, folder)
        if os.sep not in place:  # builds lie two folders down
            continue
        for name in sorted(names):
            status = os.stat(f"{parent}/{name}")  # noqa: PTH116 - there can be thousands
            build = os.sep.join(place.split(os.sep)[:2])  # noqa: PTH118, PTH206
            builds.setdefault(build, []).append([f"{place}/{name}", status.st_size, status.st_mtime_ns])
    return {build: sorted(files) for build, files in builds.items()}
