"""The global generators follow the case's seed."""

import importlib.util
import re

import pytest

SUITE = """
import random
at_import = random.random()

@test_case("Draws", dataset=make("Row", [0, 1]))
def _(row):
    {prelude}
    expect_fail(f"{{at_import}} {{random.random()}} {{np.random.rand()}} {{{more}}}")
"""


def drawn(project, *arguments):
    project.cli("run", "suite.py", "--jobs=1", *arguments)
    return [re.findall(r"0\.\d+|\d\.\d+e-\d+", record["failures"][0]["text"]) for record in project.stored()[1]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("prelude", "more"),
    [("assert 'torch' not in sys.modules", "random.random()"), ("import torch", "torch.rand(1).item()")],
)
def test_a_rerun_draws_the_same_and_another_case_or_seed_does_not(project, needs, prelude, more):
    needs("torch" not in more or importlib.util.find_spec("torch"), "PyTorch")
    project.write(SUITE.format(prelude=prelude, more=more))
    first, second = drawn(project, "--seed=1")
    assert drawn(project, "--seed=1", "--case=Draws@Row=1") == [second]  # where it is the one that imports
    for other in second, drawn(project, "--seed=2")[0]:
        assert [mine == theirs for mine, theirs in zip(first, other, strict=True)] == [True, False, False, False]


def test_each_trial_draws_what_the_plain_run_did(project):
    (result,) = project.execute("""
        import random
        from kerncheck.fixtures import uniform
        draws = []

        @test_case("Draws")
        def _(rng):
            uniform(rng, 4, np.float32)
            draws.append((random.random(), np.random.rand()))
            require(len(set(draws)) == 1)
    """)
    assert result.status == "SUCCESS"
    assert "ties" in result.conditions
