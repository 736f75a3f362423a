"""A project's overloads as tasks that worker processes translate and generate, unless the cache has the result."""

from __future__ import annotations

import inspect
import multiprocessing
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from kernelbuild.codegen.compiler import Cache
from kernelbuild.codegen.compiler.batch import job_count
from kernelbuild.codegen.compiler.cache import digest
from kernelbuild.core.analysis.routines import bodies_of
from kernelbuild.core.errors import BuildError, BuildErrors, BuildWarning, InternalError
from kernelbuild.core.frontend import SourceFunction, load_function
from kernelbuild.core.frontend.source.portraits import Globals, globals_of
from kernelbuild.core.frontend.source.reads import Findings
from kernelbuild.core.ir import ExternCall, Function, format_ir
from kernelbuild.core.ir.walk import statements
from kernelbuild.core.signature import spell
from kernelbuild.core.target import InstructionSet
from kernelbuild.driver.transport import pack
from kernelbuild.driver.variants import Variant, compiling, symbol_for, verifying
from kernelbuild.registry import Registry, installed
from kernelbuild.settings.lock import Key
from kernelbuild.settings.options import chosen_sets
from kernelbuild.settings.project import KernelSettings, ModuleSettings, Project

T = TypeVar("T")


def load_kernel(module: ModuleSettings, kernel: KernelSettings) -> SourceFunction:
    try:
        with compiling(kernel.name):
            return load_function(module.source, kernel.name, module.roots)
    except BuildError as error:
        error.at = error.at or kernel.at
        raise


@dataclass(frozen=True, eq=False)
class Task:
    """One signature of one kernel, for one target."""

    module: ModuleSettings
    kernel: KernelSettings
    index: int
    target: str
    machine: str
    runnable: Sequence[InstructionSet] = ()
    """If there are any, it is built for the best of these that its options allow, and no other."""

    def __str__(self) -> str:
        return f"{self.kernel.name}({spell(self.kernel.signatures[self.index])})"

    @property
    def key(self) -> Key:
        return self.module.name, self.kernel.name, spell(self.kernel.signatures[self.index]), self.target

    def variant(self, registry: Registry) -> Variant:
        target, options = registry.target(self.target), self.kernel.options[self.target]
        function, signature = load_kernel(self.module, self.kernel), self.kernel.signatures[self.index]
        sets = chosen_sets(target, self.machine, options)
        if self.runnable:
            sets = [one for one in sets if one in self.runnable][-1:]
        return Variant(
            function,
            signature,
            options,
            target,
            sets,
            symbol_for(self.kernel.name, self.index),
            self.module.lock.get(self.key),
        )


def project_tasks(project: Project, targets: Sequence[str], machine: str) -> list[Task]:
    return [
        Task(module, kernel, index, target, machine, project.runnable.get(target, ()))
        for module in project.modules
        for target in targets
        for kernel in module.kernels
        for index in range(len(kernel.signatures))
    ]


@dataclass(frozen=True)
class Report:
    """What translating a task has told, beside its IR."""

    files: Sequence[Path]
    """Those of the project that were read."""
    globals: Globals
    warnings: Sequence[BuildWarning]


def translate_task(task: Task) -> tuple[Variant, Function, Report]:
    variant, findings = replace(task.variant(installed()), either_order=True), Findings()
    function = variant.translate(installed(), findings)
    if task.module.generated_from:
        # Its source is no module that a program could load.
        findings.reads.clear()
    with compiling(str(task)):
        files = task.module.generated_from or variant.function.files()
        return variant, function, Report(files, globals_of(findings), findings.warnings)


def check_task(task: Task) -> Sequence[BuildWarning]:
    variant, function, report = translate_task(task)
    if _passes_may_refuse(variant, function):
        variant.generate(function, installed())
    return report.warnings


def _passes_may_refuse(variant: Variant, function: Function) -> bool:
    """Other kernels can fail only in the frontend, so checking them need not wait for the passes."""
    calls_out = any(isinstance(stmt, ExternCall) for body in bodies_of(function) for stmt in statements(body))
    return bool(calls_out or variant.options.schedule or variant.target.capabilities.unsupported)


def generate_task(task: Task, store: Cache, fingerprint: str) -> tuple[Path, Report]:
    """Where the packed `Generated` is in the cache, and the report.

    The frontend always runs: its IR holds every helper and constant that the kernel reaches, so it is the key.
    """
    registry = installed()
    variant, function, report = translate_task(task)
    with compiling(str(task)):
        target = variant.target
        steering = (
            variant.options,
            target.name,
            target.capabilities,
            variant.instruction_sets,
            variant.tuned,
            verifying(),
        )
        key = [fingerprint, format_ir(function), repr(steering), repr(registry.placements(target, variant.options))]
        if variant.tuned or variant.options.schedule:
            # Two sources with the same IR may name its loops differently.
            key.append(repr(function.origins))
        if variant.options.debug:
            key += [os.getcwd(), *(repr(stmt.at) for body in bodies_of(function) for stmt in statements(body))]
        path = store.obtain(key, ".generated", lambda: pack(variant.generate(function, registry, link=True)))
    return path, report


def compiler_fingerprint(registry: Registry) -> str:
    """A hash of the code of kernelbuild and its plugins. Versions would not do while either is being edited."""
    names = [__name__, *(module.__name__ for module in map(inspect.getmodule, registry.plugins.values()) if module)]
    files = []
    for name in sorted({name.partition(".")[0] for name in names}):
        top = sys.modules[name]
        found = [path for directory in getattr(top, "__path__", ()) for path in Path(directory).rglob("*")]
        files += sorted(found) or [Path(top.__file__ or "")]
    contents = (path.read_bytes() for path in files if path.suffix != ".pyc" and path.is_file())
    return digest([sys.version, np.__version__, repr(registry.versions), *contents])


def run_tasks(work: Callable[[Task], T], tasks: Sequence[Task], errors: list[BuildError]) -> Iterator[tuple[Task, T]]:
    """Results as they come. Faults are added to `errors` at the end, in the tasks' order and each only once."""
    failures: dict[Task, BuildError] = {}
    # Forking spares each worker the imports. No thread of ours has started by then.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    most = 61 if sys.platform == "win32" else len(tasks)  # what Windows can wait for
    pool = ProcessPoolExecutor(max(min(job_count(), len(tasks), most), 1), context)
    try:
        futures = {pool.submit(work, task): task for task in tasks}
        for future in as_completed(futures):
            try:
                result = future.result()
            except BuildError as error:
                failures[futures[future]] = error
            except BrokenProcessPool:
                lost = ", ".join(str(task) for other, task in futures.items() if other.exception())
                raise InternalError(f"a worker process died while compiling one of {lost}") from None
            else:
                yield futures[future], result
    finally:
        pool.shutdown(cancel_futures=True)
    faults = [failures[task] for task in tasks if task in failures]
    distinct: dict[object, BuildError] = {}
    for fault in faults:
        for one in fault.errors if isinstance(fault, BuildErrors) else [fault]:
            distinct.setdefault((one.message, one.at), one)
    errors += distinct.values()
