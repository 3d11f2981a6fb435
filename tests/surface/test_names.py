"""One word means one thing in the source."""

import re
from collections import Counter
from pathlib import Path

FOLDERS = "core", "framework", "backends", "fixtures", "reference", "datasets", "suites"


def test_no_two_classes_share_a_name_but_each_backend_s_kernel():
    files = [file for folder in FOLDERS for file in (Path(__file__).parents[2] / folder).rglob("*.py")]
    names = Counter(name for file in files for name in re.findall(r"^class (\w+)", file.read_text(), re.M))
    assert [name for name, count in names.items() if count > 1] == ["Kernel"]
