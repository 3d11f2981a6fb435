"""The power to find faults that people have shipped, with suites that were written without them in mind."""

import shutil
from pathlib import Path

import pytest

PAIRS = Path(__file__).parent / "bug_pairs"


def failures(project, *flags):
    """Each as its pair, its twin and its first condition."""
    project.cli("run", PAIRS, "--seed=1", *flags)
    return {
        (record["name"].partition("/")[0], record["row"]["Twin"], record["failures"][0].get("condition"))
        for record in project.stored()[1]
        if record["status"] != "SUCCESS"
    }


@pytest.mark.slow
def test_a_run_with_no_flag_finds_nine_faults_and_spares_the_good_twins(project):
    found = failures(project, "--exclude=masked_softmax")
    assert found - {("half_sum", "bad", "ties"), ("half_sum", "bad", "offset")} == {
        ("argmax_ties", "bad", "ties"),
        ("centroid", "bad", ""),
        ("gelu", "bad", "offset"),
        ("half_sum", "bad", ""),
        ("misaligned_base", "bad", "unaligned"),
        ("race", "bad", ""),
        ("step_zero", "bad", "ties"),
        ("stray_read_cl", "bad", "fenced"),
        ("warp_gemv", "bad", "dirty"),
    }


def test_what_dirty_has_left_is_not_blamed_on_a_later_trial(project):
    project.cli("run", PAIRS / "warp_gemv.py", "--seed=1", "--mode=all", "--jobs=1")
    conditions = {failure["condition"] for record in project.stored()[1] for failure in record.get("failures", [])}
    assert conditions == {"dirty"}


def test_the_sanitizer_finds_a_read_that_ends_within_the_alignment(project, needs):
    needs(shutil.which("oclgrind"), "Oclgrind")
    found = failures(project, "--sanitize", "--filter=stray_read_cl.*Size=9:Cols=1$")
    assert found == {("stray_read_cl", "bad", "")}


@pytest.mark.parametrize(("pair", "condition"), [("aliasing", "in_place"), ("beta_zero", "special")])
def test_a_further_condition_finds_one_more(project, pair, condition):
    assert failures(project, "--no-stress", f"--under={condition}", f"--filter={pair}") == {(pair, "bad", condition)}


def test_a_reference_that_is_undefined_fails(project):
    run = project.cli("run", PAIRS / "masked_softmax.py", "--seed=1", "--filter=Twin=bad")
    assert (run.returncode, 'allow={"nan_reference"' in run.stdout) == (1, True)
