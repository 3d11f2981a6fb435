"""Cases as pytest items. They run in pytest's own process."""

import functools
import random
import shlex
import sys
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from ..backend import connect_backends
from ..cli.defaults import project_defaults
from ..cli.run import run
from ..declare.catalog import Case
from ..declare.collect import collect, suite_files
from ..enums import FAILING, NOT_RUN, Outcome
from ..errors import UsageError
from ..reports.console import error_messages
from ..reports.screen import printable
from ..settings import Settings
from ..tracebacks import shortened
from .execute import execute
from .selection import Selection


class Collector:
    def __init__(self, config: pytest.Config) -> None:
        if sys.flags.optimize:
            raise pytest.UsageError("Python's -O flag removes every assert, so cases would pass unchecked.")
        try:
            defaults = project_defaults(run, [])
        except UsageError as error:
            raise pytest.UsageError(str(error)) from None
        given = {name: config.getoption(f"kerncheck_{name}") for name in ("mode", "seed", "device")}
        options = defaults | {name: value for name, value in given.items() if value is not None}
        seed = getattr(config, "workerinput", {}).get("kerncheck_seed", options.get("seed", random.getrandbits(32)))
        self.selection = Selection(options.get("mode", "precommit"))
        self.settings = Settings(
            seed=int(seed),
            devices=tuple(options.get("device") or options.get("devices", ())),
            sanitize=options.get("sanitize", "false").lower() == "true",
            required_backends=tuple(options.get("required_backends", ())),
        )
        self._config = config
        self._project_paths = defaults.get("paths", [])

    @functools.cached_property
    def _suite_files(self) -> set[Path]:
        config = self._config
        if config.args_source is not config.ArgsSource.ARGS:  # no path: never import every script of a project
            return set(suite_files(self._project_paths))
        paths = (config.invocation_params.dir / argument.partition("::")[0] for argument in config.args)
        return set(suite_files([str(path) for path in paths if path.is_dir() or path.suffix == ".py"]))

    @functools.cached_property
    def connection_error(self) -> str | None:
        try:
            connect_backends(self.settings)
        except UsageError as error:
            return str(error)
        return None

    def pytest_report_header(self) -> str:
        return f"kerncheck: seed {self.settings.seed}, mode {self.selection.mode}"

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["kerncheck_seed"] = self.settings.seed  # one seed for all of xdist's workers

    @pytest.hookimpl(wrapper=True)
    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> Generator[None, list[Any], list[Any]]:
        others = yield
        if file_path.resolve() not in self._suite_files:
            return others
        suite = SuiteFile.from_parent(parent, path=file_path, collector=self)
        # pytest takes any file that is named to it for a test module, and refuses two of one name.
        is_test_module = any(map(file_path.match, self._config.getini("python_files")))
        return [*others, suite] if is_test_module else [suite]


class SuiteFile(pytest.File):
    def __init__(self, *, collector: Collector, **options: Any) -> None:
        super().__init__(**options)
        self._collector = collector

    def collect(self) -> Iterator[pytest.Item]:
        try:
            catalog = collect([str(self.path)])
            ids = self._collector.selection.ids(catalog)
        except UsageError as error:
            raise self.CollectError(printable(str(error))) from None
        for case in map(catalog.case, ids):
            test, _, row = case.name.partition("@")
            name = f"{test}[{row}]" if row else test
            yield CaseItem.from_parent(self, name=name, case=case, collector=self._collector)


class CaseItem(pytest.Item):
    def __init__(self, *, case: Case, collector: Collector, **options: Any) -> None:
        super().__init__(**options)
        self._case, self._collector = case, collector

    def runtest(self) -> None:
        if error := self._collector.connection_error:
            pytest.fail(error, pytrace=False)
        settings = self._collector.settings
        result = execute(self._case, settings)
        if result.status in NOT_RUN:
            pytest.skip(result.reason)
        if result.status is Outcome.EXPECTED_FAILURE:
            pytest.xfail(result.reason)
        if result.status in FAILING:
            rerun = ["kerncheck", "run", shortened(self.path), *settings.rerun_arguments(), f"--case={result.name}"]
            pytest.fail(printable("\n".join([*error_messages(result), f"Rerun: {shlex.join(rerun)}"])), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return Path(self._case.test.file), self._case.test.line - 1, self.name
