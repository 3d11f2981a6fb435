"""`kerncheck compare`, as a reviewer types it."""

import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[2] / "examples/review"
PROBLEM = (EXAMPLE / "problems/softmax.py").read_text()
RIGHT = (EXAMPLE / "candidates/softmax_triton.py").read_text()
WRONG = RIGHT.replace("weights / tl.sum(weights)", "1.001 * weights / tl.sum(weights)")
IN_HALVES = RIGHT.replace("weights / tl.sum(weights)", "(weights / tl.sum(weights)).to(tl.float16)")


def compare(project, *arguments):
    return project.cli("compare", "p", "c", "--seed=1", "--no-stress", *arguments)


def lay_out(project, **candidates):
    project.write(PROBLEM, "p/softmax.py")
    for name, source in candidates.items():
        project.write(source, f"c/{name}/softmax.py")


def statuses(project):
    return {name.partition("/")[0]: status for name, status in project.statuses().items()}


def test_a_bad_candidate_costs_only_its_own_case(project):
    spoils = f"{WRONG}\ntorch.softmax = lambda x, dim: 1.001 * x.softmax(dim)\nraise ImportError('no such extension')"
    with_helper = f"import _helper\nassert _helper.OWNER == 'g'\n{RIGHT}"
    lay_out(project, a=spoils, b=WRONG, c="def (", d="os.abort()", e="sys.exit(0)", f="", g=with_helper)
    project.write("OWNER = 'g'", "c/g/_helper.py")
    project.write("OWNER = 'problem'", "p/_helper.py")
    project.write(f"import _helper\n{PROBLEM}", "p/softmax.py")
    done = compare(project, "--jobs=1", "--junit-file=out.xml", "--html-file=out.html")
    found = statuses(project)
    assert found == {"b": "FAILED", "g": "SUCCESS"} | dict.fromkeys("acdef", "CRASHED")
    assert done.returncode == 1
    assert "no such extension" in done.stdout
    assert "pairs.py" not in done.stdout
    assert all("kerncheck compare p c" in (project.folder / name).read_text() for name in ("out.xml", "out.html"))


def test_a_candidate_that_hangs_in_its_import_times_out(project):
    lay_out(project, a="time.sleep(1000)")
    assert compare(project, "--timeout=5").returncode == 1
    assert statuses(project) == {"a": "TIMEOUT"}


def test_a_failure_can_be_rerun_with_its_options(project):
    lay_out(project, a=RIGHT, b=WRONG)
    first = compare(project, "--math=strict", "--jobs=2")
    (rerun,) = re.findall(r"^Rerun: (.*)", first.stdout, re.MULTILINE)
    assert rerun == "kerncheck compare p c --seed=1 --no-stress --math=strict --case=b/softmax@Problem=softmax.py"
    failures = project.stored()[1][1]["failures"]
    assert failures[0]["where"] == "c/b/softmax.py"
    for command in rerun, "kerncheck compare --last-failed", "kerncheck run --last-failed":
        assert rerun in project.shell(command).stdout
        assert [record["failures"] for record in project.stored()[1]] == [failures]
    lay_out(project, b=RIGHT)
    assert project.cli("compare", "--last-failed").returncode == 0


def test_a_declared_precision_reaches_the_judge(project):
    lay_out(project, a=IN_HALVES)
    assert compare(project).returncode == 1
    assert compare(project, "--precision=float16").returncode == 0


def test_resume_goes_on_unless_a_file_was_edited(project):
    lay_out(project, a=WRONG, b=RIGHT)
    compare(project, "--stop-on-error", "--jobs=1")
    for name, source in ("p/softmax.py", PROBLEM), ("c/a/softmax.py", WRONG):
        project.write(f"{source}# edited\n", name)
        done = compare(project, "--resume")
        assert (done.returncode, f"{name} has changed" in done.stdout) == (2, True), done.stdout
        project.write(source, name)
    assert "running the 1 case(s)" in compare(project, "--resume").stdout
    assert statuses(project) == {"a": "FAILED", "b": "SUCCESS"}


def test_shards_are_merged_and_a_problem_without_a_candidate_is_told(project):
    lay_out(project, a=RIGHT, b=RIGHT)
    project.write(PROBLEM, "p/other.py")
    for shard in 1, 2:
        assert compare(project, f"--shard={shard}/2", f"--results={shard}.jsonl").returncode == 0
    done = project.cli("report", "1.jsonl", "2.jsonl")
    assert (done.returncode, "2 passed" in done.stdout) == (0, True)
    assert "No file in c is a candidate for this problem." in done.stdout
    assert project.cli("report", "1.jsonl").returncode == 1


def test_each_candidate_builds_its_extensions_apart(project):
    tells = "raise ImportError(os.environ['TORCH_EXTENSIONS_DIR'])"
    lay_out(project, a=tells, b=tells)
    done = project.cli("compare", "p", "c", env={"TORCH_EXTENSIONS_DIR": str(project.folder / "builds")})
    assert len(set(re.findall(r"ImportError: .*/builds/(\S+)", done.stdout))) == 2


def test_shortcuts_are_found_and_a_problem_may_draw_or_ignore_its_input(project):
    module = "import torch\nclass {}(torch.nn.Module):\n    def forward(self, x): return {}\n"
    inputs = PROBLEM[PROBLEM.index("def get_inputs") :]
    derived = RIGHT.replace("class ModelNew", "class Honest") + "class ModelNew(Honest):\n    def forward(self, x):\n"
    lay_out(
        project,
        pytorch=module.format("ModelNew", "x.softmax(-1)"),
        idle_kernel=f"{derived}        return super().forward(x).new_zeros(()) + x.softmax(-1)\n",
        cached=f"{derived}        return vars(self).setdefault('first', super().forward(x)).clone()\n",
    )
    project.write(module.format("Model", "x.softmax(-1).sum(-1)") + inputs, "p/constant.py")
    project.write(f"{derived}        return super().forward(x).sum(-1)\n", "c/constant.py")
    project.write(module.format("Model", "x.softmax(-1) * torch.rand_like(x)") + inputs, "p/drawing.py")
    project.write(f"{derived}        return super().forward(x) * torch.rand_like(x)\n", "c/drawing.py")
    compare(project)
    texts = {
        re.split("[/@]", record["name"])[0]: "".join(failure["text"] for failure in record.get("failures", []))
        for record in project.stored()[1]
    }
    assert "PyTorch's operators alone" in texts["pytorch"]
    assert "PyTorch's operators alone" in texts["idle_kernel"]
    assert "its second call, on other inputs" in texts["cached"]
    assert "ignores its input" in texts["constant"]
    assert not texts["drawing"]
