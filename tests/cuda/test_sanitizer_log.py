"""The logs are compute-sanitizer 2025.3's, from an H100."""

from pathlib import Path

import pytest

from kerncheck.backends.nvidia import sanitizer
from kerncheck.backends.nvidia.sanitizer import check_consent, failures_in
from kerncheck.framework.model.errors import MachineError, UsageError

FILE = Path(__file__).with_name("faulty.cu")
STRAY_READ = f"""========= Invalid __global__ read of size 4 bytes
=========     at twice(float *, float *, int, int, bool)+0x80 in {FILE}:7
=========     by thread (96,0,0) in block (0,0,0)
=========     Access to 0x7f123e801380 is out of bounds
=========     and is 1 bytes after the nearest allocation at 0x7f123e801200 of size 384 bytes
=========
"""
RACE = f"""========= Error: Race reported between Write access at reverse(const float *, bool)+0x120 in {FILE}:17
=========     and Read access at reverse(const float *, bool)+0x160 in {FILE}:20 [384 hazards]
=========
"""
MARKER = """========= COMPUTE-SANITIZER
========= Error: Race reported between Write access at marker+0x80
=========     and Write access at marker+0x80 [63 hazards]
=========
"""


def test_a_fault_of_many_threads_is_one_failure_with_its_line():
    (failure,) = failures_in(STRAY_READ + STRAY_READ.replace("(96,", "(97,") + MARKER, "marker")
    kind, detail, line = failure.text.splitlines()
    assert kind == "The sanitizer found an out-of-bounds read."
    assert detail.endswith(
        "by thread (96,0,0) in block (0,0,0) and is 1 bytes after the nearest allocation of size 384 bytes"
    )
    assert line.endswith("faulty.cu:7: float value = i < read ? ((volatile float *)x)[i] : 0;")


def test_a_race_has_both_lines():
    (failure,) = failures_in(RACE, "marker")
    assert "is a barrier missing?" in failure.text
    assert [line.partition(".cu:")[2][:2] for line in failure.text.splitlines()[2:]] == ["17", "20"]


def test_the_marker_is_no_fault_and_no_refusal():
    check_consent(MARKER)
    assert failures_in(MARKER, "marker") == []


def test_a_refused_device_is_an_error():
    with pytest.raises(MachineError, match="It says: Device not supported"):
        check_consent("========= COMPUTE-SANITIZER\n========= Error: Device not supported. Please refer to the list\n")


def test_an_absent_tool_is_an_error(monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr("cuda.pathfinder.find_nvidia_binary_utility", lambda name: None)
    with pytest.raises(UsageError, match="--sanitize needs compute-sanitizer"):
        sanitizer.commands()
