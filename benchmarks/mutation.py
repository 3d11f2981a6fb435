"""The mutation scores of the bundled kernels, without conditions. The mutants are listed in build/mutation/."""

import json
from pathlib import Path

from measure import command, row

ROOT = Path(__file__).resolve().parent.parent
OPERATORS = "^CL/(Col2Im|PoolingLayer|PriorBoxLayer|RoiPooling|Scale)/"
SELECTIONS = {
    "c": ["--filter=^NEON"],
    "gles": ["--filter=^GC"],
    "contracts": [f"--exclude={OPERATORS}", "--filter=^CL"],
    "opencl": [f"--filter={OPERATORS}"],
    "opencl-pairwise": [f"--filter={OPERATORS}", "--pairwise"],
    "opencl-acl-rows": ["benchmarks/acl_rows.py"],
}

if __name__ == "__main__":
    for name, selection in SELECTIONS.items():
        file = ROOT / f"build/mutation/{name}.json"
        arguments = *selection, "--no-stress", "--seed=1", f"--json-file={file}"
        seconds = command(ROOT, "kerncheck", "mutate", *arguments).seconds
        scores = json.loads(file.read_text())
        caught = scores["caught"] + scores["crashed"] + scores["hung"]
        counts = caught, scores["survived"], scores["equivalent"], scores["never_built"]
        row(name, f"{scores['score']:.1f}%", *counts, f"{seconds / 60:.1f} min")
