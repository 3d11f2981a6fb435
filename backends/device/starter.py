"""The suite that `kerncheck new` writes beside a backend's first kernel."""

from string import Template

_SUITE = Template("""import numpy as np

from kerncheck.backends.$backend import Kernel, output
from kerncheck.datasets import work_group_sizes
from kerncheck.fixtures import uniform
from kerncheck.framework import DatasetMode, make, test_case, tracked, validate

kernel = Kernel("$file", "$function")


@test_case("$name", DatasetMode.ALL, work_group_sizes * make("Factor", [2.0, -0.3]))
def _(size, factor, rng):
    x, y = uniform(rng, size, np.float32), output(size, np.float32)
    kernel(x, y, factor, size$grid)
    validate(y, factor * tracked(x) + 1)  # tracked works out how far a correct kernel may be from this
""")


def starter_files(backend: str, name: str, suffix: str, kernel: str, grid: str = "global_size=size") -> dict[str, str]:
    """`kernel` is source that computes y = factor * x + 1. `$function` in it stands for the function's name."""
    function = f"{name.replace('-', '_')}_kernel" if "$function" in kernel else "main"
    return {
        f"{name}{suffix}": Template(kernel).substitute(function=function),
        f"{name}_suite.py": _SUITE.substitute(
            backend=backend, name=name, file=f"{name}{suffix}", function=function, grid=f", {grid}" if grid else ""
        ),
    }
