"""The PEP 517 backend: scikit-build-core, given our own CMake project.

A fault in the user's input is the last thing that a hook prints, and comes with no traceback.
"""

from __future__ import annotations

import re
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from scikit_build_core import build as backend

from kernelbuild.codegen.compiler import find_toolchain
from kernelbuild.core.errors import BuildError
from kernelbuild.project.editable import editable
from kernelbuild.project.fallback import build_plain, reason_to_fall_back
from kernelbuild.project.outputs import write_importable
from kernelbuild.project.settings import SOURCE_DIRECTORIES, Project, load_project
from kernelbuild.project.toml import byte_order_mark, read_toml
from kernelbuild.registry import installed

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

Settings = dict[str, list[str] | str]


def build_wheel(
    wheel_directory: str, config_settings: Settings | None = None, metadata_directory: str | None = None
) -> str:
    with _prepared(config_settings, "wheel") as settings:
        return backend.build_wheel(wheel_directory, settings, metadata_directory)


def build_editable(
    wheel_directory: str, config_settings: Settings | None = None, metadata_directory: str | None = None
) -> str:
    with _prepared(config_settings, "editable") as settings:
        return backend.build_editable(wheel_directory, settings, metadata_directory)


def build_sdist(sdist_directory: str, config_settings: Settings | None = None) -> str:
    with _prepared(config_settings) as settings:
        return backend.build_sdist(sdist_directory, settings)


def get_requires_for_build_wheel(config_settings: Settings | None = None) -> list[str]:
    with _prepared(config_settings) as settings:
        return backend.get_requires_for_build_wheel(settings)


def get_requires_for_build_editable(config_settings: Settings | None = None) -> list[str]:
    with _prepared(config_settings) as settings:
        return backend.get_requires_for_build_editable(settings)


def get_requires_for_build_sdist(config_settings: Settings | None = None) -> list[str]:
    with _prepared(config_settings) as settings:
        return backend.get_requires_for_build_sdist(settings)


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: Settings | None = None) -> str:
    with _prepared(config_settings) as settings:
        return backend.prepare_metadata_for_build_wheel(metadata_directory, settings)


def prepare_metadata_for_build_editable(metadata_directory: str, config_settings: Settings | None = None) -> str:
    with _prepared(config_settings) as settings:
        return backend.prepare_metadata_for_build_editable(metadata_directory, settings)


if not hasattr(backend, "prepare_metadata_for_build_wheel"):
    # scikit-build-core withdraws these where the metadata hangs on whether the build fails.
    del prepare_metadata_for_build_wheel, prepare_metadata_for_build_editable, __all__[-2:]


@contextmanager
def _prepared(given: Settings | None, making: Literal["wheel", "editable"] | None = None) -> Iterator[Settings]:
    """Check the project's settings, and give scikit-build-core's. The caller's own win."""
    with tempfile.TemporaryDirectory(prefix="kernelbuild-") as directory:
        # An error from the step that CMake runs comes back in this file, or CMake's own words would bury it.
        report = Path(directory, "report.txt")
        try:
            project = load_project(Path(), installed())
            own = _settings(project)
            if reason := reason_to_fall_back(project, find_toolchain()):
                own |= {"wheel.cmake": "false", "wheel.platlib": "false", "wheel.py-api": "py3"}
                if making:
                    own |= _plain(project, reason, Path(directory), making == "editable")
            yield {**own, "cmake.define.KERNELBUILD_REPORT": report.as_posix(), **(given or {})}
            return
        except BuildError as error:
            text = str(error)
        except SystemExit:
            if not report.is_file():
                raise
            text = report.read_text(encoding="utf-8")
    sys.stdout.flush()
    print(f"\n{text}", file=sys.stderr, flush=True)
    raise SystemExit(1)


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


def _settings(project: Project) -> Settings:
    path = project.root / "pyproject.toml"
    if mark := byte_order_mark(path):
        raise mark
    document = read_toml(path).value
    metadata, theirs = document.get("project", {}), document["tool"].get("scikit-build", {})
    for key in ("name", "version"):
        if key not in metadata and key not in metadata.get("dynamic", ()):
            raise BuildError(f"{path} gives the project no {key}", help=f"set `{key}` in the table [project]")
    defaults: Settings = {
        "cmake.version": ">=3.26",
        "wheel.py-api": "cp311",
        "wheel.packages": _packages(project, metadata.get("name", "")),
    }
    return {
        **{key: value for key, value in defaults.items() if value and not _is_set(theirs, key)},
        "cmake.source-dir": (Path(__file__).parent / "project" / "cmake").as_posix(),
        "cmake.define.KERNELBUILD_PROJECT_DIR": project.root.absolute().as_posix(),
    }


def _is_set(table: Mapping[str, Any], dotted: str) -> bool:
    section, key = dotted.split(".")
    return key in table.get(section, {})


def _packages(project: Project, distribution: str) -> list[str]:
    """The package that is named after the project, and those that the generated modules go into."""
    names = [re.sub(r"[-.]", "_", distribution), *(m.name.partition(".")[0] for m in project.modules if "." in m.name)]
    found = {}
    for name in names:
        places = [Path(directory, name) for directory in SOURCE_DIRECTORIES]
        if holding := [place for place in places if name and any(place.rglob("*.py"))]:
            found[name] = holding[0].as_posix()
    return list(found.values())
