"""`pytest --kerncheck` and `--kerncheck-guard`. Every pytest run loads this module, so it imports next to nothing."""

import importlib

import pytest

from ..model.conditions import GUARD_CONDITIONS, Condition


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("kerncheck")
    group.addoption("--kerncheck", action="store_true", help="Also collect the cases of kerncheck suites.")
    group.addoption(
        "--kerncheck-mode", type=str.lower, choices=["disabled", "precommit", "nightly", "all"], help="As --mode."
    )
    group.addoption("--kerncheck-seed", type=int, metavar="N", help="As --seed.")
    group.addoption("--kerncheck-device", action="append", metavar="TEXT", help="As --device.")
    for flag, action in ("stress", "store_true"), ("no-stress", "store_false"):
        group.addoption(
            f"--kerncheck-{flag}", action=action, dest="kerncheck_stress", default=None, help=f"As --{flag}."
        )
    group.addoption("--kerncheck-under", action="append", choices=list(map(str, Condition)), help="As --under.")
    group.addoption(
        "--kerncheck-guard",
        action="store_true",
        help="Run each test that launches a Triton kernel or an extension again, with kerncheck's memory checks.",
    )
    group.addoption(
        "--kerncheck-not-under",
        action="append",
        choices=sorted(map(str, GUARD_CONDITIONS)),
        help="A condition that the guard leaves out.",
    )


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """The guard has to be there before a conftest.py imports an extension."""
    if early_config.known_args_namespace.kerncheck_guard:
        early_config.pluginmanager.register(importlib.import_module("kerncheck.backends.pytorch.guard.plugin").Guard())


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "kerncheck_guard(not_under): the conditions to leave out, each with a reason.")
    if config.getoption("kerncheck"):
        from .pytest_items import Collector

        if not all(text.strip() for text in config.getoption("kerncheck_device") or ()):
            raise pytest.UsageError("--kerncheck-device is empty. Is a variable unset? Name a device, or leave it out.")
        config.pluginmanager.register(Collector(config))
