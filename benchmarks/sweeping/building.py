"""Builds the sweep's functions, several to a module, and keeps them until the compiler or the case changes."""

import hashlib
import importlib
import json
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from suites import BUILD
from sweeping import inputs
from sweeping.cases import Case

import kernelbuild
from kernelbuild.core.options import Options
from kernelbuild.core.signature import dtype_name
from kernelbuild.live.modules import LiveModule, load_library
from kernelbuild.registry import installed

FOLDER = BUILD / "sweep"
PER_MODULE = 12
SOURCE = """\
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def {name}({parameters}):
    dtype = np.{dtype}
    return {text}
"""


@cache
def _compiler():
    """What tells this compiler, for this instruction set, from any other."""
    files = sorted(path for path in Path(kernelbuild.__file__).parent.rglob("*.*") if path.suffix != ".pyc")
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
    return f"{digest[:16]}-{os.environ.get('KERNELBUILD_ISA', 'best')}"


_loaded = cache(load_library)


@dataclass(frozen=True)
class Function:
    """A case in one dtype."""

    case: Case
    dtype: str

    @property
    def signature(self):
        def spelt(value):
            return f"{dtype_name(value.dtype)}[{', '.join(':' * value.ndim)}]" if np.ndim(value) else "int"

        return ", ".join(map(spelt, inputs.arguments(self.case.parameters, self.dtype, 1000, "C")))

    @property
    def name(self):
        return "case_" + hashlib.sha256(f"{self.case.text} {self.dtype} {self.signature}".encode()).hexdigest()[:12]

    @property
    def source(self):
        parameters = ", ".join(self.case.parameters)
        return SOURCE.format(name=self.name, parameters=parameters, dtype=self.dtype, text=self.case.text)

    @property
    def record(self):
        """The file that gives its library, or the error that its build gave."""
        return FOLDER / _compiler() / f"{self.name}.json"

    @property
    def is_built(self):
        found = json.loads(self.record.read_text()) if self.record.exists() else {}
        return "error" in found or ("library" in found and Path(found["library"]).exists())

    def native(self):
        found = json.loads(self.record.read_text())
        if "error" in found:
            raise kernelbuild.BuildError(found["error"])
        return getattr(_loaded(Path(found["library"])), self.name)


def _plain(name, source):
    FOLDER.mkdir(parents=True, exist_ok=True)
    if not (path := FOLDER / f"{name}.py").exists():
        path.write_text(source)
    if str(FOLDER) not in sys.path:
        sys.path.append(str(FOLDER))
    importlib.invalidate_caches()
    return getattr(importlib.import_module(name), name)


def plain(function):
    return _plain(function.name, function.source)


def _build_module(jobs):
    outcomes = {}
    with LiveModule(installed().target("cpu_openmp"), Options(), installed()) as module:
        for name, source, signature, record in jobs:
            try:
                module.add(_plain(name, source), [signature], numpy_scalars=False)
            except kernelbuild.BuildError as error:
                outcomes[record] = {"error": str(error)}
        linked = {"library": str(module.link())} if module.entries else None
    for *_, record in jobs:
        record.parent.mkdir(exist_ok=True)
        record.write_text(json.dumps(outcomes.get(record, linked)))
    return len(jobs)


def build(functions, processes):
    """An interrupted build keeps the modules that it has finished."""
    jobs = [(one.name, one.source, one.signature, one.record) for one in functions if not one.is_built]
    modules, done = [jobs[first : first + PER_MODULE] for first in range(0, len(jobs), PER_MODULE)], 0
    with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as pool:
        for count in pool.map(_build_module, modules):
            done += count
            print(f"built {done} of {len(jobs)}", end="\n" if done == len(jobs) else "\r", file=sys.stderr)
