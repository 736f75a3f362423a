"""The two sets of workloads, and where each one's parts are."""

import importlib
import sys
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
CORPUS = HERE.parent / "kernelbuild" / "testing" / "corpus"
BUILD = HERE.parent / "build"


@dataclass(frozen=True)
class Suite:
    project: Path
    source: Path
    native: str
    inputs: str
    expert: str

    def module(self, name):
        sys.path += [str(path) for path in (CORPUS, HERE / "workloads", self.project) if str(path) not in sys.path]
        return importlib.import_module(name)

    @property
    def cases(self):
        return self.module(self.inputs).CASES


SUITES = {
    "first": Suite(HERE / "workloads", CORPUS / "workloads.py", "native_kernels", "workload_cases", "expert_numba"),
    "further": Suite(
        HERE / "further", HERE / "further" / "further.py", "native_further", "further_cases", "further_numba"
    ),
}

PYTHON_LOOPS = ("mandelbrot", "spmv", "dtw", "deposit")
"""CPython takes many seconds over the large cases of these."""
