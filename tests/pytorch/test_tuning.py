"""The condition `configs`: the verdicts on tuning_cases.py, on the CPU and on a GPU."""

import itertools
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("tuning")]

CASES = Path(__file__).with_name("tuning_cases.py")


@pytest.fixture(scope="module")
def records(records_of, device):
    return records_of(CASES, f"--device={device}")


@pytest.mark.parametrize(
    ("name", "kind", "words"),
    [
        ("Loser", "mismatch", "double_kernel runs untuned, with block=64, factor=3"),
        ("LoserLeavesHole", "never_written", "double_kernel runs untuned, with block=64, less=1"),
        ("LoserLacksHook", "never_written|mismatch", "add_kernel runs untuned, with block=64"),
        ("OneOfMany", "never_written", r"tile_kernel runs untuned, with block=\d+, step=\d+"),
    ],
)
def test_a_wrong_configuration_is_named(records, name, kind, words):
    (failure,) = [each for each in records[f"Wrong/{name}"]["failures"] if each.get("condition") == "configs"]
    assert re.fullmatch(kind, failure["kind"])
    assert re.search(words, failure["text"])


@pytest.mark.parametrize("name", ["WinnerLeavesHole", "AddsToUnsetMemory"])
def test_tuning_does_not_hide_the_poison(records, device, name):
    """The interpreter does not tune, so there the plain run fails."""
    record = records[f"Wrong/{name}"]
    assert record["status"] == "FAILED"
    assert record["failures"][0].get("condition", "") == ("configs" if device == "NVIDIA" else "")


def test_a_plain_failure_names_the_winner(records):
    assert "Note: The tuner of double_kernel chose block=64, factor=3" in records["Wrong/Winner"]["failures"][0]["text"]


def test_a_kernel_needs_one_configuration_that_builds(records):
    assert records["Wrong/NoneBuilds"]["failures"][0]["kind"] == "build"


def test_correct_kernels_pass_in_each_configuration(records):
    right = {name: record for name, record in records.items() if name.startswith("Right/")}
    assert [record for record in right.values() if record["status"] != "SUCCESS"] == []
    assert [name for name in right if "configs" not in right[name]["conditions"]] == ["Right/HasOneConfiguration"]


def test_what_is_passed_over_is_told(records, device):
    assert records["Right/Asserts"]["obstacles"]["configs"] == "a configuration of double_kernel fails a static_assert"
    if device == "NVIDIA":
        assert "needs more than this GPU has" in records["Right/LacksSharedMemory"]["obstacles"]["configs"]


def test_a_sample_of_many_has_each_value_and_each_order():
    from kerncheck.backends.pytorch.tuning import sample_of

    values = {"m": (32, 64, 128), "n": (32, 64, 128), "k": (32, 64), "num_warps": (2, 4, 8), "swaps": (False, True)}
    every = [dict(zip(values, each, strict=True)) for each in itertools.product(*values.values())]
    sample = [every[index] for index in sample_of(every)]
    assert len(sample) <= 6
    assert all({each[name] for each in sample} == set(values[name]) for name in values)
    assert all(any(each[a] > each[b] for each in sample) for a, b in itertools.permutations("mnk", 2))
    assert sample_of(every[:8]) == list(range(8))


def test_forcing_needs_only_a_stress_under_triton_interpret():
    script = """
import torch, tuning_cases as cases
from kerncheck.backends.pytorch.tuning import forcing_configurations
from kerncheck.framework.model.conditions import Condition, InTrial, Survey

kernel = cases.tuned(cases.double_kernel, {"block": 512}, *cases.FACTORS)
def doubled(stress):
    y = torch.zeros(1)
    with forcing_configurations(stress):
        kernel[(1,)](torch.ones(1), y, 1)
    return int(y)

survey = Survey({Condition.CONFIGS})
print(doubled(survey), [doubled(InTrial(trial, survey)) for trial in survey.trials(Condition.CONFIGS)])
"""
    variables = os.environ | {"TRITON_INTERPRET": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=CASES.parent, env=variables, capture_output=True, text=True, check=False
    )
    assert done.stdout == "2 [2, 2, 3, 2]\n", done.stderr
