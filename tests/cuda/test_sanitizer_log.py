"""The logs are compute-sanitizer 2025.3's, from Hopper GPUs."""

import sys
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
UNSET_READ = f"""========= Uninitialized __global__ memory read of size 4 bytes
=========     at through_heap(const float *, float *, int)+0x150 in {FILE}:67
=========     by thread (0,0,0) in block (0,0,0)
=========     Address 0x7f79d0800000
=========
"""
BARRIER = f"""========= Barrier error detected. Invalid arguments.
=========     at half_warp_sum(const float *, float *, int, unsigned int)+0x180 in {FILE}:51
=========     by thread (0,0,0) in block (0,0,0)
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


@pytest.mark.parametrize(
    ("log", "kind", "line"),
    [(UNSET_READ, "memory that nothing has written", "*y = fminf"), (BARRIER, "a barrier that is used", "__syncwarp")],
)
def test_an_unset_read_and_a_wrong_barrier_have_their_lines(log, kind, line):
    (failure,) = failures_in(log, "marker")
    assert kind in failure.text
    assert line in failure.text


def test_initcheck_is_left_out_beside_a_user_of_cublas(monkeypatch):
    def tools():
        return [word.removeprefix("--tool=") for words in sanitizer.commands() for word in words if "--tool=" in word]

    monkeypatch.setattr("shutil.which", lambda name: name)
    monkeypatch.setattr(sanitizer, "_USERS_OF_CUBLAS", {"some_library"})
    assert tools() == ["memcheck", "racecheck", "initcheck", "synccheck"]
    monkeypatch.setitem(sys.modules, "some_library", sys)
    assert tools() == ["memcheck", "racecheck", "synccheck"]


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
