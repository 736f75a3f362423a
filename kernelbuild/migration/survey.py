"""Finds the kernels of a source file, each with its signatures or with the reason that it has none."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from kernelbuild.core import signature as types
from kernelbuild.core.errors import BuildError, DecoratorWarning
from kernelbuild.core.frontend import SourceFunction, translate
from kernelbuild.core.frontend.numba.decorators import Declaration, Prototype
from kernelbuild.core.frontend.numba.divergence import decorator_warnings
from kernelbuild.core.frontend.source.modules import FileModule, load_module
from kernelbuild.core.frontend.source.reads import Findings
from kernelbuild.core.frontend.source.sources import defaults_of
from kernelbuild.core.options import Options
from kernelbuild.driver.variants import compiling
from kernelbuild.migration import hints, pythran
from kernelbuild.registry import installed
from kernelbuild.settings.defaults import DEFAULT_TARGET
from kernelbuild.settings.options import OPTION_TYPES, keyword_options
from kernelbuild.settings.signatures import parse_signatures

_PYTHON_TYPES = {np.dtype(kind): types.PythonScalar(kind) for kind in ("bool", "int", "float", "complex")}


@dataclass
class Found:
    name: str
    signatures: list[str] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)
    draft: str | None = None
    """A signature for the author to finish, or that does not compile yet."""


class Survey:
    """The kernels are the functions that a file exports or decorates; or if there are none, its public ones."""

    def __init__(self, path: Path, roots: Sequence[Path]) -> None:
        self.path, self.module = path, load_module(path, roots)
        self.kernels: dict[str, Found] = {}
        self.left: list[str] = []
        """What could not be carried over."""
        self._findings = Findings()
        self._read_pythran()
        self._read_functions()
        warnings = self._findings.warnings
        self.left += dict.fromkeys(
            f"{one.at.file}:{one.at.line}: {one.message}: {one.help}"
            for one in warnings
            if isinstance(one, DecoratorWarning) and one.at
        )
        if count := len({warning.at for warning in warnings if not isinstance(warning, DecoratorWarning)}):
            self.left.append(f"run `kernelbuild check`: Numba's arithmetic differs from NumPy's in {count} place(s)")

    def _note(self, line: int, name: str, text: str) -> None:
        self.left.append(f"{self.path}:{line}: {name}: {text}")

    def _refuse(self, line: int, name: str, error: BuildError) -> None:
        line = error.at.line if error.at and error.at.file == str(self.path) else line
        self._note(line, name, error.message + (f"; {error.help}" if error.help else ""))

    def _read_pythran(self) -> None:
        comments = list(pythran.comments("\n".join(self.module.file.lines)))
        for line, text in comments:
            if re.match(r"(pragma\s+)?omp\s+(parallel\s+)?for\b", text):
                advice = "loops are threaded where that is provably safe; mark others with `# kernelbuild: parallel`"
                self._note(line, "#omp", f"not read: {advice}")
        if (beside := self.path.with_suffix(".pythran")).is_file():
            lines = (line.strip() for line in beside.read_text(encoding="utf-8-sig", errors="replace").splitlines())
            comments += [(1, re.sub(r"^export\b", "pythran export", line)) for line in lines]
        for export in pythran.exports(iter(comments)):
            try:
                if export.arguments is None or not export.name.isidentifier():
                    raise BuildError("only plain functions can be exported")
                found = self.kernels.setdefault(export.name, Found(export.name))
                for text in pythran.signatures(export.arguments):
                    self._try(found, text, export.line)
            except BuildError as error:
                self._refuse(export.line, export.name, error)

    def _read_functions(self) -> None:
        functions: dict[str, SourceFunction] = {}
        for name, nodes in self.module.bindings.items():
            defined = isinstance(nodes[0], ast.FunctionDef)
            if name in self.kernels or not (defined or isinstance(getattr(nodes[0], "value", None), ast.Call)):
                continue
            try:
                value = self.module.lookup(name)
            except BuildError as error:
                marks = map(ast.unparse, getattr(nodes[0], "decorator_list", ()))
                if any(re.search("jit|vectorize|numba|stencil|cfunc", mark) for mark in marks):
                    self._refuse(nodes[0].lineno, name, error)
                continue
            if isinstance(value, SourceFunction):
                functions[name] = value
        for function in functions.values():
            # A function that has no signature yet is never translated.
            self._findings.warnings += decorator_warnings(function, Options(math="strict"))
        marked = {name: one for name, one in functions.items() if one.declared}
        chosen = marked if marked or self.kernels else functions
        helpers = {name for one in chosen.values() for name in _mentioned(one) if name != one.name}
        for name, function in chosen.items():
            has_types = function.declared and function.declared.prototypes
            if has_types or not (name.startswith("_") and (name in helpers or not function.declared)):
                self._read_function(name, function)

    def _read_function(self, name: str, function: SourceFunction) -> None:
        declared, line = function.declared, function.node.lineno
        found = self.kernels[name] = Found(name, options=self._options(name, line, declared) if declared else {})
        for prototype in declared.prototypes if declared else ():
            if unknown := [str(argument) for argument in prototype.arguments if not argument.kinds]:
                self._note(line, name, f"a kernel cannot take {unknown[0]}")
            else:
                self._try(found, _spelt(prototype, bool(declared and declared.layout)), line)
        if declared and declared.prototypes:
            return
        spelt, gaps = zip(("", ""), *_annotated(function, self.module), strict=True)
        if any(gaps):
            found.draft = ", ".join(spelt[1:])
            self._note(line, name, f"finish its signature in pyproject.toml: {'; '.join(filter(None, gaps))}")
        else:
            self._try(found, ", ".join(spelt[1:]), line)

    def _options(self, name: str, line: int, declared: Declaration) -> dict[str, Any]:
        if declared.package != "numba":
            for key in declared.options.keys() - OPTION_TYPES.keys():
                self._note(line, name, f"`{key}=` is not carried over")
            return {key: value for key, value in declared.options.items() if key in OPTION_TYPES and value is not None}
        if declared.options.get("target") == "cuda":
            self._note(line, name, 'it will run on the CPU, unless you add `optional-targets = ["cuda"]`')
        return {"math": "fast"} if declared.options.get("fastmath") is True else {}

    def _try(self, found: Found, text: str, line: int) -> None:
        """Take a signature if the function compiles with it."""
        try:
            with compiling(found.name):
                function = self.module.lookup(found.name) if found.name in self.module.bindings else None
                if not isinstance(function, SourceFunction):
                    raise BuildError("the file has no such function")
                options = keyword_options(found.options, installed().target(DEFAULT_TARGET))
                signatures = parse_signatures(text)
                for signature in signatures:
                    translate(function, signature, options, installed().functions, self._findings)
        except BuildError as error:
            found.draft = found.draft or text
            return self._refuse(line, f"{found.name}({text})", error)
        text = types.spell(signatures[0]) if len(signatures) == 1 else text
        if text not in found.signatures:
            found.signatures.append(text)


def _mentioned(function: SourceFunction) -> set[str]:
    return {node.id for node in ast.walk(function.node) if isinstance(node, ast.Name)}


def _spelt(prototype: Prototype, has_layout: bool) -> str:
    """Python's own numbers do for Numba's 64-bit ones, unless something narrower could draw them down to its width."""
    kinds = [kind for argument in prototype.arguments for kind in argument.kinds]
    narrow = any(getattr(kind, "dtype", np.dtype(float)) not in _PYTHON_TYPES for kind in kinds)

    def one(kind: types.ArgumentType) -> str:
        if isinstance(kind, types.NumpyScalar) and not (narrow or has_layout):
            return str(_PYTHON_TYPES[kind.dtype])
        return str(kind)

    return ", ".join(" | ".join(map(one, argument.kinds)) for argument in prototype.arguments)


def _annotated(function: SourceFunction, module: FileModule) -> Iterator[tuple[str, str]]:
    """For each parameter its type, or a question mark and the reason. A literal default tells the type too."""
    spec, defaults = function.node.args, defaults_of(function.node)
    for parameter in (*spec.posonlyargs, *spec.args, *spec.kwonlyargs):
        name = parameter.arg
        try:
            if parameter.annotation is not None:
                yield hints.spelt(parameter.annotation, module), ""
            elif name in defaults and type(value := function.default(name, defaults[name])) in (bool, int, float, str):
                yield type(value).__name__, ""
            else:
                yield "?", f"{name} has no type"
        except BuildError as error:
            yield "?", f"for {name}, {error.message}"
