"""A whole project to object files and Python files, ready to link. Generating and compiling overlap."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from kernelbuild.codegen.compiler import Batch, Cache, Headers
from kernelbuild.codegen.extension import Entry, Overload, stub
from kernelbuild.codegen.extension.ufuncs import as_ufunc
from kernelbuild.core.errors import BuildError, BuildErrors
from kernelbuild.core.frontend import layout_of
from kernelbuild.core.program import Program
from kernelbuild.hooks import Obstacle, Toolchain
from kernelbuild.project import lock
from kernelbuild.project.generation import Generated, compiling
from kernelbuild.project.linking import Binder, require
from kernelbuild.project.package import package_files
from kernelbuild.project.settings import ModuleSettings, Project
from kernelbuild.project.tasks import Task, compiler_fingerprint, generate_task, load_kernel, project_tasks, run_tasks
from kernelbuild.project.transport import unpack
from kernelbuild.registry import installed


@dataclass(frozen=True)
class Extension:
    target: str
    objects: tuple[Path, ...]
    link_flags: tuple[str, ...]


@dataclass(frozen=True)
class Package:
    name: str
    files: Mapping[str, str]
    extensions: tuple[Extension, ...]


@dataclass(frozen=True)
class Build:
    packages: tuple[Package, ...]
    inputs: tuple[Path, ...]
    """The files of the project that were read."""


def build_project(project: Project, toolchain: Toolchain, headers: Headers, say: Callable[[str], None]) -> Build:
    started, registry, store = time.perf_counter(), installed(), Cache()
    targets, skipped = _buildable(project, toolchain, say)
    tasks = project_tasks(project, targets, toolchain.machine)
    binders = {}
    for name in targets:
        parallel = any(task.kernel.options[name].parallel for task in tasks)
        threads = parallel and registry.target(name).capabilities.threads
        device = registry.runtime(registry.target(name))
        binders[name] = Binder(toolchain, headers, store, threads, lambda text: say(f"notice: {text}"), device)
    groups: dict[tuple[str, str], list[Task]] = {}
    for task in tasks:
        groups.setdefault((task.module.name, task.target), []).append(task)

    programs: dict[Task, Program] = {}
    objects: dict[Task, list[Future[Path]]] = {}
    inputs = {project.root / "pyproject.toml", *project.root.glob(lock.NAME)}
    errors: list[BuildError] = []
    work = partial(generate_task, store=store, fingerprint=compiler_fingerprint(registry))
    with Batch(store) as batch:
        for task, (path, files) in run_tasks(work, tasks, errors):
            with compiling(str(task)):
                generated: Generated = unpack(path.read_bytes())
            programs[task] = generated.program
            if lock.STALE in generated.program.remarks:
                say(f"notice: {task} for {task.target}: {lock.STALE.text}")
            compiler = registry.compiler(registry.target(task.target), toolchain, task.kernel.options[task.target])
            objects[task] = [batch.submit(compiler, unit) for unit in generated.sources.values()]
            inputs.update(task.module.generated_from or files)
            say(f"[{len(programs)}/{len(tasks)}] {task.module.name}.{task} for {task.target}")
        if errors:
            raise BuildErrors(errors)

        stubs, units = {}, {}
        for (module, name), group in groups.items():
            entries = _entries(group[0].module, group, programs)
            wanted = {one for task in group for one in programs[task].kernels}
            sets = [one for one in registry.target(name).instruction_sets(toolchain.machine) if one.name in wanted]
            binding = binders[name].submit(f"{module}.{name}", entries, sets, batch)
            units[module, name] = [*(future for task in group for future in objects[task]), *binding]
            with compiling(f"the stub of {module}"):
                stubs[module, name] = stub(entries, device=binders[name].device is not None)

        packages = []
        for settings in project.modules:
            module, kernels = settings.name, [kernel.name for kernel in settings.kernels]
            texts = package_files(module, kernels, {name: stubs[module, name] for name in targets}, skipped)
            with compiling(module):
                extensions = tuple(
                    Extension(
                        name, tuple(unit.result() for unit in units[module, name]), binders[name].openmp.link_flags
                    )
                    for name in targets
                )
            packages.append(Package(module, texts, extensions))
    say(f"compiled {len(batch.compiled)} of {batch.submitted} units in {time.perf_counter() - started:.1f} s")
    return Build(tuple(packages), tuple(sorted(inputs)))


def _buildable(
    project: Project, toolchain: Toolchain, say: Callable[[str], None]
) -> tuple[list[str], dict[str, Obstacle]]:
    skipped = {}
    for fault, _ in installed().faults():
        say(f"notice: {fault}")
    for name in project.targets:
        require(installed().target(name), toolchain)
        # A plugin whose passes have no order is named once, and not by each worker.
        installed().passes(installed().target(name))
    for name in project.optional_targets:
        if obstacle := installed().target(name).cannot_build(toolchain):
            skipped[name] = obstacle
            say(f"notice: skipping the optional target {name}, because {obstacle.reason}: {obstacle.remedy}")
    return [name for name in (*project.targets, *project.optional_targets) if name not in skipped], skipped


def _entries(module: ModuleSettings, tasks: Sequence[Task], programs: Mapping[Task, Program]) -> list[Entry]:
    entries = []
    for kernel in module.kernels:
        function = load_kernel(module, kernel)
        overloads = tuple(Overload(kernel.signatures[t.index], programs[t]) for t in tasks if t.kernel is kernel)
        entry = Entry(kernel.name, function.docstring, function.parameters, overloads)
        entries.append(as_ufunc(entry, layout_of(function, kernel.options[tasks[0].target])))
    return entries
