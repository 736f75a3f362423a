"""The settings that scikit-build-core is given. Our defaults go beneath all that the user sets, overrides included."""

from __future__ import annotations

import copy
import re
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal

from scikit_build_core.settings.skbuild_read_settings import SettingsReader

from kernelbuild.core.errors import BuildError
from kernelbuild.settings.project import SOURCE_DIRECTORIES, Project
from kernelbuild.settings.toml import byte_order_mark, read_toml
from kernelbuild.wheels.inputs import files_for_sdist

Settings = dict[str, list[str] | str]
State = Literal["sdist", "wheel", "editable", "metadata_wheel", "metadata_editable"]

_BUILT = ("/dist/", "/wheelhouse/", "/build/kernelbuild/")
"""Where frontends, auditwheel and cibuildwheel, and we put what was built."""


class Configuration:
    def __init__(self, project: Project, given: Settings, state: State) -> None:
        self.project, self.state, self.path = project, state, project.root / "pyproject.toml"
        if mark := byte_order_mark(self.path):
            raise mark
        top = read_toml(self.path)
        self.document: dict[str, Any] = top.value
        metadata = top.table()["project"].expect(dict) if "project" in self.document else {}
        for key in ("name", "version"):
            if key not in metadata and key not in metadata.get("dynamic", ()):
                raise BuildError(f"{self.path} gives the project no {key}", help=f"set `{key}` in the table [project]")
        self.defaults: Settings = {
            # Later releases then keep the defaults of this one.
            "minimum-version": "1.1",
            "cmake.version": ">=3.26",
            "wheel.py-api": "cp311",
        }
        if packages := _packages(project, str(metadata.get("name", ""))):
            self.defaults["wheel.packages"] = packages
        self.given: Settings = {
            "cmake.source-dir": (Path(__file__).parent / "cmake").as_posix(),
            "cmake.define.KERNELBUILD_PROJECT_DIR": project.root.absolute().as_posix(),
            **given,
        }

    def settings(self) -> Settings:
        """Config settings win over pyproject.toml, so each holds what that would come to, if it had our defaults."""
        wanted, unaided = self._read(self.defaults, {}), self._read({}, {})
        passed: Settings = {
            key: value if isinstance(value := _get(wanted, key), list) else str(value)
            for key in self.defaults
            if _get(wanted, key) != _get(unaided, key)
        }
        wanted, actual = self._read(self.defaults, {}, retry=True), self._read({}, passed, retry=True)
        for key in (key for key in passed if _get(wanted, key) != _get(actual, key)):
            message = f"`overrides` with `if.failed` cannot change kernelbuild's default for {key}"
            raise BuildError(message, help=f"set {key} in [tool.scikit-build] too")
        return self.given | passed

    def sdist_settings(self, directory: Path) -> Settings:
        """Whatever git ignores, it holds all that the kernels read, and nothing that earlier builds made."""
        theirs, made = self._read({}, {}).sdist, list(_BUILT)
        if directory.resolve().is_relative_to(self.project.root.resolve()):
            inside = directory.resolve().relative_to(self.project.root.resolve())
            made += [f"{_pattern(inside)}/*.{suffix}" for suffix in ("whl", "tar.gz")]
        # The last pattern that matches decides, so the user's `!pattern` can bring those back.
        return {
            "sdist.include": [*theirs.include, *map(_pattern, files_for_sdist(self.project))],
            "sdist.exclude": [*made, *theirs.exclude],
        }

    def _read(self, defaults: Settings, passed: Settings, retry: bool = False) -> Any:
        document = copy.deepcopy(self.document)
        try:
            for dotted, value in defaults.items():
                *sections, key = dotted.split(".")
                table = document["tool"].setdefault("scikit-build", {})
                for section in sections:
                    table = table.setdefault(section, {})
                table.setdefault(key, value)
            return SettingsReader(document, self.given | passed, state=self.state, retry=retry).settings
        except Exception as error:
            # It reports the user's mistakes as TypeError, KeyError and groups of those.
            faults = "; ".join(map(str, getattr(error, "exceptions", [error])))
            raise BuildError(f"scikit-build-core cannot read [tool.scikit-build] or -C settings: {faults}") from None


def _get(settings: Any, dotted: str) -> Any:
    return attrgetter(dotted.replace("-", "_"))(settings)


def _pattern(path: Path) -> str:
    """As in .gitignore, for this path alone."""
    return "".join("/" + re.sub(r"([][*?\\ ])", r"\\\1", part) for part in path.parts)


def _packages(project: Project, distribution: str) -> list[str]:
    """The package that is named after the project, and those that the generated modules go into."""
    names = [re.sub(r"[-.]", "_", distribution), *(m.name.partition(".")[0] for m in project.modules if "." in m.name)]
    found = {}
    for name in names:
        places = [Path(directory, name) for directory in SOURCE_DIRECTORIES]
        if holding := [place for place in places if name and any(place.rglob("*.py"))]:
            found[name] = holding[0].as_posix()
    return list(found.values())
