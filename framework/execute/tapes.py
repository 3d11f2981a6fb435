"""For `mutate`: the launches of a case that has passed, plainly and in each trial, kept in a file.

A mutant that gives the same bits in all of them passes that case. That takes no data, reference or comparison, so it is
tried first. Only a mutant that gives other bits is run through the case itself.
"""

import pickle
import shutil
from contextlib import suppress
from pathlib import Path

from ..declare.catalog import Case
from ..model.conditions import OF_DATA, REPLAYABLE
from ..model.errors import UsageError
from ..model.settings import Settings
from .trials import Announce, Tape, replay

_ROOM_TO_LEAVE = 1 << 30  # bytes, on the disk


def save_tape(folder: Path, case: Case, tape: Tape) -> None:
    """A case that has no tape is merely run whole."""
    can_be_replayed = all(
        recording.is_complete and (not stress.trial or stress.condition in OF_DATA | REPLAYABLE)
        for stress, recording in tape
    )
    if can_be_replayed and shutil.disk_usage(folder).free > _ROOM_TO_LEAVE:
        with suppress(OSError, pickle.PicklingError, TypeError, AttributeError):  # a macro's value can be anything
            _file_of(folder, case.id).write_bytes(pickle.dumps(tape))


def passes_on_tape(case: Case, settings: Settings, announce: Announce) -> bool:
    """Raises DeviceLost."""
    folder = settings.mutation and settings.mutation.folder
    if not (folder and (tape := _load(_file_of(folder, case.id)))):
        return False
    return all(replay(case, settings, recording, stress, announce) for stress, recording in tape)


def _file_of(folder: Path, case_id: int) -> Path:
    return folder / f"{case_id}.tape"


def _load(file: Path) -> Tape | None:
    try:
        tape: Tape = pickle.loads(file.read_bytes())
    except (OSError, EOFError, pickle.UnpicklingError, UsageError):  # the last for a backend that a suite defines
        return None
    return tape
