"""The mutation scores of the bundled kernels."""

import json
import tempfile
from pathlib import Path

from measure import command, row

SELECTIONS = {
    "OpenCL: ACL's rows and tolerances": [str(Path(__file__).with_name("acl_rows.py").resolve())],
    "OpenCL: our suites": ["--filter=^CL"],
    "OpenCL: our suites, `--pairwise`": ["--filter=^CL", "--pairwise"],
    "GLES: our suite": ["--filter=^GC"],
    "C: our suite": ["--filter=^NEON"],
}

if __name__ == "__main__":
    for label, selection in SELECTIONS.items():
        with tempfile.TemporaryDirectory() as folder:
            seconds = command(folder, "kerncheck", "mutate", *selection, "--seed=1", "--json-file=scores.json").seconds
            scores = json.loads(Path(folder, "scores.json").read_text())
        caught = scores["caught"] + scores["crashed"] + scores["hung"]
        counts = caught, scores["survived"], scores["equivalent"], scores["never_built"]
        row(label, f"{scores['score']:.1f}%", *counts, f"{seconds / 60:.1f} min")
