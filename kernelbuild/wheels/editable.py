"""What a module that follows its sources holds, so that `rebuilding.py` can tell when it is stale, and mend it."""

from __future__ import annotations

import hashlib
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from kernelbuild.codegen.compiler.cache import Cache, digest
from kernelbuild.codegen.compiler.toolchain import join_flags
from kernelbuild.core.options import Options
from kernelbuild.driver.processors import runnable_sets
from kernelbuild.hooks import Toolchain
from kernelbuild.registry import installed
from kernelbuild.settings import lock
from kernelbuild.settings.generated import marked
from kernelbuild.settings.importing import source_name
from kernelbuild.settings.project import ModuleSettings, Project
from kernelbuild.wheels.builder import Build
from kernelbuild.wheels.fallback import reason_to_fall_back
from kernelbuild.wheels.outputs import in_place_directory
from kernelbuild.wheels.package import INPUTS


def for_this_processor(project: Project, toolchain: Toolchain) -> Project:
    """The project with one instruction set for each kernel, as suits a build that is never shipped."""
    if reason_to_fall_back(project, toolchain):
        return project
    targets = map(installed().target, (*project.targets, *project.optional_targets))
    runnable = {
        target.name: runnable_sets(target, toolchain, Options(), Cache())
        for target in targets
        if not target.capabilities.grid and not target.cannot_build(toolchain)
    }
    return replace(project, runnable=runnable)


def editable(build: Build, project: Project, toolchain: Toolchain, started: float, in_place: bool = False) -> Build:
    """`started` is the time before the first file was read.

    Paths start from the project's directory, and that of a module in place from its own: a copy follows its own files.
    """
    root = project.root
    inputs = {_from(root, path): _digest(path, started) for path in (*build.inputs, root / lock.NAME)}
    loader = Path(__file__).with_name("rebuilding.py").read_text(encoding="utf-8")
    packages = []
    for package, module in zip(build.packages, project.modules, strict=True):
        here = in_place_directory(root, module.name).resolve()
        where = os.path.relpath(root.resolve(), here) if in_place else str(root.absolute())
        added = {
            **marked({"__init__.py": loader}),
            "_exports.py": package.files["__init__.py"],
            "_editable.json": json.dumps({"root": where, **_settings(project, module, toolchain)}, indent=2),
            INPUTS: json.dumps(inputs, indent=2),
        }
        packages.append(replace(package, files={**package.files, **added}))
    return replace(build, packages=tuple(packages))


@contextmanager
def alone_with(directory: Path) -> Iterator[None]:
    """Processes that find a module stale at once take turns, so that the first alone rebuilds it."""
    # Not at the top, since it is slow to import and few builds need it.
    from filelock import FileLock

    with FileLock(Cache().directory / "locks" / digest([str(directory.resolve())])):
        yield


def _from(root: Path, path: Path) -> str:
    whole, base = path.absolute(), root.absolute()
    return str(whole.relative_to(base) if whole.is_relative_to(base) else whole)


def _digest(path: Path, started: float) -> str | None:
    if not path.is_file():
        return None
    found = hashlib.sha256(path.read_bytes()).hexdigest()
    return "saved during the build" if started <= path.stat().st_mtime <= time.time() else found


def _settings(project: Project, module: ModuleSettings, toolchain: Toolchain) -> dict[str, object]:
    base, name = (project.root, "") if module.generated_from else source_name(module)
    features = sorted({feature for sets in project.runnable.values() for one in sets for feature in one.features})
    processor = {"features": features, "limit": os.environ.get("KERNELBUILD_ISA", "")}
    return {
        "processor": processor if project.runnable else None,
        "toolchain": [f"--cc={join_flags(toolchain.command)}", f"--cflags={join_flags(toolchain.flags)}"],
        "source": _from(project.root, module.source),
        "source_root": _from(project.root, base),
        "source_module": name,
        "kernels": [kernel.name for kernel in module.kernels],
        "targets": [*project.targets, *project.optional_targets],
    }
