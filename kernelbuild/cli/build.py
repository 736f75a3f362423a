"""Build a project's wheel, or its modules alone."""

from __future__ import annotations

import argparse
import contextlib
import time
from importlib.util import find_spec
from pathlib import Path

from kernelbuild.cli.common import add_project, say
from kernelbuild.core.errors import BuildError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_project(parser)
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--wheel-dir", type=Path, metavar="DIR", help="where the wheel goes; by default, dist/")
    where.add_argument("--inplace", action="store_true", help="put the modules in the source tree; needs no CMake")
    where.add_argument("--into", type=Path, metavar="DIR", help="put the modules in this directory; needs no CMake")


def run(arguments: argparse.Namespace) -> int:
    if arguments.inplace or arguments.into:
        _build_modules(arguments.project, arguments.into)
    else:
        _build_wheel(arguments.project, arguments.wheel_dir or arguments.project / "dist")
    return 0


def _build_modules(root: Path, into: Path | None) -> None:
    from kernelbuild.codegen.compiler import find_toolchain
    from kernelbuild.registry import installed
    from kernelbuild.settings.project import load_project
    from kernelbuild.wheels.editable import editable
    from kernelbuild.wheels.fallback import build_or_fall_back
    from kernelbuild.wheels.outputs import source_directory, write_importable

    toolchain, started = find_toolchain(), time.time()
    project = load_project(root, installed())
    build = build_or_fall_back(project, toolchain, say)
    for package in (build if into else editable(build, project, toolchain, started, in_place=True)).packages:
        say(f"wrote {write_importable(package, toolchain, into or source_directory(root, package.name))}")


def _build_wheel(root: Path, directory: Path) -> None:
    from packaging.requirements import Requirement

    from kernelbuild import build as backend

    absolute = directory.absolute()
    with contextlib.chdir(root):
        wanted = backend.get_requires_for_build_wheel()
        tools = {one: Requirement(one).name for one in wanted}
        if missing := [one for one, tool in tools.items() if tool in ("cmake", "ninja") and not find_spec(tool)]:
            names = " ".join(f"'{requirement}'" for requirement in missing)
            advice = f"run `pip install {names}`, or build with `pip wheel .`, which fetches them"
            raise BuildError("the tools that make a wheel are not installed", help=advice)
        name = backend.build_wheel(str(absolute))
    say(f"wrote {directory / name}")
