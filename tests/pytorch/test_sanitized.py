"""The verdicts of --sanitize on sanitized_cases.py."""

import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.gpu

CASES = Path(__file__).with_name("sanitized_cases.py")


def test_a_wrong_barrier_is_caught_and_libraries_raise_no_alarm(records_of):
    records = records_of(CASES, "--sanitize", "--no-stress", "--device=NVIDIA", "--timeout=120")
    failure = records.pop("Wrong/SyncsOutsideMask")["failures"][0]
    assert re.search(r"(?s)a barrier that is used wrongly.*sanitized_cases.py:\d+: tl.inline_asm", failure["text"])
    assert [record for record in records.values() if record["status"] != "SUCCESS"] == []
