"""For projects that build with setuptools. Their setup.py says:

from kernelbuild.setuptools import Distribution

setup(distclass=Distribution)
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import setuptools

from kernelbuild.codegen.compiler import find_toolchain
from kernelbuild.codegen.compiler.toolchain import with_archflags
from kernelbuild.core.errors import BuildError
from kernelbuild.project import lock
from kernelbuild.project.fallback import build_or_fall_back, reason_to_fall_back
from kernelbuild.project.outputs import source_directory, write_importable
from kernelbuild.project.settings import Project, load_project
from kernelbuild.registry import installed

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
        project = self.distribution.kernels
        with _reported():
            toolchain = with_archflags(find_toolchain())
            build = build_or_fall_back(project, toolchain, lambda text: print(f"kernelbuild: {text}", flush=True))
            for package in build.packages:
                base = source_directory(project.root, package.name) if self.editable_mode else Path(self.build_lib)
                directory = write_importable(package, toolchain, base, ignored=self.editable_mode)
                self._outputs += [str(path) for path in directory.iterdir() if path.is_file()]

    def get_source_files(self) -> list[str]:
        project = self.distribution.kernels
        paths = [path for module in project.modules for path in module.generated_from or (module.source,)]
        return [path.as_posix() for path in (*paths, *project.root.glob(lock.NAME)) if not path.is_absolute()]

    def get_outputs(self) -> list[str]:
        return [] if self.editable_mode else self._outputs

    def get_output_mapping(self) -> dict[str, str]:
        return {}
