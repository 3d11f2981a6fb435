"""Some sanitizers watch only a process that they have started. A worker then hands its cases to such processes."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from .. import provenance
from ..backend import Backend
from ..declare.catalog import Catalog
from ..enums import Outcome
from ..records import Result
from ..settings import Settings
from .execute import execute
from .trials import Announce

Execute = Callable[[int, Settings, Announce], Result]

_PASSED = Outcome.SUCCESS, Outcome.UNEXPECTED_PASS


def executing(catalog: Catalog, backends: Sequence[Backend], settings: Settings) -> Execute:
    """How this worker runs a case, by its id. Raises UsageError if a tool does not work."""
    asked = [] if settings.wrapper else [backend for backend in backends if backend.device]
    commands = dict.fromkeys(tuple(command) for backend in asked for command in backend.wrappers())
    if not commands:
        return lambda case_id, settings, announce: execute(catalog.case(case_id), settings, announce)
    from .pool import Pool  # which few workers need

    pools = {command: Pool(replace(settings, wrapper=command), jobs=1) for command in commands}
    for pool in pools.values():
        pool.connect(catalog)

    def under_each(case_id: int, settings: Settings, announce: Announce) -> Result:
        for command, pool in pools.items():
            (result,) = pool.run([case_id], replace(settings, wrapper=command, retries=0))  # the runner retries
            provenance.pass_on(pool.sources.take_news())
            if result.status not in _PASSED:
                break
        return result

    return under_each
