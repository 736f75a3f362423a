"""Adds a survey's kernels to pyproject.toml. All that the file holds stays as it is, comments included."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tomlkit
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import Array, InlineTable, Table

from kernelbuild.core.errors import BuildError
from kernelbuild.migration.origin import own_url
from kernelbuild.migration.survey import Found, Survey
from kernelbuild.settings.toml import read_toml

BACKEND = "kernelbuild.build"

_MESON = """add this to meson.build, in place of the rules that built the file; `py` is your Python installation:
    custom_target(output: '{last}', depfile: '{last}.d', install: true, install_dir: py.get_install_dir(pure: false) / '{parent}',
      command: [py, '-m', 'kernelbuild', 'generate', meson.project_source_root(), '--link', '{name}',
                '--output', '@OUTPUT@', '--depfile', '@DEPFILE@', '--cc', ' '.join(meson.get_compiler('c').cmd_array())])"""  # noqa: E501
_SETUPTOOLS = """in setup.py:
    from kernelbuild.setuptools import Distribution
    setup(distclass=Distribution)"""
_CMAKE = """in CMakeLists.txt, after project():
    find_package(kernelbuild REQUIRED)
    kernelbuild_add_modules()"""
_SCIKIT_BUILD = "scikit_build_core.build"


class Tables:
    def __init__(self, root: Path) -> None:
        self.root, self.path = root, root / "pyproject.toml"
        self.text = ""
        if self.path.exists():
            read_toml(self.path)
            self.text = self.path.read_bytes().decode("utf-8-sig")
        with self.editing():
            self.document: Any = tomlkit.parse(self.text.replace("\r\n", "\n"))
        self.added: list[str] = []

    @contextmanager
    def editing(self) -> Iterator[None]:
        """The file may hold values of any type, and be laid out in ways that cannot be added to."""
        problem = f"cannot add to the tables of {self.path}"
        try:
            yield
        except TOMLKitError as error:
            advice = "give `tool` ordinary [headers], and keep the tables of each module together"
            raise BuildError(f"{problem}: {error}", help=advice) from None
        except InvalidRequirement as error:
            raise BuildError(f"{self.path} has an invalid requirement: {error}") from None
        except (AttributeError, TypeError, LookupError) as error:
            advice = "a value in [build-system], [project] or [tool.kernelbuild] is missing or has the wrong type"
            raise BuildError(f"{problem}: {error}", help=advice) from None

    def dumps(self) -> str:
        text = tomlkit.dumps(self.document)
        return text.replace("\n", "\r\n") if "\r\n" in self.text else text

    def add(self, survey: Survey, name: str | None) -> str:
        """Gives the name of the module that holds the kernels."""
        source = survey.path.resolve().relative_to(self.root.resolve()).as_posix()
        with self.editing():
            self._add_backend(survey.module.name.partition(".")[0])
            modules = self._own().get("modules", ())
            same = (one for one in modules if Path(one.get("source", "")) == Path(source) and "generator" not in one)
            if found := next((one for one in same if name in (None, one.get("name"))), None):
                with _above_last_comments(found), _above_last_comments(found.get("kernels")):
                    self._add_kernels(found.setdefault("kernels", tomlkit.inline_table()), survey)
                return str(found["name"])
            name = name or self._free_name(survey, [one.get("name") for one in modules])
            self._add_module(name, source, survey)
        return name

    def _own(self) -> Any:
        return self.document.get("tool", {}).get("kernelbuild", {})

    def _add_backend(self, package: str) -> None:
        document = self.document
        if "build-system" not in document:
            requires, backend = [], BACKEND
            if (self.root / "meson.build").exists():
                requires, backend = ["meson-python"], "mesonpy"
            elif any((self.root / name).exists() for name in ("setup.py", "setup.cfg")):
                requires, backend = ["setuptools>=70.1"], "setuptools.build_meta"
            elif (self.root / "CMakeLists.txt").exists():
                requires, backend = ["scikit-build-core"], _SCIKIT_BUILD
            document["build-system"] = {"requires": requires, "build-backend": backend}
        system = document["build-system"]
        if "kernelbuild" not in _by_name(system.setdefault("requires", [])) and (url := own_url()):
            system["requires"].append(f"kernelbuild @ {url}")
        if system.get("build-backend") in (BACKEND, _SCIKIT_BUILD) and "project" not in document:
            name = re.sub(r"[^A-Za-z0-9]+", "-", package).strip("-") or "kernels"
            document["project"] = {"name": name, "version": "0.1.0", "dependencies": ["numpy>=2"]}

    def _free_name(self, survey: Survey, taken: Sequence[str]) -> str:
        package, _, stem = survey.module.name.rpartition(".")
        package, stem = (survey.module.name, "init") if survey.path.stem == "__init__" else (package, stem.strip("_"))
        stem = re.sub(r"\W", "_", stem)
        choices = ["_fast"] if package else []
        choices += [f"_fast_{stem}{'_' * count}" for count in range(len(taken) + 2)]
        for last in choices:
            name, path = f"{package}.{last}".lstrip("."), survey.path.with_name(last)
            if name not in taken and not path.exists() and not path.with_suffix(".py").exists():
                return name
        raise BuildError("cannot choose a name for the module", help="give one with --name")

    def _add_module(self, name: str, source: str, survey: Survey) -> None:
        own = self._own()
        if isinstance(own, InlineTable) or isinstance(own.get("modules"), Array):
            module: Any = tomlkit.inline_table()
            module.update(name=name, source=source, kernels=tomlkit.inline_table())
            self._add_kernels(module["kernels"], survey)
            own.setdefault("modules", tomlkit.array()).append(module)
            return
        # At the end of the file, the new tables come between no comment and the table that it speaks of.
        kernels = tomlkit.document()
        self._add_kernels(kernels, survey)
        head = tomlkit.dumps({"name": name, "source": source})
        before = tomlkit.dumps(self.document).rstrip("\n")
        self.document = tomlkit.parse(
            f"{before}\n\n[[tool.kernelbuild.modules]]\n{head}\n[tool.kernelbuild.modules.kernels]\n{kernels.as_string()}"
        )

    def _add_kernels(self, table: Any, survey: Survey) -> None:
        for found in survey.kernels.values():
            if found.name in table:
                continue
            if found.signatures:
                table[found.name] = _entry(found, found.signatures)
                self.added.append(found.name)
            elif found.draft is not None and isinstance(table, tomlkit.TOMLDocument | Table):
                line = tomlkit.dumps({found.name: _entry(found, [found.draft])}).strip()
                if line not in self.text:
                    table.add(tomlkit.comment(line))

    def left(self, survey: Survey, name: str) -> Iterator[str]:
        """What the author must still do outside these tables."""
        backend = self.document["build-system"].get("build-backend", "setuptools.build_meta")
        parent, _, last = name.rpartition(".")
        if backend == "mesonpy":
            if not any(name in path.read_text(errors="replace") for path in self.root.rglob("meson.build")):
                yield _MESON.format(name=name, parent=parent.replace(".", "/"), last=last)
        elif backend.startswith("setuptools"):
            script = self.root / "setup.py"
            if not (script.is_file() and b"kernelbuild" in script.read_bytes()):
                yield _SETUPTOOLS
        elif backend == _SCIKIT_BUILD:
            if not any(b"kernelbuild_add_modules" in path.read_bytes() for path in self.root.rglob("CMakeLists.txt")):
                yield _CMAKE
        elif backend != BACKEND:
            yield f'the backend {backend} does not run kernelbuild: use "{BACKEND}", or call `kernelbuild generate`'
        elif self.added and (self.root / "CMakeLists.txt").exists():
            yield f'{BACKEND} ignores your CMakeLists.txt. To build it, use the backend "{_SCIKIT_BUILD}" and, {_CMAKE}'
        if self.added:
            yield f"import the compiled functions: from {name} import {', '.join(self.added)}"
        if self.added and survey.module.imports_compiler:
            yield f"{survey.path} imports Numba or kernelbuild, which your users need if they import that file"
        requires = _by_name(self.document["build-system"]["requires"])
        if not (url := requires["kernelbuild"].url if "kernelbuild" in requires else None):
            yield f'kernelbuild is not on PyPI: in `requires`, write "kernelbuild @ {own_url() or "git+URL"}"'
        elif self.added and url.startswith(("file:", "git+file:")):
            yield f"`requires` has kernelbuild's path, {url}: to build on other machines, give its git URL"
        needs = _by_name(self.document.get("project", {}).get("dependencies", ()))
        for old in sorted({"numba", "pythran"} & {*needs, *requires}):
            yield f"take {old} out of the requirements, once nothing else needs it"
        if "dependencies" in self.document.get("project", {}) and "numpy" not in needs:
            yield 'add "numpy>=2" to the dependencies'


@contextmanager
def _above_last_comments(table: Any) -> Iterator[None]:
    """The comments that end a table speak of the next one, so new entries go before them."""
    body = table.value.body if isinstance(table, Table) else []
    last = []
    while body and body[-1][0] is None:
        last.append(body.pop())
    yield
    body.extend(reversed(last))


def _entry(found: Found, signatures: Sequence[str]) -> Any:
    listed: Any = signatures[0] if len(signatures) == 1 else tomlkit.item(list(signatures))
    if not found.options:
        return listed.multiline(True) if len(str(listed)) > 100 and len(signatures) > 1 else listed
    table = tomlkit.inline_table()
    table.update({"signatures": listed, **found.options})
    return table


def _by_name(requirements: Sequence[str]) -> dict[str, Requirement]:
    return {canonicalize_name(one.name): one for one in map(Requirement, requirements)}
