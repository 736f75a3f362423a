"""A whole project to object files and Python files, ready to link. Generating and compiling overlap."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, replace
from pathlib import Path

from kernelbuild.codegen.compiler import Batch, Cache, CCompiler, Headers
from kernelbuild.codegen.compiler.corrections import portability_flags
from kernelbuild.codegen.extension.header import c_header
from kernelbuild.driver.linking import Binder, require
from kernelbuild.driver.variants import compiling
from kernelbuild.hooks import Obstacle, Toolchain
from kernelbuild.registry import installed
from kernelbuild.settings.project import Project
from kernelbuild.wheels.plan import Plan
from kernelbuild.wheels.tasks import Task


@dataclass(frozen=True)
class Extension:
    target: str
    objects: tuple[Path, ...]
    link_flags: tuple[str, ...]
    bundled: tuple[Path, ...] = ()
    """Libraries that must lie beside it."""


@dataclass(frozen=True)
class Package:
    name: str
    files: Mapping[str, str]
    extensions: tuple[Extension, ...]
    header: str = ""


@dataclass(frozen=True)
class Build:
    packages: tuple[Package, ...]
    inputs: tuple[Path, ...]
    """The files of the project that were read."""


def build_project(project: Project, toolchain: Toolchain, headers: Headers, say: Callable[[str], None]) -> Build:
    started, registry, store = time.perf_counter(), installed(), Cache()
    toolchain = replace(toolchain, portable=project.portable)
    plan, binders = Plan(project, *_buildable(project, toolchain, say), toolchain.machine), {}
    for name in plan.targets:
        device = registry.runtime(registry.target(name))
        binders[name] = Binder(
            toolchain, headers, store, plan.threads(name), lambda text: say(f"notice: {text}"), device
        )
    if toolchain.portable and portability_flags(CCompiler(toolchain).macros):
        say("notice: the compiler is set for a newer processor, which is ignored unless `portable = false`")
    objects: dict[Task, list[Future[Path]]] = {}
    with Batch(store) as batch:
        for task, generated in plan.generate(store, say):
            compiler = registry.compiler(registry.target(task.target), toolchain, task.kernel.options[task.target])
            objects[task] = [batch.submit(compiler, unit) for unit in generated.sources.values()]

        units = {}
        for module, name in itertools.product(project.modules, plan.targets):
            entries, sets = plan.entries(module, name), plan.instruction_sets(module, name)
            binding = binders[name].submit(f"{module.name}.{name}", entries, sets, batch)
            units[module.name, name] = [*(one for task in plan.group(module, name) for one in objects[task]), *binding]

        packages = []
        for module in project.modules:
            texts, extensions = plan.python_files(module), []
            with compiling(module.name):
                for name in plan.targets:
                    paths = tuple(dict.fromkeys(unit.result() for unit in units[module.name, name]))
                    extensions.append(Extension(name, paths, binders[name].link_flags, binders[name].openmp.bundled))
                header = c_header(module.name, plan.entries(module, plan.targets[0]))
            packages.append(Package(module.name, texts, tuple(extensions), header))
    say(f"compiled {len(batch.compiled)} of {batch.submitted} units in {time.perf_counter() - started:.1f} s")
    return Build(tuple(packages), tuple(sorted(plan.inputs)))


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
