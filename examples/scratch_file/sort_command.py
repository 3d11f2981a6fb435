import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from kerncheck.datasets import vector_sizes
from kerncheck.fixtures import uniform, with_hard_values
from kerncheck.framework import Fixture, test_case, validate


class SortFixture(Fixture):
    """The code under test is a program that reads a file."""

    def setup(self, size, rng):
        self.folder = Path(tempfile.mkdtemp())
        self.numbers = with_hard_values(rng, uniform(rng, size, np.int32))

    def configure(self):
        np.savetxt(self.folder / "numbers", self.numbers, fmt="%d")

    def run(self):
        return np.array(subprocess.check_output(["sort", "-n", self.folder / "numbers"]).split(), np.int32)

    def compute_reference(self):
        return np.sort(self.numbers)

    def teardown(self):
        shutil.rmtree(self.folder)


@test_case("Sort", dataset=vector_sizes, fixture=SortFixture())
def _(fixture):
    validate(fixture.target, fixture.reference)
