import re
import shutil
from pathlib import Path

import pytest
import yaml

EXAMPLES = Path(__file__).parent.parent / "examples"


def commands(node):
    if isinstance(node, str):
        return [node] if node.startswith("kerncheck ") else []
    children = node.values() if isinstance(node, dict) else node if isinstance(node, list) else []
    return [command for child in children for command in commands(child)]


@pytest.mark.parametrize("name", ["github-nightly.yml", "gitlab-nightly.yml"])
def test_the_jobs_commands_work(project, name):
    shutil.copytree(EXAMPLES / "softmax", "suites")
    shutil.copy(EXAMPLES / "ci/known-failures.txt", ".")
    run, report = commands(yaml.safe_load((EXAMPLES / "ci" / name).read_text()))
    run = re.sub(r"\$\{\{ github.run_id }}", "$CI_PIPELINE_ID", run).replace("${{ matrix.shard }}", "$CI_NODE_INDEX")
    for shard, exit_code in ("1", 1), ("2", 0):
        variables = {"CI_PIPELINE_ID": "20261225001", "CI_NODE_INDEX": shard, "CI_NODE_TOTAL": "2"}
        assert project.shell(run, variables).returncode == 0
        assert project.shell(report).returncode == exit_code
