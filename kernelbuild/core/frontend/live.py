"""Global names from live objects, for `kernelbuild.compile` and for the library."""

from __future__ import annotations

import ast
import inspect
import linecache
import sys
import sysconfig
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from types import CodeType, FunctionType, ModuleType
from typing import Any
from weakref import WeakValueDictionary

from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend.decorators import Declaration, live_type, undecorated
from kernelbuild.core.frontend.sources import TRUSTED, Definition, Namespace, SourceFile, SourceFunction
from kernelbuild.core.frontend.values import ExceptionClass, retuple

_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_files: WeakValueDictionary[tuple[str, str], SourceFile] = WeakValueDictionary()


@dataclass
class _Session:
    """What all the namespaces of one kernel share."""

    package: str
    files: dict[str, SourceFile] = field(default_factory=dict)
    functions: dict[FunctionType, SourceFunction] = field(default_factory=dict)
    declared: dict[object, SourceFunction] = field(default_factory=dict)


def from_callable(function: Callable[..., Any]) -> SourceFunction:
    """The source of a live function. Its globals are read when it is translated."""
    plain, declared = undecorated(function)
    if not isinstance(plain, FunctionType):
        raise BuildError(f"{function!r} is not a Python function", help="wrap it in a `def`")
    return _declaring(plain, declared, _Session((plain.__module__ or "").partition(".")[0]))


def _declaring(function: FunctionType, declared: Declaration | None, session: _Session) -> SourceFunction:
    plain = _function(function, session)
    if declared is None:
        return plain
    return session.declared.setdefault((function, repr(declared)), replace(plain, declared=declared))


def _parsed(name: str, text: str) -> SourceFile:
    """A function is known by its node, so a file has one tree for as long as anything holds it."""
    return _files.get((name, text)) or _files.setdefault((name, text), SourceFile(name, text))


@lru_cache(maxsize=1024)
def _definition(code: CodeType, file: SourceFile) -> Definition | None:
    found: list[Definition] = []
    for node in ast.walk(file.tree):
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            if code.co_firstlineno == min([node.lineno, *(item.lineno for item in node.decorator_list)]):
                return node
        elif isinstance(node, ast.Lambda) and code.co_name == "<lambda>" and node.lineno == code.co_firstlineno:
            found.append(node)
    if len(found) > 1:
        spans = [((line, start), (last, end)) for line, last, start, end in code.co_positions() if start or end]
        found = [node for node in found if all(_covers(node, *span) for span in spans)]
    return max(found, key=lambda node: node.col_offset, default=None)


def _covers(node: Any, first: Any, last: Any) -> bool:
    return bool((node.body.lineno, node.body.col_offset) <= first and last <= (node.end_lineno, node.end_col_offset))


def _function(function: FunctionType, session: _Session) -> SourceFunction:
    if function in session.functions:
        return session.functions[function]
    code, files = function.__code__, session.files
    if code.co_filename not in files:
        linecache.checkcache(code.co_filename)
        text = "".join(linecache.getlines(code.co_filename, function.__globals__))
        files[code.co_filename] = _parsed(code.co_filename, text)
    file = files[code.co_filename]
    if (node := _definition(code, file)) is None:
        advice = "its file has changed: import it again" if file.tree.body else "define it with `def`, in a file"
        raise BuildError(f"cannot find the source of {function.__name__}", help=advice)
    cells = {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            cells[name] = cell.cell_contents
        except ValueError:
            continue
    namespace = LiveModule(function.__globals__, cells, session)

    def default(name: str, _: ast.expr) -> Any:
        return namespace.admit(inspect.signature(function, follow_wrapped=False).parameters[name].default)

    return session.functions.setdefault(function, SourceFunction(node, file, namespace, default, function))


class LiveModule(Namespace):
    def __init__(self, variables: Mapping[str, Any], cells: Mapping[str, Any], session: _Session) -> None:
        self.variables, self.cells, self.session, self.files = variables, cells, session, session.files
        self.name = variables.get("__name__", "")

    def names(self) -> Iterable[str]:
        return [*self.cells, *self.variables]

    def lookup(self, name: str) -> Any:
        return self.admit(self.cells[name] if name in self.cells else self.variables[name])

    def admit(self, value: Any) -> Any:
        value, declared = undecorated(value)
        if type(value).__module__.startswith("numba.core.types."):
            return live_type(value)
        if isinstance(value, tuple):
            return retuple(value, map(self.admit, value))
        if type(value) is list:
            return [self.admit(item) for item in value]
        if type(value) is dict:
            return {key: self.admit(item) for key, item in value.items()}
        if isinstance(value, ModuleType) and value.__name__.partition(".")[0] not in TRUSTED:
            return LiveModule(vars(value), {}, self.session)
        if isinstance(value, type) and issubclass(value, BaseException) and value.__module__ != "builtins":
            module, name = value.__module__, value.__qualname__
            if getattr(sys.modules.get(module), name, None) is not value:
                raise BuildError(f"the exception {name} is not defined at the top level of a module")
            return ExceptionClass(f"{module}:{name}")
        if isinstance(value, FunctionType):
            package = (value.__module__ or "").partition(".")[0]
            installed = value.__code__.co_filename.startswith((*_INSTALLED, "<frozen"))
            if package in (self.session.package, "kernelbuild") or not (installed or package in TRUSTED):
                return _declaring(value, declared, self.session)
        return value
