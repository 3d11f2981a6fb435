import shutil
from pathlib import Path

import pytest

RECIPES = Path(__file__).parents[2] / "examples/recipes"


@pytest.mark.slow
def test_the_recipes_pass(project):
    run = project.cli("run", RECIPES, "--stress", "--strict", "--max-skipped=0")
    assert run.returncode == 0, run.stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "recipe"),
    [
        ("if (me == 0) {", "if (me == 0 && cols) {", "Empty"),
        ("i * col_step", "i", "Strides"),
        ("i += group", "i += 8", "Groups"),
        ("beta == 0 ? sum : ", "", "UnsetOutput"),
        ("state[0] = state[1] = 0", "", "State"),
        ("(size_t)row * cols", "(int)((uint)row * cols)", "LargeIndex"),
    ],
)
def test_each_recipe_alone_finds_its_fault(project, old, new, recipe):
    kernel = shutil.copytree(RECIPES, project.folder / "recipes") / "recipes.cl"
    kernel.write_text(kernel.read_text().replace(old, new))
    project.cli("run", "recipes", "--mode=all" if recipe in ("Empty", "LargeIndex") else "--mode=precommit")
    failing = {name.partition("@")[0] for name, status in project.statuses().items() if status != "SUCCESS"}
    assert failing == {recipe}
