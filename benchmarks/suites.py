"""The bundled suites from start to exit, and the pooling table beside pytest."""

import json
import tempfile
from pathlib import Path

from measure import command, row, typical
from mutation import OPERATORS

POOLING = "^CL/PoolingLayer/Float/"
PYTEST = """
import numpy as np
import pytest
from kerncheck.backends.opencl import CLPoolingLayer
from kerncheck.datasets import pooling_types, pooling_windows, small_pooling_shapes
from kerncheck.fixtures import PoolingLayerFixture
from kerncheck.suites.shared.pooling_layer import float_types, matches_reference

@pytest.mark.parametrize("row", list(float_types * small_pooling_shapes * pooling_types * pooling_windows), ids=str)
def test_pooling(row):
    data_type, shape, pool_type, size, pad_stride = row
    fixture = PoolingLayerFixture(CLPoolingLayer)
    fixture.setup(shape, pool_type, size, pad_stride, data_type, np.random.default_rng(0))
    fixture.configure()
    fixture.target, fixture.reference = fixture.run(), fixture.compute_reference()
    matches_reference(fixture, data_type, pool_type)
"""


def main(folder):
    row("`kerncheck --help`", f"{typical(folder, 'kerncheck', '--help').seconds:.2f} s")
    caches = {"KERNCHECK_CACHE": str(folder / "cache"), "MESA_SHADER_CACHE_DIR": str(folder / "mesa")}
    row("`kerncheck run`, cold", command(folder, "kerncheck", "run", env=caches))
    row("`kerncheck run`, warm", command(folder, "kerncheck", "run", env=caches))
    row("The same with `--no-stress`", command(folder, "kerncheck", "run", "--no-stress", env=caches))

    seconds = typical(
        folder, "kerncheck", "run", f"--filter={OPERATORS}", "--jobs=0", "--no-stress", env=caches
    ).seconds
    header = json.loads((folder / ".kerncheck/last.jsonl").read_text().partition("\n")[0])
    row("The five OpenCL operators in one process", f"{header['selection']['count'] / seconds:.0f} a second")

    (folder / "test_peer.py").write_text(PYTEST)
    ours = typical(folder, "kerncheck", "run", f"--filter={POOLING}", "--no-stress", env=caches).seconds
    peer = typical(folder, "pytest", "-q", "-n2", "test_peer.py", env=caches).seconds
    row("The 720 pooling rows", f"{ours:.1f} s; `pytest -n 2` {peer:.1f} s: {peer / ours:.1f} times")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
