import importlib
import re
from pathlib import Path

import pytest

from kerncheck.framework.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
PUBLIC = [
    "core",
    "framework",
    "datasets",
    "reference",
    "fixtures",
    "backends",
    "backends.opencl",
    "backends.gles",
    "backends.cpu",
    "backends.cuda",
    "backends.pytorch",
    "suites.contracts",
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_are_the_real_files_and_links_lead_somewhere(page):
    text = page.read_text()
    for name, shown in re.findall(r"<!-- (\S+) -->\n```\w*\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        assert shown == (ROOT / name).read_text()
    prose = re.sub(r"^```.*?^```", "", text, flags=re.DOTALL | re.MULTILINE)
    for link in re.findall(r"\]\((?!https:)([^)# ]+)[)#]", prose):
        assert (page.parent / link).exists()


@pytest.mark.parametrize("package", PUBLIC)
def test_every_public_name_exists_and_is_in_the_reference(package):
    module, page = importlib.import_module(f"kerncheck.{package}"), (ROOT / "docs/api.md").read_text()
    for name in module.__all__:
        assert hasattr(module, name)
        assert re.search(rf"`{name}[`(]", page)


def test_every_option_is_in_the_manual():
    page = (ROOT / "docs/cli.md").read_text()
    options = {option.opts[0] for command in main.commands.values() for option in command.params}
    assert {option for option in options if option.startswith("--") and not re.search(f"`{option}[` ]", page)} == set()
