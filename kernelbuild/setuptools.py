"""For projects that build with setuptools. Their setup.py says:

from kernelbuild.setuptools import Distribution

setup(distclass=Distribution)
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import setuptools

from kernelbuild.codegen.compiler import find_toolchain
from kernelbuild.codegen.compiler.toolchain import with_archflags
from kernelbuild.core.errors import BuildError
from kernelbuild.registry import installed
from kernelbuild.settings.project import Project, load_project
from kernelbuild.wheels.editable import editable, for_this_processor
from kernelbuild.wheels.fallback import build_or_fall_back, reason_to_fall_back
from kernelbuild.wheels.inputs import files_for_sdist
from kernelbuild.wheels.outputs import source_directory, write_importable

__all__ = ["Distribution"]


@contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except BuildError as error:
        raise SystemExit(f"\n{error}") from None


class Distribution(setuptools.Distribution):
    """Builds the modules that pyproject.toml lists, beside whatever else the project builds."""

    @cached_property
    def kernels(self) -> Project:
        with _reported():
            return load_project(Path(), installed())

    @cached_property
    def _is_native(self) -> bool:
        return reason_to_fall_back(self.kernels, find_toolchain()) is None

    def has_ext_modules(self) -> bool:
        return bool(self.ext_modules) or self._is_native

    def run_command(self, command: str) -> None:
        # A module that was built in place looks like one of the project's own packages.
        self.set_defaults()  # type: ignore[attr-defined]
        if self.packages:
            self.packages = [name for name in self.packages if name not in (one.name for one in self.kernels.modules)]
        super().run_command(command)

    def get_command_class(self, command: str) -> Any:
        if command == "build_kernels":
            return _BuildKernels
        found: Any = super().get_command_class(command)
        if command == "build":
            return type("build", (found,), {"sub_commands": [*found.sub_commands, ("build_kernels", None)]})
        if command == "bdist_wheel" and not self.ext_modules and self._is_native:
            self.get_option_dict(command).setdefault("py_limited_api", ("kernelbuild", "cp311"))
        return found


class _BuildKernels(setuptools.Command):
    description = "build the modules of [tool.kernelbuild]"
    user_options: ClassVar[list[Any]] = []
    distribution: Distribution

    def initialize_options(self) -> None:
        self.build_lib: Any = None
        self.editable_mode = False
        self._outputs: list[str] = []

    def finalize_options(self) -> None:
        self.set_undefined_options("build", ("build_lib", "build_lib"))

    def run(self) -> None:
        started, project = time.time(), self.distribution.kernels
        # A strict editable install is a tree of links and copies, in which the source directory has no part.
        mode = getattr(self.distribution.command_obj.get("editable_wheel"), "mode", None) or ""
        in_place = self.editable_mode and mode.lower() != "strict"
        with _reported():
            toolchain = with_archflags(find_toolchain())
            if self.editable_mode:
                project = for_this_processor(project, toolchain)
            build = build_or_fall_back(project, toolchain, lambda text: print(f"kernelbuild: {text}", flush=True))
            if self.editable_mode:
                build = editable(build, project, toolchain, started, in_place)
            for package in build.packages:
                base = source_directory(project.root, package.name) if in_place else Path(self.build_lib)
                directory = write_importable(package, toolchain, base, ignored=in_place)
                self._outputs += [str(path) for path in directory.iterdir() if path.is_file() and not in_place]

    def get_source_files(self) -> list[str]:
        # Every build asks, and the answer takes a run of the frontend.
        if "sdist" not in self.distribution.command_obj:
            return []
        with _reported():
            return [path.as_posix() for path in files_for_sdist(self.distribution.kernels)]

    def get_outputs(self) -> list[str]:
        return self._outputs

    def get_output_mapping(self) -> dict[str, str]:
        return {}
