"""The sets of workloads. Each is a folder, here or in rounds/, that holds:

pyproject.toml    the signatures, the file of plain kernels, and as its description the suite's title
cases.py          `CASES`, the inputs of each workload, and `LOOPS`, the workloads that are too slow to time in CPython
expert_numba.py   the hand-tuned peers
"""

import importlib
import os
import tomllib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

HERE = Path(__file__).parent
BUILD = HERE.parent / "build"


def _load(path):
    root = HERE if path.is_relative_to(HERE) else HERE.parent
    return importlib.import_module(".".join(path.relative_to(root).with_suffix("").parts))


@dataclass(frozen=True)
class Suite:
    project: Path

    @cached_property
    def _settings(self):
        return tomllib.loads((self.project / "pyproject.toml").read_text())

    @property
    def module(self):
        """The table that gives the native module's name, its source and its kernels."""
        [module] = self._settings["tool"]["kernelbuild"]["modules"]
        return module

    @property
    def title(self):
        return self._settings["project"]["description"]

    @property
    def is_round(self):
        """A round is written without a look at the compiler. Nothing describes its work or how its inputs grow."""
        return self.project.parent.name == "rounds"

    @property
    def source(self):
        return Path(os.path.normpath(self.project / self.module["source"]))

    @property
    def plain(self):
        return _load(self.source)

    @property
    def expert(self):
        return _load(self.project / "expert_numba.py")

    @property
    def cases(self):
        return _load(self.project / "cases.py").CASES

    @property
    def loops(self):
        return _load(self.project / "cases.py").LOOPS


_ROUNDS = sorted((Suite(path.parent) for path in HERE.glob("rounds/*/pyproject.toml")), key=lambda suite: suite.title)

SUITES = {"first": Suite(HERE / "workloads"), "further": Suite(HERE / "further")} | {
    suite.project.name: suite for suite in _ROUNDS
}
