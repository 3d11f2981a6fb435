"""Save a failing case's arrays."""

import contextlib
import fcntl
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from ..checks.elements import Array, is_float
from ..checks.operands import DeviceTensor, is_array, to_numpy
from ..enums import FailureKind
from ..records import Failure, Result

MAX_BYTES = 1 << 30  # of all .npz files in the folder
MAX_FILES = 1000


def dump(folder: Path, suffix: str, result: Result, values: Mapping[str, object]) -> Failure:
    """Those of `values` that are arrays. The answer is a line for the case's failures."""
    arrays = dict(_arrays(values))
    if not arrays:
        return Failure(FailureKind.DUMP, "No data was saved: the case had no arrays.")
    path = folder / f"{result.id}-{re.sub(r'[^A-Za-z0-9=,]+', '_', result.name)[:120]}{suffix}.npz"
    try:
        with _locked(folder):
            others = [file.stat().st_size for file in folder.glob("*.npz") if file != path]
            if len(others) >= MAX_FILES or sum(others) + sum(a.nbytes + 512 for a in arrays.values()) > MAX_BYTES:
                return Failure(
                    FailureKind.DUMP, f"No data was saved: {folder} takes 1 GiB in {MAX_FILES:,} files at most."
                )
            np.savez(path, **arrays)  # type: ignore[arg-type]
    except OSError as error:
        with contextlib.suppress(OSError):
            path.unlink()
        return Failure(FailureKind.DUMP, f"No data was saved in {folder}: {error.strerror}.")
    return Failure(FailureKind.DUMP, f"Its data is saved here: {', '.join(arrays)}.", str(path))


def _arrays(values: Mapping[str, object]) -> Iterator[tuple[str, Array]]:
    seen = set()
    for name, value in sorted(values.items(), key=lambda item: item[0].startswith("input")):
        if not (isinstance(value, DeviceTensor) or is_array(value)) or (id(value) in seen and name.startswith("input")):
            continue
        seen.add(id(value))
        with contextlib.suppress(Exception):  # a tensor with no memory yet, or on a device that is lost
            array = value.peek() if isinstance(value, DeviceTensor) else to_numpy(value)
            if is_float(array.dtype) and array.dtype.type.__module__ != "numpy":
                array = array.astype(np.float32)  # .npz cannot name bfloat16
            if not array.dtype.hasobject:
                yield name, array


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Workers share the budget."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
