"""Which files `kerncheck compare` pairs. None is imported for that."""

import pytest

from kerncheck.framework.declare.pairs import catalog_for
from kerncheck.framework.execute.case import execute
from kerncheck.framework.model.settings import Settings

BENCH = ["level1/1_Square_.py", "level1/19_ReLU.py", "level1/20_LeakyReLU.py", "level2/19_Conv_ReLU.py"]


def cases_of(project, files, *paths):
    for name in files:
        project.write("raise SystemExit  # ModelNew" if "new" in name else "raise SystemExit", name)
    catalog = catalog_for(Settings(paths, compares=True))
    return [catalog.case(case_id) for case_id in range(len(catalog))]


@pytest.mark.parametrize(
    ("problems", "candidate", "partner"),
    [
        (BENCH, "level1/19_ReLU.py", "level1/19_ReLU.py"),
        (BENCH, "19_ReLU.py", "level1/19_ReLU.py"),
        (BENCH, "run/19_relu/sample_3.py", "level1/19_ReLU.py"),
        (BENCH, "level_1_problem_19_sample_0_kernel.py", "level1/19_ReLU.py"),
        (BENCH, "level_2_problem_19_sample_1_kernel.py", "level2/19_Conv_ReLU.py"),
        (BENCH, "level_1_problem_1_sample_19_kernel.py", "level1/1_Square_.py"),
        (BENCH, "level2/problem_19/kernel.py", "level2/19_Conv_ReLU.py"),
        (["relu.py", "relu_backward.py"], "relu_backward_v2.py", "relu_backward.py"),
        (["relu.py", "relu_backward.py"], "triton-relu.py", "relu.py"),
        (["a/relu.py", "b/relu.py"], "b/relu_v2.py", "b/relu.py"),
        (["relu/model.py", "gelu/model.py"], "gelu/model_new.py", "gelu/model.py"),
    ],
)
def test_a_candidate_finds_its_problem_and_the_others_are_skipped(project, problems, candidate, partner):
    first, *others = cases_of(project, [*(f"p/{name}" for name in problems), f"c/{candidate}"], "p", "c")
    assert first.name == f"{candidate.removesuffix('.py')}@Problem={partner}"
    assert sorted(f"{case.name}.py" for case in others if case.test.skipped) == sorted({*problems} - {partner})


@pytest.mark.parametrize(
    ("problems", "candidate", "words"),
    [
        (BENCH, "level_3_problem_19_sample_0_kernel.py", "No problem in p fits"),
        (BENCH, "problem_19.py", "2 problems fit this candidate equally well, such as p/level1/19_ReLU.py"),
        (["relu.py"], "prelu.py", "No problem in p fits"),
        (["relu/model.py"], "gelu/model.py", "No problem in p fits"),
    ],
)
def test_a_candidate_without_a_partner_fails(project, problems, candidate, words):
    first, *others = cases_of(project, [*(f"p/{name}" for name in problems), f"c/{candidate}"], "p", "c")
    result = execute(first, Settings())
    assert result.status == "CRASHED"
    assert words in result.failures[0].text
    assert [execute(case, Settings()).status for case in others] == ["SKIPPED"] * len(problems)


@pytest.mark.parametrize(
    ("files", "paths", "names"),
    [
        (["a.py", "b.py"], ("a.py", "b.py"), ["b@Problem=a.py"]),
        (["a.py"], ("a.py", "a.py"), ["a@Problem=a.py"]),
        (["a.py", "b.py", "c/d.py", "_e.py"], ("a.py", "."), ["b@Problem=a.py", "c/d@Problem=a.py"]),
        (["p/a.py", "p/b.py", "b/first.py"], ("p", "b/first.py"), ["first@Problem=b.py"]),
        (["a.py", "out/a.py"], (".", "out"), ["a@Problem=a.py"]),
        (["a.py", "a_new.py", "b.py"], (".", "."), ["a_new@Problem=a.py", "b"]),
    ],
)
def test_files_and_folders_can_be_mixed_and_nested(project, files, paths, names):
    assert [case.name for case in cases_of(project, files, *paths)] == names


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "compare takes two paths"),
        ("a.py", "compare takes two paths"),
        ("a.py b.py", "There is no file or folder b.py"),
        ("a.py a.cu", "a.cu is not a Python file"),
        ("a.py empty", "empty holds no candidate"),
        ("a.py a.py --precision=int8", "precision is the type that the kernel computes in: float64"),
        ("a.py a.py --math=quick", "strict, fast, glsl"),
    ],
)
def test_bad_input_is_refused(project, arguments, words):
    for name in "a.py", "a.cu", "empty/notes.txt":
        project.write("", name)
    project.write('[tool.kerncheck]\npaths = ["a.py", "a.py"]', "pyproject.toml")  # those are suites
    done = project.cli("compare", *arguments.split())
    assert (done.returncode, words in done.stdout, "Traceback" in done.stdout) == (2, True, False), done.stdout
