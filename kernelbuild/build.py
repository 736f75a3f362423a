"""The PEP 517 backend: scikit-build-core, given our own CMake project.

A fault in the user's input is the last thing that a hook prints, and comes with no traceback.
"""

from __future__ import annotations

import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from scikit_build_core import build as backend
from scikit_build_core.errors import ScikitBuildError

from kernelbuild.codegen.compiler import find_toolchain
from kernelbuild.core.errors import BuildError
from kernelbuild.registry import installed
from kernelbuild.settings.project import Project, load_project
from kernelbuild.wheels.editable import editable
from kernelbuild.wheels.fallback import build_plain, reason_to_fall_back
from kernelbuild.wheels.outputs import write_importable
from kernelbuild.wheels.scikit_build import Configuration, Settings, State

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_editable",
    "prepare_metadata_for_build_wheel",
]


def build_wheel(
    wheel_directory: str, config_settings: Settings | None = None, metadata_directory: str | None = None
) -> str:
    with _prepared(config_settings, "wheel", wheel_directory) as settings:
        return backend.build_wheel(wheel_directory, settings, metadata_directory)


def build_editable(
    wheel_directory: str, config_settings: Settings | None = None, metadata_directory: str | None = None
) -> str:
    with _prepared(config_settings, "editable", wheel_directory) as settings:
        return backend.build_editable(wheel_directory, settings, metadata_directory)


def build_sdist(sdist_directory: str, config_settings: Settings | None = None) -> str:
    with _prepared(config_settings, "sdist", sdist_directory) as settings:
        return backend.build_sdist(sdist_directory, settings)


def get_requires_for_build_wheel(config_settings: Settings | None = None) -> list[str]:
    with _prepared(config_settings, "wheel") as settings:
        return backend.get_requires_for_build_wheel(settings)


def get_requires_for_build_editable(config_settings: Settings | None = None) -> list[str]:
    with _prepared(config_settings, "editable") as settings:
        return backend.get_requires_for_build_editable(settings)


def get_requires_for_build_sdist(config_settings: Settings | None = None) -> list[str]:
    with _prepared(config_settings, "sdist") as settings:
        return backend.get_requires_for_build_sdist(settings)


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: Settings | None = None) -> str:
    with _prepared(config_settings, "metadata_wheel") as settings:
        return backend.prepare_metadata_for_build_wheel(metadata_directory, settings)


def prepare_metadata_for_build_editable(metadata_directory: str, config_settings: Settings | None = None) -> str:
    with _prepared(config_settings, "metadata_editable") as settings:
        return backend.prepare_metadata_for_build_editable(metadata_directory, settings)


if not hasattr(backend, "prepare_metadata_for_build_wheel"):
    # scikit-build-core withdraws these where the metadata depends on whether the build fails.
    del prepare_metadata_for_build_wheel, prepare_metadata_for_build_editable, __all__[-2:]


@contextmanager
def _prepared(given: Settings | None, state: State, output: str | None = None) -> Iterator[Settings]:
    """Check the project's settings, and give scikit-build-core's. `output` is where a wheel or an sdist is to go."""
    try:
        with tempfile.TemporaryDirectory(prefix="kernelbuild-") as directory:
            # An error from the step that CMake runs comes back in this file, or CMake's own words would bury it.
            report = Path(directory, "report.txt")
            settings = _settings(given or {}, state, output, Path(directory))
            try:
                yield {"cmake.define.KERNELBUILD_REPORT": report.as_posix(), **settings}
                return
            except SystemExit:
                if not report.is_file():
                    raise
                text = report.read_text(encoding="utf-8")
    except BuildError as error:
        text = str(error)
    except (ExceptionGroup, ScikitBuildError) as error:
        # Faults in the table [project] come as a group.
        text = "\n".join(f"error: {one}" for one in getattr(error, "exceptions", [error]))
    except OSError as error:
        # A write to an open file fails with no path.
        places = " or ".join(filter(None, [output and os.path.abspath(output), tempfile.tempdir]))
        text = f"error: {error}"
        if places and error.errno and not error.filename:
            text += f", in {places}"
    sys.stdout.flush()
    print(f"\n{text}", file=sys.stderr, flush=True)
    raise SystemExit(1)


def _settings(given: Settings, state: State, output: str | None, scratch: Path) -> Settings:
    project = load_project(Path(), installed())
    configuration = Configuration(project, given, state)
    settings = configuration.settings()
    if output is not None and state == "sdist":
        return settings | configuration.sdist_settings(Path(output))
    if reason := reason_to_fall_back(project, find_toolchain()):
        settings |= {"wheel.cmake": "false", "wheel.platlib": "false", "wheel.py-api": "py3", **given}
        if output is not None:
            settings |= _plain(project, reason, scratch, state == "editable")
    return settings


def _plain(project: Project, reason: str, directory: Path, following: bool) -> Settings:
    """Write the modules of a pure wheel, and give the settings that put them in it."""
    started = time.time()
    build = build_plain(project, reason, lambda text: print(f"kernelbuild: {text}", flush=True))
    if following:
        # An editable install goes on reading these files.
        build, directory = editable(build, project, find_toolchain(), started), Path("build", "kernelbuild")
    included: Settings = {}
    for package in build.packages:
        written = write_importable(package, find_toolchain(), directory, ignored=False)
        for name in package.files:
            included[f"wheel.force-include.{(written / name).as_posix()}"] = "/".join([*package.name.split("."), name])
    return included
