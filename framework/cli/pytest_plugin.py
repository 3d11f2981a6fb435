"""`pytest --kerncheck`. Every pytest run loads this module, so it imports next to nothing until the flag is given."""

import pytest

from ..model.conditions import Condition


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


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("kerncheck"):
        from .pytest_items import Collector

        if not all(text.strip() for text in config.getoption("kerncheck_device") or ()):
            raise pytest.UsageError("--kerncheck-device is empty. Is a variable unset? Name a device, or leave it out.")
        config.pluginmanager.register(Collector(config))
