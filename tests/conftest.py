import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

import kerncheck.backends
from kerncheck.backends import opencl
from kerncheck.framework.declare.collect import collect
from kerncheck.framework.declare.selection import Selection
from kerncheck.framework.execute.case import execute
from kerncheck.framework.model.errors import Skipped
from kerncheck.framework.model.mutation import Fault, Mutation, key_of
from kerncheck.framework.model.settings import Settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

SCRIPTS = Path(sys.executable).parent
PRELUDE = "import os, sys, time; import numpy as np; from kerncheck.core import *; from kerncheck.framework import *\n"


def missing(what):
    """CI installs everything, so there a missing tool is a fault."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(what)


@pytest.fixture(scope="session")
def needs():
    def check(present, what):
        if not present:
            missing(f"needs {what}")
        return present

    return check


@pytest.fixture(scope="session")
def opencl_runtime(needs):
    """Given part of a device's name, the option that chooses it."""
    names = [device.name for device in opencl.backend.list_devices()]

    def option(text):
        needs(any(text in name for name in names), text)
        return f"--device={text}"

    return option


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except Skipped as skipped:
        missing(str(skipped))


@dataclass
class Project:
    """A user's folder."""

    folder: Path

    def write(self, source, name="suite.py"):
        """Line 1 of a Python file imports the public API, and `source` starts on line 2."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = textwrap.dedent(source).lstrip("\n")
        path.write_text(PRELUDE + text if name.endswith(".py") else text)
        return path

    def execute(self, source, **options):
        """The results of all cases, run in this process."""
        catalog = collect([str(self.write(source))])
        return [execute(catalog.case(case_id), Settings(**options)) for case_id in range(len(catalog))]

    def body(self, source, **options):
        """The result of one case with this body, which starts on line 4."""
        body = textwrap.indent(textwrap.dedent(source).lstrip("\n"), "    ")
        return self.execute(f'@test_case("Case")\ndef _(rng):\n{body}\n', **options)[0]

    def start(self, command, env=None, **options):
        environment = {**os.environ, "PATH": f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}", **(env or {})}
        environment.pop("KERNCHECK_RELAY", None)  # or it would count as a child of the cases that have run here
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, **options}
        return subprocess.Popen(command, cwd=self.folder, env=environment, **streams)

    def shell(self, command, env=None, **options):
        process = self.start(["sh", "-c", command] if isinstance(command, str) else command, env, **options)
        try:
            output, errors = process.communicate(timeout=600)
        finally:
            process.kill()
        return subprocess.CompletedProcess(command, process.returncode, output, errors)

    def cli(self, *arguments, **options):
        """The installed command."""
        return self.shell(["kerncheck", *map(str, arguments)], **options)

    def stored(self, name=".kerncheck/last.jsonl"):
        header, *records = map(json.loads, (self.folder / name).read_text().splitlines())
        return header, records

    def statuses(self, name=".kerncheck/last.jsonl"):
        return {record["name"]: record["status"] for record in self.stored(name)[1]}


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield Project(tmp_path)
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.fixture(scope="session")
def records_of(tmp_path_factory):
    """Those of one run of the installed command, by their names."""

    def run(*arguments):
        project = Project(tmp_path_factory.mktemp("run"))
        done = project.cli("run", *arguments, "--seed=1")
        assert done.returncode in (0, 1), done.stdout
        return {record["name"]: record for record in project.stored()[1]}

    return run


@pytest.fixture
def run_with_fault():
    """The results of the bundled cases that match `pattern`, with `old` replaced by `new` in one kernel file."""

    def run(file, old, new, pattern):
        (path,) = Path(kerncheck.backends.__path__[0]).resolve().rglob(file)
        text = path.read_text()
        assert text.count(old) == 1
        fault = Fault("planted", text.index(old), text.index(old) + len(old), new)
        settings = Settings(mutation=Mutation(key_of(str(path), 1, text), fault))
        catalog = collect([])
        results = [execute(catalog.case(case_id), settings) for case_id in Selection(filter=pattern).ids(catalog)]
        for result in results:
            if result.status == "SKIPPED":
                missing(result.reason)
        return results

    return run
