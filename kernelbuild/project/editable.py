"""What an editable install adds to a module, so that `rebuilding.py` can tell when it is stale, and mend it."""

from __future__ import annotations

import hashlib
import json
import time
from dataclasses import replace
from pathlib import Path

from kernelbuild.codegen.compiler.toolchain import join_flags
from kernelbuild.hooks import Toolchain
from kernelbuild.project import lock
from kernelbuild.project.builder import Build
from kernelbuild.project.importing import source_name
from kernelbuild.project.package import INPUTS, marked
from kernelbuild.project.settings import ModuleSettings, Project


def editable(build: Build, project: Project, toolchain: Toolchain, started: float) -> Build:
    """`started` is the time before the first file was read."""
    inputs = {str(path.absolute()): _digest(path, started) for path in (*build.inputs, project.root / lock.NAME)}
    loader = Path(__file__).with_name("rebuilding.py").read_text(encoding="utf-8")
    packages = []
    for package, module in zip(build.packages, project.modules, strict=True):
        added = {
            **marked({"__init__.py": loader}),
            "_exports.py": package.files["__init__.py"],
            "_editable.json": json.dumps(_settings(project, module, toolchain), indent=2),
            INPUTS: json.dumps(inputs, indent=2),
        }
        packages.append(replace(package, files={**package.files, **added}))
    return replace(build, packages=tuple(packages))


def _digest(path: Path, started: float) -> str | None:
    if not path.is_file():
        return None
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    return "saved during the build" if started <= path.stat().st_mtime <= time.time() else digest


def _settings(project: Project, module: ModuleSettings, toolchain: Toolchain) -> dict[str, object]:
    root, name = ("", "") if module.generated_from else source_name(module)
    return {
        "root": str(project.root.absolute()),
        "toolchain": [f"--cc={join_flags(toolchain.command)}", f"--cflags={join_flags(toolchain.flags)}"],
        "source": str(module.source.absolute()),
        "source_root": str(root),
        "source_module": name,
        "kernels": [kernel.name for kernel in module.kernels],
        "targets": [*project.targets, *project.optional_targets],
    }
