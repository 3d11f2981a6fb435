"""Other people's operators, which are right, pass. docs/contracts.md lists where they are not."""

import importlib.util
import re
from pathlib import Path

import pytest

HERE = Path(__file__).parent
KNOWN_FAULTS = {"onnxruntime": "attention/.*=float16.*(ALL_NEGATIVE|LARGE_MEAN)", "pytorch": "(?!)"}


@pytest.mark.parametrize(("library", "module"), [("pytorch", "torch"), ("onnxruntime", "onnxruntime")])
def test_a_library_passes_but_for_its_known_faults(project, needs, library, module):
    needs(importlib.util.find_spec(module), module)
    project.cli("run", HERE / f"{library}_suite.py", "--seed=1", "--jobs=1")
    _, records = project.stored()
    assert len(records) > 5000
    known = {record["name"] for record in records if re.match(KNOWN_FAULTS[library], record["name"])}
    assert {record["name"] for record in records if record["status"] != "SUCCESS" or record.get("weak")} == known
